import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse.linalg import aslinearoperator

from sdre_id import Model, implicit_euler, problems, solve_care
from sdre_id.optimal import (
    Cost,
    Task,
    best_plan,
    block_lengths,
    clipped_plan,
    input_limits,
    open_limits,
    receding,
)


@pytest.mark.parametrize("form", [np.array, aslinearoperator])
def test_the_plan_minimises_its_stated_cost(form, monkeypatch):
    monkeypatch.setattr(receding, "PLAN_TOLERANCE", 1e-7)
    problem = problems.allen_cahn(11)
    model, x0, dt = problem.model, 2 * problem.x0, 0.01
    care = solve_care(model.A(x0), problem.B, problem.Q, problem.R)
    course, limits = (np.zeros((7, 9)), np.zeros((6, 1))), input_limits((-2, 2), 1)
    task = Task(model, problem.cost, dt, np.ones(6), *course, form(care.P), limits, euler=True)
    plan = best_plan(task, x0, clipped_plan(task, x0, care.K))

    def cost(inputs):
        x, total = x0, 0
        for u in inputs[:, None]:
            x = implicit_euler(model, x, u, dt).x
            total += dt * problem.cost(x, u)
        return 1e3 * (total + x @ care.P @ x)

    best = minimize(cost, np.zeros(6), bounds=[(-2, 2)] * 6, tol=1e-12)
    assert plan.inputs.min() == pytest.approx(-2)
    assert 1e3 * plan.cost == pytest.approx(best.fun, rel=1e-5)
    np.testing.assert_allclose(plan.inputs[:, 0], best.x, atol=2e-3)


def test_longer_blocks_approach_the_continuous_optimum_at_second_order():
    model, errors = Model(1, 1), []  # x' = x + u costs (1 + √2) x², over any horizon
    for N in 8, 16:
        course, P = (np.zeros((N + 1, 1)), np.zeros((N, 1))), np.array([[1 + np.sqrt(2)]])
        task = Task(model, Cost(model, 1, 1), 1e-6, np.full(N, 1e6 / N), *course, P, open_limits(1))
        errors.append(
            best_plan(task, np.ones(1), clipped_plan(task, np.ones(1), P)).cost - P.item()
        )
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("steps", [1, 5, 13, 40.5, 2000])
def test_blocks_start_with_one_step_and_cover_the_horizon(steps):
    lengths = block_lengths(steps, 12)
    assert lengths[0] == 1 and (np.diff(lengths) >= 0).all() and len(lengths) <= 12
    assert lengths.sum() == pytest.approx(steps)

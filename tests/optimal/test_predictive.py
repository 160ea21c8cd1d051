import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse.linalg import aslinearoperator

from sdre_id import implicit_euler, problems, solve_care
from sdre_id.optimal import Horizon, SteadyState, input_limits, predictive


@pytest.mark.parametrize("form", [np.array, aslinearoperator])
@pytest.mark.parametrize("steps", [5, 30])
def test_the_plan_minimises_its_stated_cost(steps, form, monkeypatch):
    monkeypatch.setattr(predictive, "PLAN_TOLERANCE", 1e-7)
    problem = problems.allen_cahn(11)
    model, x0, dt, Q, R = problem.model, 2 * problem.x0, 0.01, problem.Q, problem.R
    care = solve_care(model.A(x0), problem.B, Q, R)
    origin = SteadyState(np.zeros(9), np.zeros(1))
    horizon = Horizon(model, origin, Q, R, care.K, form(care.P), input_limits((-2, 2), 1), dt)
    plan = horizon.solve(x0, horizon.clipped(x0, steps))

    def cost(inputs):
        x, total = x0, 0
        for s, u in zip(plan.lengths, inputs, strict=True):
            theta = (s + 1) / (2 * s)
            z = implicit_euler(model, x, [u], theta * s * dt).x
            x, total = x + (z - x) / theta, total + s * dt * problem.cost(z, np.array([u]))
        return 1e3 * (total + x @ care.P @ x)

    best = minimize(cost, 0 * plan.lengths, bounds=[(-2, 2)] * len(plan.lengths), tol=1e-12)
    assert plan.lengths[0] == 1 and plan.lengths.sum() == pytest.approx(steps, rel=0.1)
    assert plan.inputs.min() == pytest.approx(-2)
    np.testing.assert_allclose(plan.inputs[:, 0], best.x, atol=2e-3)

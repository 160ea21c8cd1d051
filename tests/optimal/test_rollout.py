"""The pieces with which a law is judged, against exact and independent solutions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from sdre_id import Model
from sdre_id.optimal import Rollout, Rosenbrock, SteadyState, condensed_gains


def test_the_rosenbrock_step_is_of_second_order_and_damps_stiff_modes():
    J, x = np.array([[-1.0, 3], [-2, 0.5]]), np.array([1.0, 2])
    errors = [
        np.linalg.norm(Rosenbrock(J, h).transition(x) - expm(h * J) @ x) for h in (0.02, 0.01)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(3, abs=0.05)
    np.testing.assert_allclose(
        Rosenbrock(J, 0.3).transition(x), x + Rosenbrock(J, 0.3).change(J @ x)
    )
    assert abs(Rosenbrock(np.array([[-1e9]]), 1).transition(np.ones(1))) < 1e-8


@given(st.integers(0, 2**32), st.sampled_from([np.array, sparse.csr_array]))
def test_condensed_gains_are_those_of_the_riccati_recursion(seed, form):
    random = np.random.default_rng(seed)
    A, B, C = random.normal(size=(5, 5)), random.normal(size=(5, 2)), random.normal(size=(3, 5))
    Q, R, step = C.T @ C, np.array([[2, 0.5], [0.5, 1]]), Rosenbrock(A, 0.1)
    Ad, Bd, P, gains = step.transition(np.eye(5)), step.change(B), Q, []
    for _ in range(8):
        gains.append(np.linalg.solve(R + Bd.T @ P @ Bd, Bd.T @ P @ Ad))
        P = Q + Ad.T @ P @ (Ad - Bd @ gains[-1])
    found = list(condensed_gains(form(A), B, form(Q), R, 0.1, [1, 3, 8]))
    np.testing.assert_allclose(found, [gains[0], gains[2], gains[7]], atol=1e-9)


def rollout(x0, exact=True, cubic=-1):
    model, rest = (
        Model(lambda x: [[1 + cubic * x[0] ** 2]], 1),
        SteadyState(np.zeros(1), np.zeros(1)),
    )
    return Rollout(model, np.array([x0]), rest, np.eye(1), np.eye(1), 0.02, exact)


@pytest.mark.parametrize(
    ("x0", "samples", "exact", "rtol"),
    [(1, 1, True, 1e-3), (1, 1, False, 1e-3), (1, 5, True, 0.02), (12, 1, True, 0.03)],
)
def test_a_rollout_costs_what_the_held_input_does(x0, samples, rtol, exact):
    x, cost = x0, 0
    for _ in range(50):
        u = -2 * x
        x = solve_ivp(lambda t, x, u=u: x - x**3 + u, (0, 0.02), [x], rtol=1e-9).y[0, -1]
        cost += 0.02 * (x**2 + u**2)
    found = rollout(x0, exact).cost(np.array([[2.0]]), [samples] * (50 // samples))
    assert found == pytest.approx(cost, rel=rtol)


def test_a_rollout_that_blows_up_or_passes_its_bound_costs_infinity():
    assert rollout(3, cubic=1).cost(np.array([[2.0]]), [1] * 50) == np.inf
    assert rollout(1).cost(np.array([[2.0]]), [1] * 50, bound=0.5) == np.inf


@pytest.mark.parametrize("seed", range(5))
def test_a_rollout_that_reaches_a_set_point_to_rounding_has_not_blown_up(seed):
    random = np.random.default_rng(seed)
    A, eye = 10 * random.normal(size=(20, 20)) - 100 * np.eye(20), np.eye(20)
    load, error = 1e4 * random.normal(size=20), random.normal(size=20)
    costs = []
    for u in load, 0 * load:
        goal = SteadyState(np.linalg.solve(A, -u), u)
        run = Rollout(Model(A, eye), goal.x + error, goal, eye, eye, 50, True)
        costs.append(run.cost(5 * eye, [1] * 48))
    assert costs[0] == pytest.approx(costs[1])

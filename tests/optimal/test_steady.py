import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize

from sdre_id import Grid, Library, Model, checks, problems
from sdre_id.errors import ConvergenceError
from sdre_id.optimal import error_matrix, input_limits, open_limits, steady_state
from sdre_id.optimal.linearisation import growth_rate


def find(model, target, R=1.0, limits=None, Q=None):
    target, m = np.asarray(target, float), model.inputs
    Q = sparse.eye_array(len(target)) if Q is None else Q
    return steady_state(
        model, target, Q, R * np.eye(m), input_limits(limits, m) or open_limits(m), 0.01
    )


@given(st.integers(0, 10**6))
def test_a_target_that_can_be_held_is_held_whatever_its_input_costs(seed):
    rng = np.random.default_rng(seed)
    A, B, c, u = (rng.normal(size=size) for size in ((5, 5), (5, 2), 5, 2))
    target = np.linalg.solve(A, -B @ u - c)
    found = find(Model(A, B, c=c), target, R=100)
    assert found.holds_target
    np.testing.assert_allclose(np.r_[found.x, found.u], np.r_[target, u], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("level", "limits"), [(0.5, None), (2, None), (2, (-1, 1))])
def test_any_other_target_gives_the_cheapest_steady_state(level, limits):
    model, target = problems.allen_cahn(21).model, np.full(19, level)
    found = find(model, target, R=0.2, limits=limits)
    best = minimize(
        lambda z: np.sum((z[:-1] - target) ** 2) + 0.2 * z[-1] ** 2,
        np.append(target, 0),
        constraints={"type": "eq", "fun": lambda z: model.f(z[:-1], z[-1:]) / 400},
        bounds=[(None, None)] * 19 + [limits or (None, None)],
        tol=1e-13,
    )
    assert not found.holds_target
    np.testing.assert_allclose(np.r_[found.x, found.u], best.x, atol=1e-4)


def test_the_answer_has_no_jump_between_the_two():
    model = Model(-np.eye(2), [1, 0])
    reached = [find(model, [1, off]).x[0] for off in np.linspace(0, 0.012, 61)]
    assert reached[0] == pytest.approx(1) and reached[-1] == pytest.approx(0.5)
    assert np.abs(np.diff(reached)).max() < 0.02


def test_states_without_weight_are_left_free_and_spare_inputs_share_the_load():
    found = find(Model([[-1, 1], [0, -2]], [[0, 0], [1, 1]]), [3, 99], Q=np.diag([1.0, 0]))
    np.testing.assert_allclose(np.r_[found.x, found.u], [3, 3, 3, 3], rtol=1e-5)


def test_a_chain_of_integrators_carries_a_load():
    found = find(Model(np.eye(4, k=1), [0, 0, 0, 2], c=[0, 0, 0, 1]), [5, 0, 0, 0])
    np.testing.assert_allclose(np.r_[found.x, found.u], [5, 0, 0, 0, -0.5], atol=1e-12)


@pytest.mark.parametrize("points", [51, 20_001])
def test_an_insulated_rod_is_singular_at_any_size(points):
    grid = Grid((0, 1), points=points, boundary="neumann")
    wave = np.cos(np.pi * grid.nodes)
    model = Library(["y_xx"], grid=grid).model([1], np.c_[wave, np.ones(points)])
    found = find(model, 2 + wave)
    np.testing.assert_allclose(found.x, 2 + wave, atol=1e-5)
    np.testing.assert_allclose(found.u, [np.pi**2, 0], atol=5e-3)


@pytest.mark.parametrize(("a", "u"), [(-1, 1), (1, -0.9)])
def test_only_an_unstable_steady_state_keeps_some_input_in_reserve(a, u):
    assert find(Model(a, 1), [5], R=1e-3, limits=(-1, 1)).u == pytest.approx([u])


@pytest.mark.parametrize("growth", [9, 11])
def test_instability_is_seen_on_a_fine_grid(growth):
    model = Library(["y_xx", "y"], grid=Grid((0, 1), points=2001)).model([1, growth])
    assert (growth_rate(model.A(np.zeros(1999)), np.ones((1999, 1)), 0.01) > 0) == (
        growth > np.pi**2
    )


def test_a_load_beyond_the_limits_has_no_steady_state():
    with pytest.raises(ConvergenceError, match="within the limits"):
        find(Model(0, 1, c=[2]), [0], limits=(-1, 1))


@given(st.integers(0, 10**6), st.sampled_from([problems.allen_cahn, problems.kdv]))
def test_the_error_matrix_factorises_the_difference_from_the_steady_state(seed, make):
    model, u = make(21).model, np.array([0.7])
    x, x_s = np.random.default_rng(seed).normal(size=(2, 19))
    A = checks.dense(error_matrix(model, x, x_s, u))
    np.testing.assert_allclose(A @ (x - x_s), model.f(x, u) - model.f(x_s, u), atol=1e-9)


def test_a_target_still_counts_if_no_state_has_weight():
    assert find(Model(2, 1), [3], Q=np.zeros((1, 1))).u == pytest.approx([-6])

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import brentq, fsolve

from sdre_id import Grid, Library, Model, SdreIdError, implicit_euler, problems
from sdre_id.integrators import accurate_step
from sdre_id.integrators.accurate import integrate
from sdre_id.integrators.radau import radau

CUBIC = Model(A=lambda x: -np.diag(x**2))
BLOW_UP = Model(A=np.diag)


@pytest.mark.parametrize("states", [1, 6])
def test_a_stiff_cubic_reaches_its_root(states):
    root = brentq(lambda y: y + y**3 - 1e5, 0, 100, xtol=1e-14)
    assert implicit_euler(CUBIC, [1e5] * states, None, 1).x == pytest.approx(root, rel=1e-11)


@pytest.mark.parametrize("size", [1e-8, 1e-200])
def test_a_decayed_state_keeps_decaying(size):
    grid = Grid((0, 1), points=41)
    model = Library(["y_xx", "y^3"], grid=grid).model([1, -1])
    x, rate = size * np.sin(np.pi * grid.nodes), (80 * np.sin(np.pi / 80)) ** 2
    np.testing.assert_allclose(implicit_euler(model, x, None, 0.1).x, x / (1 + 0.1 * rate), 1e-10)


def test_the_slides_absolute_tolerance_freezes_a_decayed_state():
    step = implicit_euler(Model(A=-1), [1e-8], None, 1, atol=1e-5, max_iterations=500)
    assert step.x == 1e-8


@given(st.integers(0, 2**32))
def test_the_step_agrees_with_an_independent_solver(seed):
    random, grid = np.random.default_rng(seed), Grid((0, 10), points=24, boundary="periodic")
    mu = [1, 0, 0, 0, -1, 0, 0] + 0.5 * random.uniform(-1, 1, 7)
    model = Library(problems.SEVEN_TERMS, grid=grid).model(mu, random.normal(size=24))
    x = 2 * random.normal(size=24)
    reference = fsolve(lambda y: y - x - 0.1 * model.f(y, [1]), x, xtol=1e-11)
    np.testing.assert_allclose(implicit_euler(model, x, 1, 0.1).x, reference, atol=1e-8)


def test_krylov_iterations_do_not_grow_with_the_grid():
    counts = []
    for points in (201, 2001, 20001):
        problem = problems.burgers(points)
        counts.append(implicit_euler(problem.model, problem.x0, None, 0.4).krylov_iterations)
    assert 0 < max(counts) <= counts[0] + 2


def test_rounding_on_a_very_fine_grid_is_not_a_failure():
    steps = [
        implicit_euler(p.model, p.x0, [1], p.dt).x for p in map(problems.allen_cahn, (1001, 100001))
    ]
    np.testing.assert_allclose(steps[1][99::100], steps[0], atol=1e-6)


def test_implicit_euler_is_of_first_order():
    def error(steps):
        y = [1.0]
        for _ in range(steps):
            y = implicit_euler(CUBIC, y, None, 1 / steps).x
        return y[0] - 3**-0.5

    assert error(40) / error(80) == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("step", [implicit_euler, accurate_step])
def test_a_blow_up_is_reported(step):
    with pytest.raises(SdreIdError, match="blow up"):
        step(BLOW_UP, [2.0], None, 1)


def test_a_singular_step_is_reported():
    with pytest.raises(SdreIdError, match="smaller dt"):
        implicit_euler(Model(A=10), [1], None, 0.1)


@pytest.mark.parametrize("boundary", ["dirichlet", "periodic"])
def test_the_accurate_step_matches_the_matrix_exponential(boundary):
    grid = Grid((0, 1), points=60, boundary=boundary)
    model = Library(["y_xx", "y_x"], grid=grid).model([0.1, 1])
    x = np.sin(np.pi * grid.nodes) ** 4
    exact = expm(0.1 * model.A(x).toarray()) @ x
    np.testing.assert_allclose(accurate_step(model, x, None, 0.1), exact, atol=1e-6)


def held(A, B, x, u, dt):
    """The exact step of a linear system."""
    n = len(x)
    return expm(dt * np.block([[A, B[:, None]], [np.zeros(n + 1)]]))[:n] @ [*x, u]


@given(st.integers(0, 2**32))
def test_stiff_and_oscillatory_modes_together(seed):
    random = np.random.default_rng(seed)
    frequency, *rates = 10 ** random.uniform(0, [2, 3, 6])
    A = np.diag([0, -0.1, *-np.array(rates)]) + np.triu(random.normal(size=(4, 4)), 1)
    A[0, 1], A[1, 0] = frequency, -frequency
    B, x = random.normal(size=(2, 4))
    exact = held(A, B, x, 1, 1)
    assert abs(accurate_step(Model(A, B), x, 1, 1) - exact).max() < 1e-7 * abs(x).max()


def test_robertson_s_reactions():
    def A(x):
        return [[-0.04, 1e4 * x[2], 0], [0.04, -1e4 * x[2] - 3e7 * x[1], 0], [0, 3e7 * x[1], 0]]

    model = Model(A, states=3)
    peer = solve_ivp(lambda t, x: model.f(x), (0, 40), [1, 0, 0], "Radau", rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(accurate_step(model, [1, 0, 0], None, 40), peer.y[:, -1], 1e-7)


def test_one_collocation_step_is_of_order_13():
    def error(h):
        J = np.array([[0.0, 1], [-1, 0]])
        y = radau(
            lambda t, y: y @ J.T, lambda t, y: J, np.array([0.0, 1]), h, lambda size: size + 1
        )
        return np.linalg.norm(y - [np.sin(h), np.cos(h)])

    assert np.log2(error(3) / error(1.5)) == pytest.approx(14, abs=0.3)


@pytest.mark.parametrize("rate", [1e2, 1e5, 1e9])
def test_a_stiff_system_follows_a_forcing_in_few_evaluations(rate):
    times = []

    def f(t, y):
        times.extend(np.ravel(t))
        return (np.cos(t) - rate * (y.T - np.sin(t))).T

    assert integrate(f, np.ones(1), 2, rtol=1e-8) == pytest.approx(np.sin(2), rel=1e-7)
    assert len(times) < 1000


@pytest.mark.parametrize("size", [0, 1e-200, 1e-12])
def test_an_input_wakes_a_state_at_rest(size):
    problem = problems.heated_rod(31)
    x, model = np.full(31, size), problem.model
    exact = held(model.A(x).toarray(), model.B(x)[:, 0], x, 1, 0.01)
    np.testing.assert_allclose(accurate_step(model, x, 1, 0.01), exact, atol=1e-9)


def test_an_input_that_cancels_the_load_leaves_a_state_at_rest():
    model = Model([[0, 1], [-1e6, -1e4]], [0, 1], c=[0, -9.81])
    assert abs(accurate_step(model, [1e-18, 0], 9.81, 1)).max() < 1e-15


def test_threads_do_not_disturb_each_other():
    def step(rate):
        return accurate_step(Model([[-1, 1], [0, -rate]], [1, 1]), [1, 1], 1, 0.1).tolist()

    rates = np.logspace(3, 6, 16)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(step, rates)) == list(map(step, rates))


def test_dry_friction_is_refused_and_the_remedy_works(monkeypatch):
    monkeypatch.setattr("sdre_id.integrators.radau.MOST_STEPS", 300)
    with pytest.raises(SdreIdError, match="tanh"):
        integrate(lambda t, v: 0.5 - np.sign(v), np.ones(1), 3, rtol=1e-8)
    creep = integrate(lambda t, v: 0.5 - np.tanh(v / 0.001), np.ones(1), 3, rtol=1e-8)
    assert creep == pytest.approx(0.001 * np.arctanh(0.5))


def test_steps_take_durations():
    dt = timedelta(milliseconds=500)
    assert accurate_step(Model(-1), [1], None, dt) == pytest.approx(np.exp(-0.5))
    assert implicit_euler(Model(-1), [1], None, np.timedelta64(dt)).x == pytest.approx(2 / 3)

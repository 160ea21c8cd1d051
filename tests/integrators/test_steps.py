import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.optimize import brentq, fsolve

from sdre_id import Grid, Library, Model, SdreIdError, implicit_euler, problems
from sdre_id.integrators import accurate_step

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

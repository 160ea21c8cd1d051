import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from sdre_id import Grid, Library, SdreIdError, Term, problems
from sdre_id.plants import SpectralPlant


@pytest.fixture(scope="module")
def problem():
    return problems.kuramoto_sivashinsky(mu=0.2)


def periodic(coefficients, points=64, length=2 * np.pi):
    grid = Grid((0, length), points=points, boundary="periodic")
    library = Library(list(coefficients), grid=grid, order="spectral")
    return grid.nodes, library.model(coefficients, np.ones(points))


@pytest.mark.parametrize("points", [32, 33])
def test_linear_equation_is_exact(points):
    x, model = periodic({"y_xx": 0.3, "y_x": -2, "y_xxx": 0.1}, points)
    expected = np.exp(-0.3 * 9 * 0.7) * np.sin(3 * x - (6 + 2.7) * 0.7) + 0.5 * 0.7
    assert SpectralPlant(model, 0.7)(np.sin(3 * x), 0.5) == pytest.approx(expected, abs=1e-12)


def test_soliton_converges_at_fourth_order():
    x, model = periodic({"y*y_x": -6, "y_xxx": -1}, 256, 60)
    start, end = (0.5 / np.cosh((x - centre) / 2) ** 2 for centre in (30, 31))
    errors = [
        np.abs(SpectralPlant(model, 1, max_step=h)(start, 0) - end).max() for h in (0.02, 0.01)
    ]
    assert errors[1] < 1e-8
    assert np.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.4)


@pytest.mark.parametrize("extra", [{}, {"y^3": -0.2, "y^2": 0.1, "y_xxx": 0.3}])
def test_agrees_with_an_independent_solver_on_the_model(problem, extra):
    problem = problem.replace(coefficients=problem.coefficients | extra)
    u = np.linspace(-1, 1, 8)
    solution = solve_ivp(
        lambda t, x: problem.model.f(x, u), (0, 0.2), problem.x0, "Radau", rtol=1e-9, atol=1e-9
    )
    assert problem.plant(problem.x0, u) == pytest.approx(solution.y[:, -1], abs=1e-4)


@given(st.integers(0, 1000), st.sampled_from([(1,), (5,), (2, 3)]))
def test_a_batch_equals_its_members(problem, seed, shape):
    rng = np.random.default_rng(seed)
    x, u = rng.normal(size=(*shape, 64)), rng.normal(size=(*shape, 8))
    together = problem.plant(x, u)
    for i in np.ndindex(shape):
        assert together[i] == pytest.approx(problem.plant(x[i], u[i]), abs=1e-12)


def test_the_problem_is_the_benchmark(problem):
    assert (problem.steps, problem.dt, problem.B.shape) == (999, 0.2, (64, 8))
    assert problem.B.argmax(axis=0).tolist() == list(range(4, 64, 8))
    assert problem.model.f(np.zeros(64)) == pytest.approx(
        0.2 * np.cos(np.arange(64) * np.pi / 15.75)
    )
    assert problem.cost(np.ones(64), np.ones(8)) == pytest.approx(1.1)
    assert not np.allclose(problem.x0, problems.kuramoto_sivashinsky(mu=0.2, seed=1).x0)
    assert problems.kuramoto_sivashinsky(128).B[::2] == pytest.approx(problem.B)


def test_refusals(problem):
    with pytest.raises(SdreIdError, match="periodic"):
        SpectralPlant(problems.allen_cahn().model, 0.1)
    with pytest.raises(SdreIdError, match="signs"):
        SpectralPlant(periodic({"y_xxxx": 1})[1], 0.1)
    own = Library([Term("own", A=np.eye(64))], grid=problem.grid)
    with pytest.raises(SdreIdError, match="'own'"):
        SpectralPlant(own.model([1], problem.B), 0.1)
    with pytest.raises(SdreIdError, match="u has shape"):
        problem.plant(problem.x0, np.zeros(7))
    with pytest.raises(SdreIdError, match="blew up"):
        problem.plant(1e6 * problem.x0, np.zeros(8))

import numpy as np
import pytest

from sdre_id import Grid, Library, Problem, SdreIdError, Source, Term, problems, simulate
from sdre_id.models import FactorisedModel

CASES = {
    "dirichlet": (Grid((0, 1), points=21), lambda x: np.sin(np.pi * x), 1),
    "neumann": (Grid((0, 1), points=21, boundary="neumann"), lambda x: np.cos(np.pi * x), 1),
    "periodic": (Grid((0, 2), points=40, boundary="periodic"), lambda x: np.sin(np.pi * x), 1),
    "rectangle": (
        Grid((0, 1), (0, 1), points=(9, 7), boundary=("dirichlet", "neumann")),
        lambda x: np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]),
        2,
    ),
}


def heat(case="dirichlet", terms=()):
    grid, mode, _ = CASES[case]
    library = Library(["laplacian", *terms], grid=grid)
    return Problem(
        library, {"laplacian": 1}, B=np.ones(grid.size), x0=mode, R=1, dt=0.02, t_end=0.1
    )


@pytest.mark.parametrize("case", CASES)
def test_a_grid_four_times_finer_is_sixteen_times_closer_to_the_pde(case):
    problem = heat(case)
    exact = problem.x0 * np.exp(-CASES[case][2] * np.pi**2 * 0.1)
    coarse, fine = (simulate(problem.black_box(refine=r)).states[-1] - exact for r in (1, 4))
    assert np.abs(coarse).max() / np.abs(fine).max() == pytest.approx(16, rel=0.03)


@pytest.mark.parametrize("case", CASES)
def test_a_start_given_as_numbers_is_interpolated(case):
    problem = heat(case)
    runs = [simulate(p.black_box()) for p in (problem, problem.replace(x0=problem.x0))]
    np.testing.assert_allclose(
        runs[0].states, runs[1].states, atol=3e-3 if case == "rectangle" else 1e-5
    )


def test_sources_and_inputs_move_to_the_fine_grid():
    problem = heat("neumann", [Source("sun", np.full(21, 2.0)), Term("gain", B=np.ones(21))])
    plant = problem.replace(coefficients={"sun": 1, "gain": 3}).black_box().plant
    np.testing.assert_allclose(plant(np.zeros(21), [1]), 0.02 * 6, rtol=1e-5)


def test_coefficients_change_at_their_time():
    result = simulate(heat().black_box(changes={0.04: {"laplacian": 2}}))
    rates = -np.diff(np.log(result.states[:, 9])) / 0.02 / np.pi**2
    np.testing.assert_allclose(rates, [1, 1, 2, 2, 2], rtol=1e-3)


def test_noise_has_its_size_and_follows_its_seed():
    problem = heat().replace(coefficients={}, t_end=2)
    noisy = problem.black_box(sensor_noise=0.01, process_noise=0.5, refine=1)
    first, again = simulate(noisy), simulate(noisy)
    other = simulate(problem.black_box(sensor_noise=0.01, process_noise=0.5, refine=1, seed=1))
    assert np.array_equal(first.measurements, again.measurements)
    assert not np.allclose(first.states, other.states)
    rms = np.sqrt(np.mean(problem.x0**2))
    assert np.std(first.measurements - first.states[:-1]) == pytest.approx(0.01 * rms, rel=0.05)
    assert np.diff(first.states, axis=0).std() == pytest.approx(0.5 * 0.02**0.5, rel=0.05)


def test_a_term_that_is_tied_to_its_grid_is_named():
    with pytest.raises(SdreIdError, match=r"'mine'.*refine=1"):
        heat(terms=[Term("mine", A=np.eye(19))]).black_box()


def test_a_change_may_be_timed_by_a_duration():
    changes = {np.timedelta64(20, "ms"): {"y": 5}}
    plant = problems.allen_cahn(11).black_box(changes=changes).plant
    assert [plant.coefficients(t)[2] for t in (0.01, 0.02)] == [11, 5]


def test_a_decayed_state_does_not_make_the_plant_resolve_rounding():
    calls = []

    def f(x, u):
        calls.append(x)
        return [x[1], -1e4 * (np.exp(x[0]) - 1) - 1e3 * x[1] + u[0]]

    model = FactorisedModel(f, states=2, inputs=1)
    plant = Problem(model, x0=[1, 0], R=1, dt=0.1, t_end=1).black_box().plant
    slow = np.roots([1, 1e3, 1e4]).max()
    for size in 10.0 ** np.arange(-17, -9):
        calls.clear()
        x = size * np.array([1, slow])
        np.testing.assert_allclose(plant(x, 0), np.exp(0.1 * slow) * x, atol=1e-11, rtol=0)
        assert len(calls) < 1000

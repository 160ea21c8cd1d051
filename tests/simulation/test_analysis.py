"""Stabilisability along a trajectory, and the starts from which a controller recovers."""

import numpy as np
import pytest

from sdre_id import LQRController, Model, Problem, SDREController, SdreIdError, problems, simulate
from sdre_id.simulation import recovers, recovery_region, stabilisability_along


def test_the_margin_of_a_scalar_system_is_its_input_gain():
    model = Model(lambda x: 2 - x, lambda x: 1 - x, states=1)
    margins = stabilisability_along(model, [0.5, 0.95, 1, 1.05, 1.5, 3])
    np.testing.assert_allclose(margins.values, [0.5, 0.05, 0, 0.05, 0.5, np.inf])
    assert "weak at state 1 to 3." in str(margins)
    assert "lost at state 2." in str(margins)


def test_the_cart_pole_is_lost_where_the_pole_is_level():
    states = [[0, 0, angle, 0] for angle in np.radians([0, 45, 89, 90, 120])]
    margins = stabilisability_along(problems.cart_pole().model, states)
    assert list(margins.lost) == [False, False, False, True, False]
    assert list(margins.weak) == [False, False, True, True, False]


def test_a_run_is_reported_by_its_times():
    model = Model([[0, 1], [-4, 0.2]], lambda x: [0, np.clip(10 * abs(x[0] - 0.5) - 1, 0, 1)])
    problem = Problem(model, x0=[1, 0], R=1, dt=0.02, t_end=1)
    result = simulate(problem, SDREController.from_problem(problem))
    first, *_, last = result.times[np.abs(result.states[:, 0] - 0.5) <= 0.1]
    assert f"lost at t = {first:g} to {last:g}." in str(stabilisability_along(model, result))


def test_a_stable_model_needs_no_input():
    assert "stable" in str(stabilisability_along(problems.vanishing_input().model, [0, 1]))


def test_a_sparse_model_on_a_grid():
    problem = problems.allen_cahn(21)
    assert not stabilisability_along(problem.model, 0 * problem.x0).weak.any()
    odd = problem.replace(B=np.sin(2 * np.pi * problem.grid.nodes))
    assert stabilisability_along(odd.model, 0 * problem.x0).lost.all()


def disc(**options):
    """x' = (|x|² − 1) x returns to the origin from inside the unit circle, and only from there."""
    model = Model(lambda x: (x @ x - 1) * np.eye(2), [1, 0])

    def plant(x, u):
        return x * np.exp(min(x @ x - 1, 20) / 2)

    return Problem(model, x0=[0.5, 0], R=1, dt=0.5, t_end=20, plant=plant, **options)


def test_the_region_is_the_known_one_and_only_its_edge_is_refined(tmp_path):
    region = recovery_region(disc(name="$_$"), None, {1: (-1.3, 1.1), 0: (-2, 1.5)}, refine=3)
    second, first = np.meshgrid(*region.values, indexing="ij")
    np.testing.assert_array_equal(region.recovered, first**2 + second**2 < 1)
    assert region.tested.mean() < 0.2
    figure = region.plot(region, labels=["b", "a"], path=tmp_path / "region.png")
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_xlim()) == ("b", (-1.3, 1.1))
    assert (tmp_path / "region.png").stat().st_size > 1000


def test_passing_through_the_origin_is_no_recovery():
    problem = Problem(Model(0, 1), x0=1, R=1, dt=1, t_end=200, plant=lambda x, u: x - 0.01)
    assert not recovers(problem, None)


def test_a_blow_up_in_the_first_step_is_an_outcome_and_a_mistake_is_an_error():
    problem = problems.f8()
    assert not recovers(problem.replace(x0=[30, 0, 0]), LQRController.from_problem(problem))
    with pytest.raises(SdreIdError, match="shape"):
        recovers(problem, SDREController(problems.pendulum().model, R=1, dt=problem.dt))
    with pytest.raises(SdreIdError, match="has no attribute"):
        recovers(problem.replace(plant=lambda x, u: x.typo), None)


def test_sdre_recovers_the_cart_pole_from_further_than_lqr():
    problem = problems.cart_pole().replace(x0=[0, 0, 1.3, 0], dt=0.05, t_end=15)
    assert recovers(problem, SDREController.from_problem(problem))
    assert not recovers(problem, LQRController.from_problem(problem))
    assert not recovers(problem, SDREController.from_problem(problem), escape=2)


@pytest.mark.parametrize(
    "options",
    [
        {"spans": {0: (0, 1)}},
        {"spans": {0: (0, 1), 2: (0, 1)}},
        {"spans": {0: (1, 0), 1: (0, 1)}},
        {"spans": {0: (0, 1), 1: (0, 1)}, "refine": 10**9},
    ],
)
def test_a_bad_lattice_is_refused(options):
    with pytest.raises(SdreIdError, match=r"spans|refine"):
        recovery_region(disc(), None, **options)

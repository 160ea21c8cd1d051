import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import fsolve

from sdre_id import (
    Boundary,
    Grid,
    Library,
    Model,
    Problem,
    SdreIdError,
    Sensor,
    Source,
    Term,
    lqr_gain,
    problems,
    simulate,
)
from sdre_id.controllers import LQRController, OnlineRLController, SDREController
from sdre_id.controllers.reference import NEARLY, NO_STEADY_STATE, OUT_OF_REACH

KINDS = [SDREController, LQRController, OnlineRLController]


def held_by(problem, u, guess):
    return fsolve(lambda x: problem.model.f(x, [u]), guess, xtol=1e-9)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_allen_cahn_reaches_an_unstable_profile(kind, start):
    problem = problems.allen_cahn(41)
    target = held_by(problem, -0.1, problem.x0 / 2)
    problem = problem.replace(target=target, x0=start * problem.x0, t_end=1.5)
    controller = kind.from_problem(problem)
    run = simulate(problem, controller)
    assert target.max() > 0.1 and not controller.events
    np.testing.assert_allclose(run.states[-1], target, atol=1e-5)
    assert controller.steady_state.u == pytest.approx([-0.1], rel=1e-4)


def test_allen_cahn_reaches_a_profile_on_a_finer_plant_with_unknown_coefficients():
    problem = problems.allen_cahn()
    target = held_by(problem, 1, 3 * problem.x0)
    problem = problem.replace(target=target, t_end=1).black_box()
    run = simulate(problem, OnlineRLController.from_problem(problem))
    np.testing.assert_allclose(run.states[-1], target, atol=1e-3)


@pytest.mark.parametrize("black_box", [False, True])
def test_the_rod_reaches_its_set_point_and_learns_its_coefficients(black_box):
    problem = problems.heated_rod().replace(t_end=2)
    problem = problem.black_box() if black_box else problem
    run = simulate(problem, OnlineRLController.from_problem(problem))
    np.testing.assert_allclose(run.states[-1], problem.target, atol=1e-3)
    np.testing.assert_allclose(run.means[-1], [0.5, 0, -0.8, 0], rtol=0.02, atol=0.01)


def test_the_gain_at_the_target_is_that_of_the_jacobian_not_of_a():
    model = Model(lambda x: [[x[0] ** 2]], 1)  # x' = x³ + u, with A = 4 and the Jacobian 12 at 2
    for kind in SDREController, LQRController:
        controller = kind(model, R=1, dt=0.01, target=2)
        assert controller.step([2]) == pytest.approx([-8])
        np.testing.assert_allclose(controller.gain, lqr_gain(12, 1, 1, 1), rtol=1e-6)


def test_an_unknown_pendulum_at_rest_excites_itself_and_reaches_an_angle():
    problem = problems.pendulum().replace(x0=[0, 0], target=[0.5, 0], limits=(-5, 5), dt=0.02)
    run = simulate(problem, OnlineRLController.from_problem(problem))
    np.testing.assert_allclose(run.states[-1], [0.5, 0], atol=5e-3)
    np.testing.assert_allclose(run.means[-1], run.true_coefficients[-1], rtol=0.02)


def test_a_target_is_reached_through_a_state_dependent_b():
    model = Model([[0, 1], [-4, -1]], lambda x: [0, 2 + np.cos(x[0])])
    problem = Problem(model, x0=[0, 0], R=1, dt=0.05, t_end=15, target=[1, 0])
    run = simulate(problem, SDREController.from_problem(problem))
    np.testing.assert_allclose(run.states[-1], [1, 0], atol=1e-5)
    assert run.inputs[-1] == pytest.approx([4 / (2 + np.cos(1))], rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_source_that_the_input_can_cancel_is_cancelled(kind):
    library = Library([Term("growth", A=1), Source("load", [1])], states=1)
    problem = Problem(library, [0.5, 3], B=[2], x0=[0], R=1, dt=0.05, t_end=8)
    run = simulate(problem, kind.from_problem(problem))
    assert abs(run.states[-1, 0]) < 1e-4 and run.inputs[-1] == pytest.approx([-1.5], rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_target_out_of_reach_ends_at_the_cheapest_steady_state_and_says_so(kind):
    problem = problems.heated_rod(21).replace(target=1)
    run = simulate(problem, kind.from_problem(problem))
    inputs = np.linspace(1.5, 2.5, 201)
    unit = held_by(problem, 1, problem.x0)
    costs = [problem.cost(u * unit, np.array([u]), problem.target) for u in inputs]
    assert run.inputs[-1] == pytest.approx([inputs[np.argmin(costs)]], abs=5e-3)
    assert (problem.steps - 1, OUT_OF_REACH) in run.events


def test_a_near_miss_and_a_load_beyond_the_limits_are_reported():
    controller = SDREController(Model(-np.eye(2), [1, 0]), R=1, dt=0.1, target=[1, 0.002])
    controller.step([0, 0])
    assert controller.events == [NEARLY] and controller.steady_state.x[0] == pytest.approx(1)
    controller = SDREController(Model(0, 1, c=[2]), R=1, dt=0.1, limits=(-1, 1))
    assert controller.step([0]) == pytest.approx([-1]) and NO_STEADY_STATE in controller.events


@pytest.mark.parametrize("kind", KINDS)
def test_the_target_may_change_during_a_run(kind):
    problem = problems.heated_rod(21).replace(dt=0.02, t_end=6)
    warm = problem.target
    run = simulate(problem, kind.from_problem(problem, target=lambda t: warm / (1 + (t >= 3))))
    np.testing.assert_allclose(run.states[[150, -1]], [warm, warm / 2], atol=1e-3)
    np.testing.assert_array_equal(run.targets[[149, 150]], [warm, warm / 2])

    by_hand, x = kind.from_problem(problem), problem.x0
    for k in range(problem.steps):
        if k == 150:
            by_hand.target = warm / 2
        x = problem.plant(x, by_hand.step(x))
    np.testing.assert_allclose(x, run.states[-1], atol=1e-12)


def test_a_function_of_time_may_give_one_number_on_a_grid():
    problem = problems.heated_rod(21).replace(t_end=0.05)
    run = simulate(problem, SDREController.from_problem(problem, target=lambda t: 300 + t))
    np.testing.assert_allclose(run.targets, 300 + np.tile(run.times[:-1, None], 21))


def test_a_users_term_on_a_fine_grid_stays_sparse():
    grid = problems.allen_cahn(30_001).grid  # a dense Jacobian would pass the memory limit
    library = Library(["y_xx", Term("cubic", A=lambda x: sparse.diags_array(x**2))], grid=grid)
    target = np.sin(np.pi * grid.nodes)
    model = library.model([1, -1], np.pi**2 * target + target**3)
    controller = SDREController(model, R=1, dt=0.01, target=target)
    assert controller.step(target) == pytest.approx([1], rel=1e-5)


def test_a_bad_target_is_named_and_the_old_one_stays():
    given = np.ones(21)
    controller = SDREController.from_problem(problems.heated_rod(21), target=given)
    for bad, message in [
        ([1, 2], "target has shape"),
        (np.nan, "target is nan"),
    ]:
        with pytest.raises(SdreIdError, match=message):
            controller.target = bad
    given[:] = 5
    controller.step(given)
    np.testing.assert_array_equal(controller.target, 1)
    with pytest.raises(ValueError, match="read-only"):
        controller.target[0] = 2


def test_a_weak_first_input_grows_until_it_shows_above_the_noise():
    ends = Boundary("neumann", input=0), Boundary("robin", transfer=5, value=293)
    grid = Grid((0, 0.5), points=51, boundary=ends)  # a copper rod, in metres, seconds and kelvin
    target = 293 + 200 * (0.7 - grid.nodes)
    settings = {"R": 1e-4, "dt": 10, "t_end": 3000, "limits": (0, 500), "sensor": Sensor(noise=0.1)}
    library, cold = Library(["y_xx"], grid=grid), np.full(51, 293)
    problem = Problem(library, [1e-4], x0=cold, target=target, **settings)
    run = simulate(problem, OnlineRLController.from_problem(problem))
    np.testing.assert_allclose(run.states[-1], target, atol=0.5)

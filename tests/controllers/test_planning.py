"""`horizon=`, `state_limits=` and targets that move."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdre_id import (
    Model,
    OnlineRLController,
    OutputFeedback,
    Problem,
    Result,
    SDREController,
    SdreIdError,
    Sensor,
    open_loop_optimum,
    problems,
    sampled_gain,
    simulate,
)
from sdre_id.controllers.planner import OUTSIDE, UNAVOIDABLE
from sdre_id.controllers.reference import CANNOT_FOLLOW

CART = Problem(Model(np.eye(2, k=1), [0, 1]), x0=[4, 0], R=0.1, dt=0.05, t_end=10)
SPEED_LIMIT = ([None, -1], [None, 1])


def run(problem, kind=SDREController, **options):
    return simulate(problem, kind.from_problem(problem, **options))


def said(result):
    return {sentence for _, sentence in result.events}


def circle(t):
    return [np.sin(t), np.cos(t)]


def test_a_horizon_on_a_linear_model_gives_the_sampled_data_input():
    K = sampled_gain(np.eye(2, k=1), [0, 1], 1, 0.1, 0.05)
    u = SDREController.from_problem(CART, horizon=40).step(CART.x0)
    assert u == pytest.approx(-K @ CART.x0, rel=0.02)


@pytest.mark.parametrize(("kind", "extra"), [(SDREController, 0.001), (OnlineRLController, 0.05)])
def test_a_horizon_closes_the_gap_on_lorenz(kind, extra):
    problem = problems.lorenz().replace(t_end=1.5)
    assert run(problem, kind, horizon=40).cost < (1 + extra) * 266.64  # SDRE: 13% more


@pytest.mark.parametrize("options", [{}, {"delay": 4}, {"limits": (-2, 2)}, {"x0": [-7, 0.5]}])
def test_a_speed_limit_is_kept(options):
    result = run(CART.replace(state_limits=SPEED_LIMIT, t_end=14, **options))
    assert abs(result.states[:, 1]).max() == pytest.approx(1, rel=0.01)
    assert abs(result.states[-1]).max() < 0.01 and not result.events


def test_a_start_outside_returns_as_fast_as_the_input_can(tmp_path):
    result = run(CART.replace(x0=[4, -2], limits=(-2, 2), state_limits=SPEED_LIMIT, t_end=2))
    assert_allclose(result.inputs[:9], 2)
    assert said(result) == {OUTSIDE, UNAVOIDABLE} and result.events[-1][0] < 12
    result.save(tmp_path / "run.npz")
    assert Result.load(tmp_path / "run.npz").violation == 1 and "passed by up to 1" in str(result)


def test_the_reactor_stays_under_its_ceiling():
    problem = problems.tubular_reactor().replace(state_limits=(None, {"T": 467.6}), t_end=1.5)
    assert run(problem)["T"].max() == pytest.approx(467.6, abs=0.05)  # 469.8 without


def test_an_uncertain_model_keeps_a_margin():
    problem = problems.pendulum().replace(x0=[1, -0.9], state_limits=SPEED_LIMIT)
    inputs = []
    for std in 1e-3, 1.0:
        prior = {"gravity": (9.81, std), "friction": (0.5, 0.01), "torque": (2, 0.01)}
        controller = OnlineRLController.from_problem(problem, prior=prior)
        inputs.append(controller.step([1, -0.999]).item())
    assert inputs[1] > inputs[0] + 0.5  # it pulls less towards the limit


@pytest.mark.parametrize("options", [{"horizon": 20}, {"state_limits": SPEED_LIMIT}])
def test_a_load_leaves_no_offset(options):
    loaded = CART.replace(plant=lambda x, u: CART.plant(x, u + 0.3), x0=[2, 0], t_end=25)
    assert abs(simulate(loaded, SDREController.from_problem(CART, **options)).states[-1, 0]) < 2e-3


@pytest.mark.parametrize("options", [{}, {"delay": 5}, {"sensor": Sensor([[1, 0]])}])
def test_a_feasible_sinusoid_is_followed(options):
    problem = CART.replace(x0=[0, 0], target=circle, **options)
    result = run(problem, OutputFeedback if "sensor" in options else SDREController)
    assert_allclose(result.states[-50:].T, circle(result.times[-50:]), atol=0.01)
    assert not result.events


def test_a_position_alone_is_followed_too():
    result = run(CART.replace(x0=[0, 0], Q=[1, 0], target=lambda t: [np.sin(t), 0]))
    assert_allclose(result.states[-50:].T, circle(result.times[-50:]), atol=0.01)
    assert not result.events


def test_a_course_that_no_input_gives_is_followed_as_closely_as_possible():
    # Of all (a sin t, a cos t), the closest to (sin t, 0) has a = 1/2.
    result = run(CART.replace(x0=[0, 0], R=1e-3, target=lambda t: [np.sin(t), 0], t_end=12))
    assert_allclose(result.states[-60:, 0], np.sin(result.times[-60:]) / 2, atol=0.04)
    assert CANNOT_FOLLOW in said(result)


def test_a_ramp_is_previewed_and_a_jump_is_not():
    ramp = run(CART.replace(x0=[0, 0], t_end=1, target=lambda t: [max(t - 1, 0), 0]))
    jump = run(CART.replace(x0=[0, 0], t_end=1, target=lambda t: [float(t >= 1), 0]), horizon=30)
    assert ramp.inputs[-1] > 0.1 and not jump.inputs.any()


def test_a_table_of_targets_may_end_with_the_run():
    table = np.outer(np.arange(20), [0.01, 0])
    result = run(CART.replace(t_end=1), target=lambda t: table[round(t / 0.05)], horizon=10)
    assert_allclose(result.targets, table)


def test_a_restored_controller_continues_its_plan(tmp_path):
    problem = CART.replace(state_limits=SPEED_LIMIT, target=circle, delay=1)
    first, second = (SDREController.from_problem(problem, horizon=30) for _ in range(2))
    x = simulate(problem.replace(t_end=0.5), first).states[-1]
    first.save(tmp_path / "memory.npz")
    assert second.restore(tmp_path / "memory.npz").step(x, t=0.5) == first.step(x, t=0.5)


def test_a_plan_with_state_limits_is_near_the_optimum():
    problem = CART.replace(state_limits=SPEED_LIMIT, limits=(-2, 2), dt=0.1)
    assert run(problem).cost == pytest.approx(open_loop_optimum(problem).cost, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 5, "saturation": "clip"}, "never plans"),
        ({"state_limits": [(-1, 1), (-2, 2)]}, "range for each state"),
        ({"state_limits": ((None, None), (-1, 1))}, "range for each state"),
        ({"state_limits": (1, 0)}, "low <= high"),
        ({"state_limits": (0, [1, 2, 3])}, "state_limits"),
        ({"state_limits": 1}, r"\(low, high\)"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(SdreIdError, match=message):
        SDREController.from_problem(CART, **options)

"""Controllers in a user's own loop."""

from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdre_id import (
    Grid,
    Library,
    LQRController,
    Model,
    OnlineRLController,
    Problem,
    SDREController,
    SdreIdError,
    lqr_gain,
    problems,
    simulate,
)
from sdre_id.controllers.model_free import integrator_gain

PROBLEM = problems.burgers(61)
TRUTH = PROBLEM.model.coefficients


def run(controller, x, steps, problem=PROBLEM):
    inputs = []
    for _ in range(steps):
        seen = problem.sensor(x) if problem.sensor else x
        inputs.append(controller.step(seen))
        x = problem.plant(x, inputs[-1])
    return x, np.array(inputs)


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([np.array, sparse.dia_array]))
def test_the_predicted_law_is_its_formula(seed, singular, form):
    random = np.random.default_rng(seed)
    A, B, x = np.triu(random.normal(size=(5, 5))), random.normal(size=(5, 2)), random.normal(size=5)
    A[2, 2] = 4 if singular else 1
    K = lqr_gain(A, B, 1, 1)
    expected = -K @ np.linalg.solve(np.eye(5) - 0.25 * (A - B @ K), x)
    controller = SDREController(Model(form(A), B), R=1, dt=0.25, law="predicted")
    np.testing.assert_allclose(controller.step(x), expected, 1e-5, 1e-6)


@given(st.integers(0, 2**32))
def test_the_integrator_gain_is_the_lqr_of_x_dot_equals_bu(seed):
    B, Q, R = np.random.default_rng(seed).normal(size=(3, 3, 3))
    B, Q, R = B + 4 * np.eye(3), Q @ Q.T + np.eye(3), R @ R.T + np.eye(3)
    np.testing.assert_allclose(integrator_gain(B, Q, R), lqr_gain(0 * B, B, Q, R), atol=1e-6)


def test_lqr_keeps_the_gain_of_the_origin():
    controller = LQRController(Model(A=lambda x: 1 - x**2, B=1), R=1, dt=0.1, law="current")
    assert [controller.step([x])[0] for x in (3, 1)] == pytest.approx(
        -(1 + 2**0.5) * np.array([3, 1])
    )


@pytest.mark.parametrize(
    "bad", [np.full(59, np.nan), np.full(59, 1e200), np.zeros(7), "state", None]
)
def test_nothing_is_learnt_across_a_rejected_sample(bad):
    controller = OnlineRLController.from_problem(PROBLEM)
    x, inputs = run(controller, PROBLEM.x0, 4)
    with pytest.raises(SdreIdError, match="x "):
        controller.step(bad)
    run(controller, PROBLEM.plant(x, inputs[-1]), 10)
    np.testing.assert_allclose(controller.posterior.mean, TRUTH, atol=1e-4)


def test_the_applied_input_and_the_true_times_are_what_is_learnt_from():
    controller, x, t, applied = OnlineRLController.from_problem(PROBLEM), PROBLEM.x0, 0, None
    for dt in np.random.default_rng(0).uniform(0.01, 0.04, 15):
        applied = controller.step(x, t=t, applied=applied) / 2
        x, t = PROBLEM.replace(dt=dt, t_end=dt).plant(x, applied), t + dt
    np.testing.assert_allclose(controller.posterior.mean, TRUTH, atol=1e-4)
    with pytest.raises(SdreIdError, match="rising"):
        controller.step(x, t=0)


@pytest.mark.parametrize(
    "stamp",
    [
        lambda ms: np.datetime64("2026-03-29T00:59:59.900") + np.timedelta64(ms, "ms"),
        lambda ms: np.timedelta64(1000 * ms, "us"),
        lambda ms: datetime(2026, 1, 1) + timedelta(milliseconds=ms),
        lambda ms: pd.Timestamp("2026-03-29 00:59:59.9", tz="UTC") + pd.Timedelta(milliseconds=ms),
    ],
)
def test_dates_and_durations_are_seconds(stamp, tmp_path):
    def inputs(time, dt):
        make = partial(OnlineRLController.from_problem, PROBLEM, dt=dt, target=lambda t: t / 10)
        controller, x, found = make(), PROBLEM.x0, []
        for k in range(8):
            if k == 4:  # the first date is part of what is saved
                controller.save(tmp_path / "memory.npz")
                controller = make().restore(tmp_path / "memory.npz")
            found.append(controller.step(x, t=time(25 * k)))
            x = PROBLEM.plant(x, found[-1])
        return found

    expected = inputs(lambda ms: ms / 1000, 0.025)
    np.testing.assert_allclose(inputs(stamp, np.timedelta64(25, "ms")), expected, rtol=1e-9)


def test_the_caller_may_reuse_its_arrays_and_include_the_ends():
    B = np.pad(PROBLEM.B, ((1, 1), (0, 0)))
    controller = OnlineRLController(PROBLEM.library, B, R=0.01, dt=PROBLEM.dt)
    B[:], buffer, inputs = 0, np.pad(PROBLEM.x0, 1), []
    for _ in range(8):
        u = controller.step(buffer)
        inputs.append(u.copy())
        buffer[1:-1], u[:] = PROBLEM.plant(buffer[1:-1], u), 99
    assert np.array_equal(inputs, run(OnlineRLController.from_problem(PROBLEM), PROBLEM.x0, 8)[1])


def test_a_kept_model_or_a_prior_saves_the_first_steps():
    known = simulate(PROBLEM, SDREController.from_problem(PROBLEM)).cost
    first = OnlineRLController.from_problem(PROBLEM)
    assert simulate(PROBLEM, first).cost > 1.001 * known
    second = OnlineRLController.from_problem(PROBLEM, prior=first.posterior)
    assert simulate(PROBLEM, second).cost == pytest.approx(known, rel=1e-4)
    assert simulate(PROBLEM, first, keep_model=True).cost == pytest.approx(known, rel=1e-4)


def test_a_plant_that_needs_a_strong_input_is_not_held_back_for_long():
    grid = Grid((0, 1), points=81, boundary="neumann")
    B = np.exp(-100 * (grid.nodes[:, None] - [0.25, 0.75]) ** 2)
    start = np.sin(np.pi * grid.nodes) ** 2 * (0.7 + 0.4 * np.sin(2 * np.pi * grid.nodes))
    library = Library(problems.SEVEN_TERMS, grid=grid)
    problem = Problem(library, {"y_xx": 0.06, "y": 2}, B=B, x0=start, R=0.06, dt=0.01, t_end=0.5)
    noisy = problem.black_box(sensor_noise=0.01)
    known, learnt = (
        simulate(noisy, c.from_problem(noisy)) for c in (SDREController, OnlineRLController)
    )
    assert learnt.cost < 1.07 * known.cost


def test_the_probe_has_its_amplitude_and_follows_its_seed():
    def signal(seed):
        controller = OnlineRLController.from_problem(PROBLEM, probe=0.5, seed=seed)
        return np.array([controller.step(np.zeros(59), applied=[0, 0]) for _ in range(10)])

    assert set(signal(0).ravel()) == {-0.5, 0.5}
    assert np.array_equal(signal(0), signal(0))
    assert not np.array_equal(signal(0), signal(1))


@pytest.mark.parametrize("steps", [0, 1, 9])
@pytest.mark.parametrize(
    "make",
    [
        lambda: OnlineRLController.from_problem(PROBLEM, probe=0.1),
        lambda: OnlineRLController.as_published(PROBLEM),
        lambda: SDREController.from_problem(PROBLEM),
    ],
)
def test_a_restored_controller_continues_the_same(make, steps, tmp_path):
    controller = make()
    x, _ = run(controller, PROBLEM.x0, steps)
    controller.save(tmp_path / "controller.npz")
    restored = make().restore(tmp_path / "controller.npz")
    assert np.array_equal(run(controller, x, 12)[1], run(restored, x, 12)[1])


def test_a_file_from_another_controller_is_refused(tmp_path):
    OnlineRLController.from_problem(PROBLEM).save(tmp_path / "controller.npz")
    with pytest.raises(SdreIdError, match="states is 59"):
        OnlineRLController.from_problem(problems.burgers()).restore(tmp_path / "controller.npz")


def test_a_textbook_law_refuses_an_unstabilisable_model():
    controller = SDREController(Model(A=np.eye(2), B=[0, 1]), R=1, dt=0.1, law="predicted")
    with pytest.raises(SdreIdError, match="stabilis"):
        controller.step([1, 1])


@pytest.mark.parametrize("form", [np.array, np.diag, sparse.diags_array])
def test_q_may_include_the_dirichlet_ends(form):
    controller = SDREController.from_problem(PROBLEM, Q=form(np.arange(61.0)))
    assert controller.Q.diagonal().tolist() == list(range(1, 60))


def test_the_printout_shows_the_weights_in_force():
    assert "Q = 0.05 I" in str(OnlineRLController.from_problem(PROBLEM))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dt": -0.1}, "dt is -0.1"),
        ({"R": -1}, "R .*-1"),
        ({"R": np.eye(3)}, "R has shape"),
        ({"Q": -1}, "Q .*-1"),
        ({"Q": np.nan}, "Q is nan"),
        ({"law": "next"}, "'next'"),
        ({"solver": "fast"}, "'fast'"),
        ({"limits": [(-1, 1), (-2, 2)]}, "ambiguous"),
    ],
)
@pytest.mark.parametrize("kind", [SDREController, OnlineRLController])
def test_bad_options_are_named(kind, options, message):
    with pytest.raises(SdreIdError, match=message):
        kind.from_problem(PROBLEM, **options)

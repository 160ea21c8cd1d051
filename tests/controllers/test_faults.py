"""Faulty readings, late inputs and the first steps, on plants that the package didn't make."""

import numpy as np
import pytest
from scipy.linalg import expm

from sdre_id import (
    Grid,
    Library,
    Model,
    OnlineRLController,
    SDREController,
    SdreIdError,
    Source,
    Term,
    problems,
    simulate,
)


def sampled(A, B, dt):
    step = expm(dt * np.block([[A, B], [np.zeros((B.shape[1], sum(B.shape)))]]))[: len(A)]
    return lambda x, u: step @ np.append(x, u)


class Rod:
    """y_t = 0.1 y_xx + 2 y + Bu on 39 nodes, whose first mode grows."""

    grid, dt = Grid((0, 1), points=41), 0.02
    library, truth = Library(["y_xx", "y_x", "y", "y^3"], grid=grid), [0.1, 0, 2, 0]
    B = np.exp(-30 * (grid.nodes[:, None] - 0.4) ** 2)
    A = 160 * (np.eye(39, k=1) + np.eye(39, k=-1) - 2 * np.eye(39)) + 2 * np.eye(39)
    x0 = np.sin(np.pi * np.outer(grid.nodes, [1, 2, 3])) @ [1, 0.4, 0.3]
    options, noise = {"R": 0.01, "dt": dt}, 0.005


class Motor:
    """q'' = 10 u - 5 q'."""

    terms = Term("v", A=[[0, 1], [0, 0]]), Term("d", A=[[0, 0], [0, 1]]), Term("b", B=[0, 1])
    library, truth = Library(terms, states=["angle", "speed"], known={"v": 1}), [1, -5, 10]
    B, A, x0, dt = None, np.array([[0, 1], [0, -5]]), np.array([1.0, 0]), 0.02
    options, noise = {"Q": [100, 1], "R": 1, "dt": dt}, 0.003


def learner(case, **options):
    return OnlineRLController(case.library, case.B, **case.options, **options)


def known(case, **options):
    return SDREController(case.library.model(case.truth, case.B), **case.options, **options)


def run(case, controller, fault=None, steps=50, delay=0, kick=0):
    """Return the inputs, the last state and the events. `fault(k, y, last)` changes y in place."""
    plant = sampled(case.A, np.array([[0], [10]]) if case.B is None else case.B, case.dt)
    random, x, y = np.random.default_rng(0), case.x0, None
    inputs, events = [np.zeros(1)] * delay, []
    for k in range(steps):
        x = x + kick * (k == 20)
        last, y = y, x + case.noise * random.normal(size=len(x))
        if fault:
            fault(k, y, last)
        inputs.append(controller.step(y))
        events += [(k, text) for text in controller.events if "Set aside" in text]
        x = plant(x, inputs[k])
    return np.ravel(inputs[delay:]), x, events


def reads(i, value, first, last=np.inf):
    def fault(k, y, before):
        if first <= k <= last:
            y[i] = before[i] if value == "stuck" else y[i] + 9 if value == "high" else value

    return fault


FAULTS = {
    "a glitch": lambda i: reads(i, "high", 20, 22),
    "stuck": lambda i: reads(i, "stuck", 12),
    "missing": lambda i: reads(i, np.nan, 12, 30),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("case", "make", "i"),
    [
        (Rod, learner, 15),
        (Rod, known, 15),
        (Rod, learner, 0),
        (Motor, learner, 0),
        (Motor, learner, 1),
    ],
)
def test_a_faulty_reading_is_named_and_changes_little(case, make, i, fault):
    sound, _, none = run(case, make(case))
    inputs, _, events = run(case, controller := make(case), FAULTS[fault](i))
    assert not none and events
    assert all(fault in text and f"x[{i}]" in text for _, text in events)
    assert np.abs(inputs - sound).mean() < 0.1 * np.abs(sound).mean()
    np.testing.assert_allclose(controller.model.coefficients[:3], case.truth[:3], 0.1, 0.05)


@pytest.mark.parametrize("value", [0.0, np.nan, -9999.0])
def test_a_sensor_may_be_dead_from_the_start(value):
    *_, events = run(Rod, controller := learner(Rod), reads(15, value, 0))
    assert {k for k, _ in events} >= set(range(1, 50))
    np.testing.assert_allclose(controller.posterior.mean, Rod.truth, rtol=0.1)


def test_a_channel_at_a_third_of_the_rate_is_learnt_from():
    def fault(k, y, last):
        y[1] = np.nan if k % 3 else y[1]

    _, x, _ = run(Motor, controller := learner(Motor), fault, steps=100)
    np.testing.assert_allclose(controller.posterior.mean, Motor.truth, rtol=0.1)
    assert np.abs(x).max() < 0.05


@pytest.mark.parametrize(("case", "where"), [(Motor, 1), (Rod, slice(5, 30))])
def test_a_known_model_predicts_what_is_missing(case, where):
    sound, inputs = (run(case, known(case), f)[0] for f in (None, reads(where, np.nan, 5, 15)))
    assert np.abs(inputs - sound).max() < 0.03 * np.abs(sound).max()


def test_a_value_that_was_never_measured_is_taken_to_be_on_target():
    make = lambda: SDREController(Model(-np.eye(2), [1, 1]), R=1, dt=0.1, target=[3, 3])  # noqa: E731
    assert make().step([1, np.nan]) == pytest.approx(make().step([1, 3]))


@pytest.mark.parametrize("y", [[np.nan, np.nan], [np.nan, np.inf], [np.nan, 1, 1]])
def test_a_sample_with_nothing_to_go_by_is_refused(y):
    with pytest.raises(SdreIdError, match="x "):
        learner(Motor).step(y)


@pytest.mark.parametrize("law", ["predicted", "current"])
def test_the_textbook_laws_screen_nothing(law):
    assert not run(Rod, known(Rod, law=law), FAULTS["a glitch"](15))[2]
    with pytest.raises(SdreIdError, match="nan"):
        known(Motor, law=law).step([1, np.nan])


def test_unrelated_states_are_taken_as_they_are():
    random, controller = np.random.default_rng(0), known(Rod)
    nudged = Rod.x0 + 0.1 * np.eye(39)[:8]
    for x in [Rod.x0, *np.eye(39)[:8], Rod.x0, *nudged, *random.normal(size=(20, 39))]:
        controller.step(x)
        assert not any("Set aside" in text for text in controller.events)


@pytest.mark.parametrize(
    ("case", "kick"),
    [
        (Motor, np.array([2.0, 0])),
        (Rod, 1 - np.abs(Rod.grid.nodes - 0.5) * 2),
        (Rod, 1.0 * (Rod.grid.nodes > 0.6)),
        (Rod, 3 * np.eye(39)[20]),
    ],
    ids=["jump", "kink", "step", "spike"],
)
def test_a_real_jump_is_soon_believed_and_not_learnt(case, kick):
    *_, events = run(case, controller := learner(case), kick=kick)
    assert all(20 <= k < 25 for k, _ in events)
    np.testing.assert_allclose(controller.posterior.mean, case.truth, rtol=0.1)


@pytest.mark.parametrize("case", [Motor, Rod])
def test_a_sensor_that_rounds_is_not_stuck(case):
    def fault(k, y, last):
        y[:] = 0.02 * np.round(y / 0.02)

    assert not run(case, learner(case), fault, steps=120)[2]


def test_a_glitch_on_a_rectangle():
    grid = Grid((0, 1), (0, 1), points=(13, 15), boundary="periodic")
    wave = np.outer(*(np.sin(2 * np.pi * np.arange(n) / n) + 2 for n in (13, 15))).ravel()
    model = Library(["laplacian"], grid=grid).model([0.01], wave)
    first, second = (SDREController(model, R=1, dt=0.01) for _ in range(2))
    for k in range(5):
        y = 0.99**k * wave
        u = first.step(y), second.step(y + 50 * (k == 4) * np.eye(len(y))[0])
    assert "x[0]" in second.events[0] and u[1] == pytest.approx(u[0], rel=1e-3)


def test_a_saved_controller_remembers_a_stuck_sensor(tmp_path):
    run(Motor, first := learner(Motor), reads(1, 0.25, 12), steps=25)
    first.save(tmp_path / "memory.npz")
    second = learner(Motor).restore(tmp_path / "memory.npz")
    assert np.array_equal(first.step([0.1, 0.25]), second.step([0.1, 0.25]))
    assert "stuck" in second.events[0] and "speed" in second.events[0]


@pytest.mark.parametrize("delay", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_an_input_that_is_late_unannounced_settles(seed, delay):
    _, x, _ = run(Motor, controller := learner(Motor, seed=seed), steps=150, delay=delay)
    assert np.abs(x).max() < 0.05
    np.testing.assert_allclose(controller.posterior.mean, Motor.truth, rtol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_load_at_a_set_point_is_learnt(seed):
    A = Rod.A - 3 * np.eye(39)
    target, plant = np.linalg.solve(A, -3 * Rod.B[:, 0]), sampled(A, Rod.B, 0.1)
    library = Library(["y_xx", "y", Source("load", Rod.B[:, 0])], grid=Rod.grid)
    controller = OnlineRLController(library, Rod.B, R=0.01, dt=0.1, target=target)
    random, x = np.random.default_rng(seed), np.zeros(39)
    for k in range(260):
        x = plant(x, controller.step(x + 0.01 * random.normal(size=39)) - (k >= 100))
    assert np.abs(controller.model.f(x, [4])).max() < 0.1 and np.abs(x - target).max() < 0.01


def test_an_overload_leaves_a_model_to_control_with():
    A = Rod.A - 3 * np.eye(39)
    target, plant = np.linalg.solve(A, -3 * Rod.B[:, 0]), sampled(A, Rod.B, 0.1)
    options = {"R": 0.01, "dt": 0.1, "target": target, "limits": (0, 10)}
    controller = OnlineRLController(Library(["y_xx", "y"], grid=Rod.grid), Rod.B, **options)
    random, x = np.random.default_rng(0), np.zeros(39)
    for k in range(130):
        x = plant(x, controller.step(x + 0.01 * random.normal(size=39)) - 15 * (k >= 70))
        assert k < 5 or (controller.identifier.usable and controller.posterior["y_xx"] > 0)


def test_a_weak_heater_is_driven_hard_enough_to_be_learnt():
    library = Library([Term("loss", A=[[-1]]), Term("gain", B=[[1]])], states=1)
    controller = OnlineRLController(library, R=0.06, dt=3, target=30, limits=(0, 100))
    plant, x = sampled(np.array([[-0.007]]), np.array([[0.004]]), 3), np.zeros(1)
    for noise in 0.1 * np.random.default_rng(0).normal(size=70):
        x = plant(x, controller.step(x + noise))
    assert controller.identifier.usable and x == pytest.approx(30, abs=3)


@pytest.mark.parametrize(("name", "most"), [("pendulum", 1.1), ("cubic", 1.15)])
def test_an_ode_is_learnt_in_a_few_steps(name, most):
    problem = getattr(problems, name)().replace(t_end=2)
    kinds = OnlineRLController, SDREController
    learnt, given = (simulate(problem, kind.from_problem(problem)).cost for kind in kinds)
    assert learnt < most * given


def test_nothing_is_learnt_across_a_jump_in_a_sample_that_lacks_a_reading():
    library = Library([Term("decay", A=-np.eye(3))], states=3)
    controller, changes = OnlineRLController(library, np.ones(3), R=1, dt=0.01), []
    update = controller.identifier.update

    def spy(x, u, x_next, dt):
        changes.append(np.abs(x_next - x).max())
        update(x, u, x_next, dt)

    controller.identifier.update = spy
    plant, x = sampled(-np.eye(3), np.ones((3, 1)), 0.01), np.array([1.0, 2, 3])
    for k in range(30):
        x = np.add(x, [4, 4, 0]) if k == 20 else x
        x = plant(x, controller.step([*x[:2], np.nan] if k == 20 else x))
    assert len(changes) == 27 and max(changes) < 1

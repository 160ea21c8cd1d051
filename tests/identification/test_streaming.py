"""What the identifiers do over the course of a run."""

import pickle
from itertools import groupby, pairwise

import numpy as np
import pytest

from sdre_id import storage
from sdre_id.errors import InputError
from sdre_id.identification import PublishedIdentifier, WeakFormIdentifier, identify
from sdre_id.models import Library, Term


def noisy(wave, seed=0):
    return wave.real + 0.005 * np.random.default_rng(seed).normal(size=wave.real.shape)


@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("change", [{"y*y_x": -1.5}, {"y^2": 1}], ids=["jump", "new term"])
def test_a_change_is_noticed_and_learnt(wave, tools, implicit, change):
    before = dict(zip(wave.library.names, wave.truth, strict=True))
    first, second = (wave.library.model(mu, wave.B) for mu in (before, before | change))
    states = tools.run(first, wave.x0, wave.inputs[:10], wave.dt, implicit)
    later = tools.run(second, states[-1], wave.inputs[10:30], wave.dt, implicit)
    identifier = WeakFormIdentifier(wave.library, wave.B)
    events = tools.stream(identifier, np.vstack([states, later[1:]]), wave.inputs[:30], wave.dt)
    assert [10 <= step < 20 and next(iter(change)) in text for step, text in events] == [True]
    np.testing.assert_allclose(identifier.posterior.mean, second.coefficients, rtol=5e-3)


def test_a_changed_gain_is_noticed(pendulum, tools):
    stronger = pendulum.library.model({"gravity": 9.81, "friction": 0.3, "torque": 3})
    later = tools.run(stronger, pendulum.states[40], pendulum.inputs[40:60], 0.02)
    states = np.vstack([pendulum.states[:40], later])
    identifier = tools.learnt(pendulum.library, None, states, pendulum.inputs[:60], 0.02)
    np.testing.assert_allclose(identifier.posterior.mean, stronger.coefficients, rtol=0.01)


@pytest.mark.parametrize(("sensor", "process"), [(0, 0), (0.005, 0), (0, 0.002)])
def test_a_long_rest_erases_nothing_and_stores_nothing(wave, tools, sensor, process):
    identifier = tools.learnt(wave.library, wave.B, noisy(wave), wave.inputs, wave.dt)
    identifier.interrupt()
    rng, n = np.random.default_rng(1), wave.library.states
    step = np.linalg.inv(np.eye(n) - wave.dt * wave.library.model(wave.truth).A(np.zeros(n)))
    x, seen, sizes = np.zeros(n), np.zeros(n), []
    for _ in range(640):
        u = -0.5 * wave.B.T @ seen
        x = step @ (x + wave.dt * wave.B @ u) + process * rng.normal(size=n)
        identifier.update(seen, u, seen := x + sensor * rng.normal(size=n), wave.dt)
        assert not identifier.events
        sizes.append(len(pickle.dumps(identifier.state())))
    np.testing.assert_allclose(identifier.posterior.mean, wave.truth, rtol=0.1)
    assert max(sizes[-128:]) <= 1.05 * max(sizes[:128])


@pytest.mark.parametrize("kind", [WeakFormIdentifier, PublishedIdentifier])
@pytest.mark.parametrize("step", [0, 3, 21, 70])
def test_a_restored_identifier_continues_bit_for_bit(wave, kind, step, tmp_path):
    episodes = [noisy(wave, seed) for seed in range(3)]
    first, second = kind(wave.library, wave.B), kind(wave.library, wave.B)
    for k in range(100):
        if k == step:
            storage.save(tmp_path / "state.npz", "test", 1, first.state())
            second.restore(storage.load(tmp_path / "state.npz", "test", 1))
        states, i = episodes[k // 40], k % 40
        for identifier in (first, second)[: 1 + (k >= step)]:
            if i == 0:
                identifier.interrupt()
            identifier.update(states[i], wave.inputs[i], states[i + 1], wave.dt)
        if k >= step:
            assert np.array_equal(first.posterior.covariance, second.posterior.covariance)
            assert np.array_equal(first.posterior.mean, second.posterior.mean)


def test_reset_repeats_a_run_and_the_callers_arrays_are_not_kept(wave, tools):
    identifier = tools.learnt(wave.library, wave.B, noisy(wave), wave.inputs, wave.dt)
    first = identifier.posterior
    identifier.reset()
    assert not identifier.usable and not identifier.posterior.active
    x, u, x_next = np.empty_like(wave.x0), np.empty(1), np.empty_like(wave.x0)
    for x[:], u[:], x_next[:] in zip(noisy(wave), wave.inputs, noisy(wave)[1:], strict=False):
        identifier.update(x, u, x_next, wave.dt)
    assert np.array_equal(first.mean, identifier.posterior.mean)
    with pytest.raises(ValueError, match="read-only"):
        first.mean[0] = 1


@pytest.mark.parametrize("first", [1, 5, 30])
@pytest.mark.parametrize(("length", "error"), [(1, -9999), (3, 2)])
def test_a_glitch_that_nothing_screened_is_left_out(wave, tools, first, length, error):
    states = noisy(wave)
    states[first : first + length, 7] += error
    identifier = WeakFormIdentifier(wave.library, wave.B)
    assert not tools.stream(identifier, states, wave.inputs, wave.dt)
    np.testing.assert_allclose(identifier.posterior.mean, wave.truth, rtol=0.1)


def test_a_contradiction_that_predicts_nothing_replaces_nothing(wave, tools):
    identifier = tools.learnt(wave.library, wave.B, wave.exact, wave.inputs[:8], wave.dt)
    other = wave.library.model(2 * wave.truth, wave.B)
    burst = tools.run(other, wave.exact[8], wave.inputs[8:10], wave.dt, implicit=True)
    later = tools.run(
        wave.library.model(wave.truth, wave.B), burst[-1], wave.inputs[10:], wave.dt, True
    )
    for k, x in enumerate(states := np.vstack([burst, later[1:]])[:-1]):
        x_next = states[k + 1] if k + 1 < len(states) else later[-1]
        identifier.update(x, wave.inputs[8 + k], x_next, wave.dt)
        np.testing.assert_allclose(identifier.posterior.mean, wave.truth, rtol=1e-3)


@pytest.mark.parametrize(("delay", "lag"), [(0, 0), (1, 0), (3, 0), (0, 0.5), (0, 0.7)])
def test_a_late_input_or_a_lagging_sensor_is_named_and_allowed_for(pendulum, tools, delay, lag):
    inputs = pendulum.inputs[:15].repeat(4, axis=0)
    acting = np.vstack([np.zeros((delay, 1)), inputs])[:60]
    states = tools.run(pendulum.model, [0.8, 0], acting, 0.02)
    for k in range(1, len(states)):
        states[k] = lag * states[k - 1] + (1 - lag) * states[k]
    states += 1e-3 * np.random.default_rng(0).normal(size=states.shape)
    identifier = WeakFormIdentifier(pendulum.library)
    events = [text for _, text in tools.stream(identifier, states, inputs, 0.02)]
    if delay or lag:
        assert (f"by {delay} × dt" if delay else f"about {lag / (1 - lag):.1f} samples") in events[
            -1
        ]
    else:
        assert not events
    np.testing.assert_allclose(identifier.posterior.mean, pendulum.model.coefficients, atol=0.08)


def test_damping_that_the_data_leave_open_is_in_the_model():
    library = Library([Term("spring", A=[[0, 1], [-1, 0]]), Term("loss", A=-np.eye(2))], states=2)
    t, identifier = 0.1 * np.arange(9), WeakFormIdentifier(library)
    states = np.c_[np.sin(t), np.cos(t)] + 0.003 * np.random.default_rng(0).normal(size=(9, 2))
    for x, x_next in pairwise(states):
        identifier.update(x, np.zeros(0), x_next, 0.1)
    assert identifier.posterior["loss"] == 0 < identifier.posterior.predictive_mean[1] < 0.02


@pytest.mark.parametrize("sign", [1, -1])
def test_a_likely_term_is_in_the_model_if_it_damps_but_never_in_the_equation(sign):
    library = Library([Term("spring", A=[[0, 1], [-1, 0]]), Term("loss", A=-np.eye(2))], states=2)
    t, found = 0.1 * np.arange(33), []
    clean = np.exp(-0.009 * sign * t)[:, None] * np.c_[np.sin(t), np.cos(t)]
    for seed in range(6):
        states = clean + 0.01 * np.random.default_rng(seed).normal(size=clean.shape)
        identifier = WeakFormIdentifier(library)
        for x, x_next in pairwise(states):
            identifier.update(x, np.zeros(0), x_next, 0.1)
        assert identifier.posterior.active == ("spring",) and identifier.posterior["loss"] == 0
        found.append(identifier.posterior.model().coefficients[1])
    assert min(found) >= 0 and (np.median(found) > 0) == (sign > 0)


def test_a_term_that_raises_leaves_the_identifier_usable():
    def A(x):
        if x[0] < 0:
            raise ZeroDivisionError
        return [[-1]]

    identifier, u = WeakFormIdentifier(Library([Term("decay", A=A)], states=1)), np.zeros(0)
    with pytest.raises(ZeroDivisionError):
        identifier.update(np.array([-1.0]), u, np.array([-0.9]), 0.01)
    for x in np.exp(-0.02 * np.arange(10))[:, None]:
        identifier.update(x, u, x * np.exp(-0.02), 0.01)
    assert identifier.posterior["decay"] == pytest.approx(2, rel=0.01)


def test_a_posterior_is_a_prior_even_for_another_library(wave):
    old = identify(wave.library, wave.real, dt=wave.dt, inputs=wave.inputs, B=wave.B)
    library = Library(["y y_x", "y_xxxx", "y", "y_xx"], grid=wave.library.grid)
    identifier = WeakFormIdentifier(library, wave.B, prior=old)
    assert identifier.usable
    expected = [old["y*y_x"], 0, old["y"], old["y_xx"]]
    np.testing.assert_allclose(identifier.posterior.mean, expected, rtol=1e-4)
    with pytest.raises(InputError, match=r"y\*y_x"):
        WeakFormIdentifier(Library(["y", "y_xx"], grid=library.grid), prior=old)


def test_a_prior_decides_what_the_data_cannot_and_yields_to_plain_evidence(wave, tools):
    library = Library([Term("a", A=[[1]]), Term("b", A=[[2]])], states=1)
    decay = np.exp(-0.001 * np.arange(50))
    assert identify(library, decay, dt=0.001, prior={"a": (3, 0.01)})["b"] == pytest.approx(
        -2, 0.01
    )

    identifier = WeakFormIdentifier(wave.library, wave.B, prior={"y_xx": (0.1, 0.001)})
    assert identifier.usable and identifier.posterior["y_xx"] == pytest.approx(0.1)
    assert tools.stream(identifier, wave.real, wave.inputs, wave.dt)
    np.testing.assert_allclose(identifier.posterior.mean, wave.truth, rtol=0.01)


def test_signs_are_respected(wave):
    options = {"dt": wave.dt, "inputs": wave.inputs, "B": wave.B}
    right = identify(wave.library, wave.real, signs={"y": 1, "y*y_x": -1}, **options)
    np.testing.assert_allclose(right.mean, wave.truth, rtol=5e-3)
    assert identify(wave.library, wave.real, signs={"y": -1}, **options)["y"] <= 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior": {"y": 1}}, "standard deviation"),
        ({"prior": {"y": (1, 0)}}, "known="),
        ({"prior": {"y^7": (1, 1)}}, "no term"),
        ({"prior": [1, 2]}, "prior is"),
        ({"signs": {"y": 2}}, r"\+1 or -1"),
    ],
)
def test_bad_options(wave, options, words):
    with pytest.raises(InputError, match=words):
        WeakFormIdentifier(wave.library, wave.B, **options)


@pytest.mark.parametrize("kind", [WeakFormIdentifier, PublishedIdentifier])
def test_a_step_may_be_a_duration(wave, tools, kind):
    first, second = kind(wave.library, wave.B), kind(wave.library, wave.B)
    tools.stream(first, wave.exact, wave.inputs[:3], 0.02)
    tools.stream(second, wave.exact, wave.inputs[:3], np.timedelta64(20_000_000, "ns"))
    assert np.array_equal(first.posterior.mean, second.posterior.mean)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dead", [0, 1])
@pytest.mark.parametrize("noise", [0, 1e-9, 0.003])
def test_a_sensor_that_reads_zero_breaks_no_fit(pendulum, tools, dead, noise):
    states = np.column_stack([np.full(151, 3.0), np.full(151, 0.5)])
    states += noise * np.random.default_rng(0).normal(size=states.shape)
    states[:, dead] = 0
    identifier = WeakFormIdentifier(pendulum.library)
    events = tools.stream(identifier, states, pendulum.inputs, 0.02)
    assert not [text for _, text in events if "left out" in text]
    assert np.isfinite(
        identify(pendulum.library, states, dt=0.02, inputs=pendulum.inputs).std
    ).all()


def test_the_phases_of_an_exact_and_of_a_noisy_run(wave):
    def phases(states, episodes):
        identifier, seen = WeakFormIdentifier(wave.library, wave.B), []
        for k in list(range(40)) * episodes:
            if not k:
                identifier.interrupt()
            identifier.update(states[k], wave.inputs[k], states[k + 1], wave.dt)
            seen.append(identifier.state()["phase"])
        return [(phase, len(list(run))) for phase, run in groupby(seen)]

    assert phases(wave.exact, 1) == [("confirming", 1), ("resting", 39)]
    assert phases(noisy(wave), 2) == [("learning", 63), ("monitoring", 17)]


@pytest.mark.parametrize(("exact", "step"), [(True, 1), (True, 5), (False, 0), (False, 21)])
def test_a_state_of_version_1_continues(wave, tools, exact, step):
    states = wave.exact if exact else noisy(wave)
    first = tools.learnt(wave.library, wave.B, states, wave.inputs[:step], wave.dt)
    new = first.state()
    old = {"stretch": new["batch"] and {k: v for k, v in new["batch"].items() if k != "times"}}
    for name, summary in ("memory", new["past"]), ("latest", new["current"]):
        old[name] = dict(zip(["rows", "sizes", "squares"], summary.values(), strict=False))
    old["progress"] = {name: new[name] for name in ("joined", "fitted", "checked", "theta")}
    old["progress"] |= {"usual": new["baseline"], "eager": step != 5, "certain": exact}
    second = WeakFormIdentifier(wave.library, wave.B)
    second.restore(old)
    np.testing.assert_equal(second.state(), new | {"earlier": []})
    for identifier in first, second:
        tools.stream(identifier, states[step:], wave.inputs[step:], wave.dt)
    assert np.array_equal(first.posterior.covariance, second.posterior.covariance)

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

from sdre_id import (
    Library,
    LQRController,
    OnlineRLController,
    Problem,
    SDREController,
    SdreIdError,
    Sensor,
    Term,
    checks,
    compare,
    problems,
    simulate,
    sweep,
)

SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture
def make():
    """A local function that holds a lambda, as in a notebook. Plain pickle refuses both."""

    def make(seed=0, noise=0.01, growth=1.0):
        library = Library([Term("x", A=1), Term("x^3", A=lambda x: x**2)], states=1)
        sensor = Sensor(noise=noise, seed=seed)
        return Problem(library, [growth, -1], B=1, x0=2, R=1, dt=0.1, t_end=1, sensor=sensor)

    return make


def costs(comparison):
    return [trial.cost for trial in comparison.trials]


class Constant:
    def __init__(self, u):
        self.u = u

    def reset(self):
        pass

    def step(self, x, t=None):
        return self.u


def test_every_form_of_controller_gives_the_cost_of_its_own_run(make):
    problem = make()
    forms = [
        None,
        LQRController.from_problem(problem),
        SDREController,
        OnlineRLController.as_published,
    ]
    comparison = compare(problem, forms, optimum=False)
    made = [None, forms[1], SDREController.from_problem(problem), forms[3](problem)]
    assert costs(comparison) == [simulate(problem, controller).cost for controller in made]
    assert [row["controller"] for row in comparison.rows] == [
        "no control",
        "LQR",
        "SDRE",
        "as published",
    ]
    assert [row["samples"] for row in comparison.rows] == [0, 0, 0, 9]
    assert all(row["step_seconds"] > 0 and row["gap"] is None for row in comparison.rows)


def test_all_controllers_meet_the_same_noise(make):
    comparison = compare(make(), {"a": None, "b": SDREController}, optimum=False)
    a, b = comparison.result("a"), comparison.result("b")
    np.testing.assert_allclose(a.measurements - a.states[:-1], b.measurements - b.states[:-1])
    assert b.controller == "b"


def test_the_gap_is_measured_from_the_discrete_riccati_optimum(make):
    problem = make(noise=0.3).replace(coefficients=[1, 0], make_plant=problems.implicit_euler_plant)
    dt, a, P = 0.1, 1 / 0.9, 0.0  # x⁺ = a (x + dt u)
    for _ in range(problem.steps):
        S = P + dt
        P = a**2 * S - (a**2 * dt * S) ** 2 / (dt + (a * dt) ** 2 * S)
    comparison = compare(problem, [SDREController], starts=[1, -3])
    for trial, x0 in zip(comparison.trials, [1, -3], strict=True):
        assert trial.result.states[0] == x0
        assert trial.gap == pytest.approx(trial.cost / (P * x0**2) - 1, rel=1e-4)
    assert f"{np.mean([trial.gap for trial in comparison.trials]):+.2%}" in str(comparison)


def test_a_controller_with_its_own_target_gets_no_gap(make):
    controllers = {"own": partial(SDREController.from_problem, target=1), "same": SDREController}
    comparison = compare(make().replace(target=0.5), controllers)
    assert [trial.gap is None for trial in comparison.trials] == [True, False]
    assert "own is measured from its own target" in str(comparison)


def test_samples_of_earlier_training_count(make):
    trained = Constant(0)
    trained.training_samples = 50_000
    assert "50,000" in str(compare(make(), trained, optimum=False))


def test_the_table_averages_seeds_but_not_parameters(make):
    comparison = sweep(
        make, [SDREController], {"noise": np.linspace(0.1, 0.4, 4), "seed": range(3)}
    )
    lines = str(comparison).splitlines()
    assert len(comparison.trials) == 12 and len(lines) == 6
    assert lines[-1] == "Plant: accurate integration"
    some = costs(comparison.select(noise=0.3))
    assert (
        lines[3].startswith("noise = 0.3")
        and f"{np.mean(some):#.5g} ± {np.std(some, ddof=1):.2g}" in lines[3]
    )
    assert comparison.result("SDRE", noise=0.3, seed=2).cost == some[2]


def test_values_that_print_alike_are_not_averaged(make):
    profiles = [np.arange(100.0), np.where(np.arange(100) == 50, 0.0, np.arange(100))]
    comparison = sweep(lambda p: make(growth=p[50] / 50), [None], {"p": profiles})
    assert (
        len(comparison.groups()) == 2
        and costs(comparison.select(p=profiles[1])) == costs(comparison)[1:]
    )


def test_failures_lose_nothing_else(make):
    controllers = {
        "good": SDREController,
        "midway": Constant(np.nan),
        "unmade": lambda problem: 1 / 0,
        "forgotten": lambda problem: None,
    }
    comparison = sweep(make, controllers, {"noise": [0.01, -1]}, optimum=True)
    assert [cost is not None for cost in costs(comparison)] == [True] + [False] * 7
    assert comparison.result("midway", noise=0.01).failure
    for words in ["1 of 1", "ZeroDivisionError", "return the controller", "noise is -1"]:
        assert words in str(comparison)
    with pytest.raises(SdreIdError, match="never started"):
        comparison.result("unmade", noise=0.01)


def test_an_interrupt_hands_back_the_finished_runs(make):
    def interrupt(problem):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        compare(make(), [None, interrupt], optimum=False)
    assert costs(caught.value.result) == [simulate(make()).cost]


def check_executor(make, executor):
    used = OnlineRLController.from_problem(make())
    simulate(make(), used)
    controllers = {"used": used, "class": SDREController, "failing": lambda problem: 1 / 0}
    arguments = make, controllers, {"seed": range(3)}
    there, here = (
        sweep(*arguments, executor=executor, optimum=True),
        sweep(*arguments, optimum=True),
    )
    assert [cost is None for cost in costs(there)] == [False, False, True] * 3
    assert costs(there) == pytest.approx(costs(here))
    assert there.trials[0].gap == pytest.approx(here.trials[0].gap)


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=SPAWN)]
)
def test_pools_give_the_serial_results(make, pool):
    with pool(2) as executor:
        check_executor(make, executor)


def test_dask_gives_the_serial_results(make):
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 1,
        "threads_per_worker": 2,
    }
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        check_executor(make, client.get_executor())
        noisy = make(noise=0).replace(plant=lambda x, u: x + np.random.default_rng().normal())
        repeats = sweep(
            lambda seed: noisy, None, {"seed": range(4)}, executor=client.get_executor()
        )
        assert len(set(costs(repeats))) == 4


def test_the_memory_limit_reaches_spawned_workers(make, monkeypatch):
    def report(problem):
        from sdre_id import checks

        raise ValueError(checks.MEMORY_LIMIT)

    monkeypatch.setattr(checks, "MEMORY_LIMIT", 2**40)
    with ProcessPoolExecutor(1, mp_context=SPAWN) as executor:
        (trial,) = compare(make(), report, optimum=False, executor=executor).trials
    assert trial.failure == f"ValueError: {2**40}"


def test_tables_and_series_are_read_by_their_labels(make):
    problem = problems.allen_cahn(points=11).replace(dt=pd.Timedelta("10ms"), t_end=0.05)
    starts = [problem.x0, 2 * problem.x0]
    table = compare(problem, pd.Series({"free": None}), starts=pd.DataFrame(starts), optimum=False)
    assert costs(table.select("free")) == [simulate(problem.replace(x0=x)).cost for x in starts]
    with pytest.raises(SdreIdError, match="not each row"):
        sweep(make, None, pd.DataFrame({"seed": [1, 2], "noise": [0, 1]}))


def test_a_program_without_a_console_runs_and_prints_on_cp1252(make, monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    study = sweep(make, OnlineRLController, {"seed": range(2)})
    assert None not in costs(study)
    assert b"\xb1" in f"{study}{study.trials[0].result}".encode("cp1252")


def test_a_dead_worker_keeps_what_was_finished(make):
    controllers = {"first": None, "crash": lambda problem: os._exit(1)}
    with ProcessPoolExecutor(1, mp_context=SPAWN) as executor:
        first, crash = compare(make(), controllers, optimum=False, executor=executor).trials
    assert first.cost == simulate(make()).cost and "BrokenProcessPool" in crash.failure


def test_a_controller_that_cannot_be_sent_fails_alone(make):
    controllers = {"locked": Constant(threading.Lock()), "plain": None}
    with ThreadPoolExecutor(1) as executor:
        locked, plain = compare(make(), controllers, optimum=False, executor=executor).trials
    assert "pickle" in locked.failure and plain.cost > 0


@pytest.mark.parametrize("parameters", [{"seed": range(2)}, {"seed": range(2), "growth": [1, 2]}])
def test_the_figure_has_every_cost_and_keeps_text_as_text(make, parameters, tmp_path):
    name = "_mine $^$"
    comparison = sweep(make, {name: SDREController, "bad": Constant(np.nan)}, parameters)
    figure = comparison.plot(path=tmp_path / "figure.png")
    lines = figure.axes[0].lines
    dots = [x for line in lines if line.get_marker() == "o" for x in line.get_xdata()]
    assert sorted(dots) == sorted(costs(comparison.select(name)))
    assert {name, "failed"} <= {text.get_text() for text in figure.findobj(Text)}
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda make: compare(make, [None]), "call sweep"),
        (lambda make: compare(make(), []), "empty"),
        (lambda make: compare(make(), ["SDRE"]), "its class"),
        (lambda make: compare(make(), [SDREController, SDREController.from_problem]), "'SDRE'"),
        (lambda make: compare(make(), [None], starts=[[1, 2]]), "x0"),
        (lambda make: compare(make(), [None], executor=ThreadPoolExecutor), "executor"),
        (lambda make: sweep(make, [None], {"sead": [1]}), "sead"),
        (lambda make: sweep(make, [None], {"seed": []}), "empty"),
        (lambda make: sweep(make, [None], [1, 2]), "pass a dict"),
        (lambda make: sweep(make(), [None], {}), "pass a function"),
        (lambda make: sweep(lambda: 3, [None], {}), "return a Problem"),
        (lambda make: sweep(lambda cost: make(), [None], {"cost": [1]}), "rename"),
        (lambda make: sweep(make, [None], {"seed": range(10**12)}), "GiB"),
        (lambda make: sweep(make, [None], {"seed": [0, 1]}).result("no control"), "seed"),
        (lambda make: sweep(make, [None], {"seed": [0]}).select("SDRE"), "no control"),
    ],
)
def test_bad_input(make, call, message):
    with pytest.raises(SdreIdError, match=message):
        call(make)

import io
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

torch = pytest.importorskip("torch")
pytest.importorskip("gymnasium")

from sdre_id import SDREController, SdreIdError, problems, simulate  # noqa: E402
from sdre_id.hyperl import (  # noqa: E402
    AGENTS,
    History,
    Policy,
    checkpoints,
    evaluate,
    pretrained,
    table,
    train,
    training,
)
from sdre_id.hyperl.cli import main  # noqa: E402


@pytest.mark.parametrize("agent", ["td3", "hyper_mu"])
def test_td3_approaches_the_lqr_cost(scalar, agent):
    sizes = {"hidden": 48, "generated": 48, "batch": 128, "lookahead": 1, "discount": 0.9}
    rates = {"plain_rates": (1e-3, 5e-3), "hyper_rates": (1e-3, 5e-3), "tau": 0.1}
    options = {"episodes": 200, "warmup": 10, "parallel": 10, "updates": 6, "smoothing": 0}
    policy, _ = train(scalar, agent, evaluations=1, progress=False, **sizes, **rates, **options)
    for a in (-0.5, 0.3, 0.8):
        # The cost counts the state after each step, so it lacks the first state's dt x².
        best = solve_discrete_are(1 + 0.1 * a, 0.1, 0.1, 0.02).item() - 0.1
        cost = simulate(scalar.replace(coefficients={"a": a}), policy.controller(a)).cost
        assert cost == pytest.approx(best, rel=0.15)


def test_a_resumed_run_equals_an_unbroken_one(scalar, tiny, tmp_path, monkeypatch):
    unbroken = train(scalar, **tiny)
    one_round, starts = training._round, []

    def killed_once(task, learner, history):
        starts.append(len(history.training))
        added = one_round(task, learner, history)
        if len(starts) == 5:
            raise KeyboardInterrupt
        return added

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(training, "_round", killed_once)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        train(scalar, folder=tmp_path, **tiny)
    assert len(interrupt.value.result.history.training) == 9
    resumed = train(scalar, folder=tmp_path, **tiny)

    assert starts == [0, 2, 3, 5, 7, 7, 9, 10]
    for run in (
        resumed,
        (Policy.load(tmp_path / "policy.npz"), History.load(tmp_path / "history.npz")),
    ):
        assert np.array_equal(run[1].training, unbroken.history.training)
        assert np.array_equal(run[1].evaluation, unbroken.history.evaluation)
        assert all(map(torch.equal, *(p.state_dict().values() for p in (run[0], unbroken.policy))))
        assert run[0].samples == 12 * 15


def test_a_folder_keeps_its_run(scalar, tiny, tmp_path):
    train(scalar, folder=tmp_path, **tiny)
    saved = (tmp_path / "policy.npz").read_bytes()
    for task, changes, message in [
        (scalar, {"seed": 1}, "seed is 0"),
        (scalar, {"tau": 0.5}, "tau is"),
        (scalar.replace(R=1), {}, "sample of the task"),
    ]:
        with pytest.raises(SdreIdError, match=message):
            train(task, folder=tmp_path, **tiny, **changes)
    (tmp_path / "checkpoint.npz").unlink()
    with pytest.raises(SdreIdError, match="no checkpoint"):
        train(scalar, folder=tmp_path, **tiny)
    assert (tmp_path / "policy.npz").read_bytes() == saved


def test_a_file_that_cannot_be_replaced_loses_no_training(scalar, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    (tmp_path / "history.npz").mkdir()
    with pytest.warns(UserWarning, match="goes on"), pytest.raises(SdreIdError) as error:
        train(scalar, folder=tmp_path, **tiny)
    assert len(error.value.result.history.training) == 12
    (tmp_path / "history.npz").rmdir()
    train(scalar, folder=tmp_path, **tiny)
    assert len(History.load(tmp_path / "history.npz").training) == 12


def test_the_seed_decides_and_torch_is_left_as_it_was(scalar, tiny):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, second = (train(scalar, seed=seed, **tiny).history.evaluation for seed in (0, 1))
    assert first[:, 0].tolist() == [5, 5, 10, 10, 12, 12]
    assert not np.isin(first[:, 1:], second).any()
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_values_stay_finite_where_the_plant_escapes(scalar):
    """Beyond x = 3, no input within the limits holds a = 2, and the true value is −∞."""
    options = {"episodes": 200, "warmup": 10, "parallel": 10, "updates": 8, "smoothing": 0}
    options |= {"hidden": 48, "batch": 64, "lookahead": 1, "discount": 0.95, "tau": 0.05}
    escaping = scalar.replace(ranges={"a": (-1, 2)})
    run = train(escaping, "td3", plain_rates=(2e-3, 5e-3), evaluations=1, progress=False, **options)
    assert np.isfinite(run.history.mean_return())


def test_a_failed_run_hands_back_what_it_had(scalar, tiny):
    calls = iter(range(1000))
    failing = scalar.replace(
        make_plant=lambda p: lambda x, u: x if next(calls) < 50 else x * np.nan
    )
    with pytest.raises(SdreIdError, match="after 3 episodes") as error:
        train(failing, **tiny)
    assert len(error.value.result.history.training) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "ppo"}, "'hyper_mu'"),
        ({"preset": "large"}, "'compact'"),
        ({"device": "abacus"}, "device is"),
        ({"epsiodes": 3}, "'episodes'"),
        ({"episodes": 20}, "warm-up"),
        ({"batch": 100}, "multiple of groups"),
        ({"discount": 1}, "below 1"),
        ({"hyper_rates": 1e-3}, "hyper_rates"),
        ({"episodes": 10**9, "buffer": 10**12}, "replay buffer"),
        ({"hidden": 10**6, "agent": "td3"}, "networks"),
    ],
)
def test_bad_settings_are_explained(scalar, options, message):
    with pytest.raises(SdreIdError, match=message):
        train(scalar, **options)


def test_table_averages_the_phases_over_seeds():
    rows = np.column_stack([np.arange(1, 11), np.arange(10, 0, -1), np.ones(10)])
    runs = [
        History("task", "td3", seed, rows, rows + np.array([0, 0, 2 * seed])) for seed in (0, 1)
    ]
    assert table(runs).endswith("| TD3 with µ | 2 | -7.5 ± 1.41 | -5 ± 1.41 | -3 ± 1.41 |")
    with pytest.raises(SdreIdError, match="one task"):
        table([*runs, History("other", "td3", 0, rows, rows)])


def test_shipped_kuramoto_sivashinsky_policy():
    policy = pretrained("kuramoto_sivashinsky")
    returns = evaluate(policy, "kuramoto_sivashinsky", np.linspace(-0.24, 0.24, 40)).returns
    assert returns.mean() > -60
    problem = problems.kuramoto_sivashinsky(mu=0.13)
    assert simulate(problem, policy.controller(0.13)).cost / problem.dt < 80
    with pytest.raises(SdreIdError, match="trained on"):
        evaluate(policy, "allen_cahn", 11)


def test_shipped_allen_cahn_policy():
    problem, policy = problems.allen_cahn(), pretrained("allen_cahn")
    controller = policy.controller(problem.coefficients)
    sdre = simulate(problem, SDREController.from_problem(problem))
    assert simulate(problem, controller).cost == pytest.approx(sdre.cost, rel=0.03)
    assert controller.step([0, *problem.x0, 0]) == controller.step(problem.x0)
    for call, message in [
        (lambda: controller.step(np.ones(5)), "99 values"),
        (lambda: controller.step(np.full(99, 1e300)), "overflows"),
        (lambda: policy.controller({"y_xx": 1}), "'y'"),
        (lambda: simulate(problem.replace(dt=0.05), controller), "dt"),
        (lambda: pretrained("burgers"), "'allen_cahn'"),
    ]:
        with pytest.raises(SdreIdError, match=message):
            call()


@pytest.mark.parametrize("agent", AGENTS)
def test_a_policy_and_its_table_print_on_a_cp1252_stream(scalar, tiny, agent):
    run, stream = train(scalar, agent, **tiny), io.TextIOWrapper(io.BytesIO(), "cp1252")
    print(run.policy, table([run.history]), file=stream, flush=True)
    assert stream.buffer.getvalue().decode("cp1252").count(AGENTS[agent]) == 2


def test_commands_train_and_report(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sdre_id.hyperl.reports.TEST_EPISODES", 2)
    monkeypatch.chdir(tmp_path)
    small = "--episodes 2 --warmup 1 --updates 2 --evaluations 1 --trunk 8,8 --anneal false"
    main(f"train allen_cahn --seeds 0 1 {small}".split())
    main(["report", "runs/allen_cahn"])
    runs = [History.load(f"runs/allen_cahn/hyper_mu-{seed}/history.npz") for seed in (0, 1)]
    assert table(runs) in capsys.readouterr().out
    settings = Policy.load("runs/allen_cahn/hyper_mu-1/policy.npz").settings
    assert (settings.trunk, settings.anneal) == ((8, 8), False)
    assert {path.stem for path in tmp_path.rglob("*.png")} == {"curves", "intervals", "solutions"}
    with pytest.raises(SystemExit):
        main(["report", "elsewhere"])
    assert "holds no runs" in capsys.readouterr().err


def test_without_the_extras_the_import_says_what_to_install():
    script = """
import sys
sys.modules["torch"] = None
import sdre_id.envs
try:
    import sdre_id.hyperl
except sdre_id.SdreIdError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'sdre_id[torch]'" in done.stdout

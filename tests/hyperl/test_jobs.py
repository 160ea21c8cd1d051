"""The command line with several runs at a time."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("gymnasium")

from sdre_id.hyperl import History, train
from sdre_id.hyperl.cli import main

# Spawned workers run this file's top level too, so they spend much of their time saving.
SCRIPT = """
from sdre_id.hyperl import checkpoints, cli
checkpoints.SECONDS_BETWEEN_SAVES = 0
if __name__ == "__main__":
    cli.main()
"""
SMALL = {"warmup": 1, "parallel": 1, "updates": 2, "evaluations": 1}


def command(folder, seeds, episodes):
    options = [f"--{name}={value}" for name, value in (SMALL | {"episodes": episodes}).items()]
    return ["train", "allen_cahn", f"--folder={folder}", "--jobs=2", *options, "--seeds", *seeds]


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize("send", ["killpg", "kill"], ids=["from a terminal", "to the parent"])
def test_ctrl_c_stops_every_run_and_leaves_whole_checkpoints(tmp_path, send, monkeypatch):
    (tmp_path / "main.py").write_text(SCRIPT)
    folder = tmp_path / "runs"
    process = subprocess.Popen(
        [sys.executable, tmp_path / "main.py", *command(folder, "01234", 100_000)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    )
    try:
        deadline = time.monotonic() + 120
        while len(list(folder.glob("*/history.npz"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        getattr(os, send)(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]  # ends when no worker holds the pipe
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130
    assert errors.startswith("Interrupted")
    assert sorted(path.name for path in folder.iterdir()) == ["hyper_mu-0", "hyper_mu-1"]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sdre_id.hyperl.training._round", interrupt)
    for seed in (0, 1):
        run = folder / f"hyper_mu-{seed}"
        assert sorted(os.listdir(run)) == ["checkpoint.npz", "history.npz", "policy.npz"]
        with pytest.raises(KeyboardInterrupt) as resumed:
            train("allen_cahn", seed=seed, folder=run, episodes=100_000, progress=False, **SMALL)
        saved = History.load(run / "history.npz").training
        assert np.array_equal(resumed.value.result.history.training[: len(saved)], saved)


def test_jobs_give_the_same_runs_and_one_failure_spares_the_others(tmp_path, capsys):
    (tmp_path / "hyper_mu-0").mkdir()
    (tmp_path / "hyper_mu-0" / "policy.npz").touch()
    with pytest.raises(SystemExit):
        main(command(tmp_path, "012345", 2))
    assert "no checkpoint" in capsys.readouterr().err
    alone = train("allen_cahn", seed=5, episodes=2, progress=False, **SMALL).history
    assert np.array_equal(
        History.load(tmp_path / "hyper_mu-5/history.npz").training, alone.training
    )

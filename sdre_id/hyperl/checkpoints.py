"""The folder of one run: `checkpoint.npz` to resume from, `policy.npz` and `history.npz`."""

import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .. import storage
from ..envs import Task
from ..errors import InputError, StorageError
from .history import History
from .td3 import TD3

VERSION = 1
SECONDS_BETWEEN_SAVES = 60


class RunFolder:
    """Saves and resumes one run, and refuses to mix it with another."""

    def __init__(self, path: storage.PathLike, task: Task, learner: TD3, history: History) -> None:
        self.path, self.learner, self.history = Path(path).expanduser(), learner, history
        self.checkpoint, self.saved = self.path / "checkpoint.npz", time.monotonic()
        names = {"task": task.name, "agent": history.agent, "seed": history.seed}
        self.identity = names | asdict(learner.settings) | {"sample of the task": _sample(task)}
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"Can't make {path}: {error.strerror}. Pass another.") from error

    def resume(self) -> None:
        """Put the learner and the history where the checkpoint left them, if there is one."""
        if not self.checkpoint.exists():
            if (self.path / "policy.npz").exists():
                raise StorageError(
                    f"{self.path} has a policy but no checkpoint; pass a new folder."
                )
            return
        content = storage.load(self.checkpoint, "checkpoint", VERSION)
        for name, value in self.identity.items():
            if not _same(stored := content["identity"].get(name), value):
                raise InputError(
                    f"{self.path} holds a run whose {name} is {stored}, not {value}; repeat that "
                    "run's call to resume it, or pass a new folder."
                )
        self.learner.restore(content["learner"])
        self.history.training, self.history.evaluation = content["training"], content["evaluation"]

    def save_if_due(self) -> None:
        """Save, at most once a minute. A file that is locked or a full disk ends no run."""
        if time.monotonic() - self.saved < SECONDS_BETWEEN_SAVES:
            return
        try:
            self.save()
        except StorageError as error:
            warnings.warn(f"Training goes on, and will try to save again. {error}", stacklevel=3)
        self.saved = time.monotonic()

    def save(self) -> None:
        """Write the three files. The checkpoint alone is enough to resume, and goes first."""
        content = {
            "identity": self.identity,
            "learner": self.learner.snapshot(),
            "training": self.history.training,
            "evaluation": self.history.evaluation,
        }
        storage.save(self.checkpoint, "checkpoint", VERSION, content)
        self.learner.policy.save(self.path / "policy.npz")
        self.history.save(self.path / "history.npz")


def _sample(task: Task) -> list[float]:
    """Return numbers from one fixed step, which tell two tasks of the same name apart."""
    rng = np.random.default_rng(0)
    mu, u = task.draw(rng, 1), np.atleast_2d(rng.uniform(*task.limits))
    x = task.start(rng, mu)
    x_next = task.plant(mu)(x, u)
    costs = np.ravel(task.costs(0, x, u, x_next))
    return np.array([task.steps, mu.sum(), np.abs(x_next - x).sum(), *costs]).tolist()


def _same(stored: Any, value: Any) -> bool:
    if isinstance(value, list):  # computed, and so subject to another machine's rounding
        return np.allclose(stored, value, rtol=1e-6, atol=0)
    return np.array_equal(stored, value)

"""What each episode of a run cost, and the paper's tables of it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

import numpy as np

from .. import storage
from ..checks import Array
from ..envs.task import Episodes
from ..errors import InputError
from .settings import AGENTS

VERSION = 1
PHASES = {"all episodes": 0.0, "second half": 0.5, "last tenth": 0.9}
"""The parts of a run that tables average over, and the share of the run that comes before each."""


@dataclass
class History:
    """The record of one run.

    `training` and `evaluation` have a row for each episode. Its columns are the number of training
    episodes so far, the state cost, the action cost, and then μ. The return is minus both costs.
    """

    task: str
    agent: str
    seed: int
    training: Array = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    evaluation: Array = field(default_factory=lambda: np.empty((0, 0)), repr=False)

    def record(self, kind: str, numbers: Array | int, episodes: Episodes) -> None:
        """Add rows to "training" or "evaluation"."""
        costs = episodes.state_costs.sum(0), episodes.action_costs.sum(0)
        rows = np.column_stack([np.broadcast_to(numbers, len(episodes.mu)), *costs, episodes.mu])
        setattr(self, kind, np.vstack([getattr(self, kind).reshape(-1, rows.shape[1]), rows]))

    def mean_return(self, kind: str = "evaluation", *, after: float = 0.0) -> float:
        """Return the mean return of the episodes that follow the share `after` of the run."""
        rows = getattr(self, kind)
        return -float(rows[rows[:, 0] > after * rows[-1, 0], 1:3].sum(1).mean())

    def save(self, path: storage.PathLike) -> None:
        """Write the record to `path`."""
        storage.save(path, "history", VERSION, asdict(self))

    @classmethod
    def load(cls, path: storage.PathLike) -> "History":
        """Return the record that `save` wrote."""
        return cls(**storage.load(path, "history", VERSION))


def by_agent(histories: Iterable[History]) -> dict[str, list[History]]:
    """Return the runs of each agent. They must be of one task, and of one length for an agent."""
    histories = list(histories)
    runs = {agent: [h for h in histories if h.agent == agent] for agent in AGENTS}
    runs = {agent: group for agent, group in runs.items() if group}
    lengths = [{(len(h.training), len(h.evaluation)) for h in group} for group in runs.values()]
    if len({h.task for h in histories}) != 1 or max(map(len, lengths)) > 1:
        found = sorted({f"{h.task}, {h.agent}, {len(h.training)} episodes" for h in histories})
        raise InputError(f"The runs are {found}; pass finished runs of one task.")
    return runs


def table(histories: Iterable[History], kind: str = "evaluation") -> str:
    """Return a Markdown table of the mean return, ± its standard deviation over the seeds."""
    lines = [f"| {kind} | seeds | {' | '.join(PHASES)} |", "|---" * (2 + len(PHASES)) + "|"]
    for agent, runs in by_agent(histories).items():
        cells = []
        for after in PHASES.values():
            means = np.array([run.mean_return(kind, after=after) for run in runs])
            spread = f" ± {means.std(ddof=1):.3g}" if len(runs) > 1 else ""
            cells.append(f"{means.mean():.4g}{spread}")
        lines.append(f"| {AGENTS[agent]} | {len(runs)} | {' | '.join(cells)} |")
    return "\n".join(lines)

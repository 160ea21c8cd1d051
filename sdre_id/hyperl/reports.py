"""The paper's tables and figures, from a folder of runs."""

from pathlib import Path

import numpy as np

from .. import storage
from ..envs import Task, make_task
from ..errors import InputError
from ..problems import Problem
from .history import History, by_agent, table
from .policy import Policy
from .settings import AGENTS
from .training import TEST, evaluate

TEST_EPISODES = 100


def report(folder: storage.PathLike, task: str | Problem | Task | None = None) -> str:
    """Return Markdown tables of the runs in the subfolders of `folder`, and draw their figures.

    `curves.png`, `intervals.png` and `solutions.png` go into `folder`. `task` is needed only if
    the runs are not of a built-in task.
    """
    from . import figures  # loads Matplotlib, which training doesn't need

    folder = Path(folder).expanduser()
    paths = sorted(folder.glob("*/history.npz")) or list(folder.glob("history.npz"))
    if not paths:
        raise InputError(f"{folder} holds no runs; pass the folder that training wrote.")
    histories = [History.load(path) for path in paths]
    policies: dict[str, list[Policy]] = {agent: [] for agent in by_agent(histories)}
    for history, path in zip(histories, paths, strict=True):
        policy = Policy.load(path.with_name("policy.npz"))
        if len(history.training) < policy.settings.episodes:
            raise InputError(
                f"{path.parent} stopped after {len(history.training)} episodes; resume it by "
                "repeating its command, or move it out of the folder."
            )
        policies[history.agent].append(policy)
    task = make_task(histories[0].task if task is None else task)

    tables = [table(histories, "training"), table(histories), _last_policies(task, policies)]
    figures.curves(histories, folder / "curves.png")
    figures.intervals(histories, folder / "intervals.png")
    figures.solutions(task, [group[0] for group in policies.values()], folder / "solutions.png")
    return "\n\n".join(tables)


def _last_policies(task: Task, policies: dict[str, list[Policy]]) -> str:
    """Return a table of the policies and the baseline on the same new episodes."""
    seed = [0, TEST, 0]
    mu = task.draw(np.random.default_rng([*seed, 1]), TEST_EPISODES, evaluation=True)
    rows = {task.baseline_name: [task.run(task.baseline, mu, seed=seed).returns]}
    for agent, group in policies.items():
        rows[AGENTS[agent]] = [evaluate(policy, task, mu, seed=seed).returns for policy in group]
    lines = [
        f"| {TEST_EPISODES} new episodes | mean | each seed | worst episode |",
        "|---" * 4 + "|",
    ]
    for name, returns in rows.items():
        each = ", ".join(f"{run.mean():.4g}" for run in returns) if len(returns) > 1 else ""
        lines.append(f"| {name} | {np.mean(returns):.4g} | {each} | {np.min(returns):.4g} |")
    return "\n".join(lines)

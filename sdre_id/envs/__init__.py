"""Gymnasium environments. Importing this registers them, as "sdre_id/AllenCahn-v0" and so on."""

from ..errors import MissingExtraError

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise MissingExtraError(
        "sdre_id.envs needs Gymnasium. Install it with: pip install gymnasium"
    ) from error

from .adapters import BatchedEnv, Env
from .catalogue import TASKS, make_task
from .kuramoto_sivashinsky import KuramotoSivashinsky
from .navier_stokes import NavierStokes
from .problem_task import ProblemTask
from .task import Episodes, Task

for _name, _entry in TASKS.items():
    gymnasium.register(
        f"sdre_id/{_entry.title}-v0",
        entry_point=f"{__name__}:Env",
        vector_entry_point=f"{__name__}:BatchedEnv",
        max_episode_steps=_entry.steps,
        kwargs={"task": _name},
    )

__all__ = [
    "BatchedEnv",
    "Env",
    "Episodes",
    "KuramotoSivashinsky",
    "NavierStokes",
    "ProblemTask",
    "Task",
    "make_task",
]

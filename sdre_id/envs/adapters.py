"""A task as a Gymnasium environment: one episode at a time, or many in one array."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..problems import Problem
from .catalogue import make_task
from .task import Task

BYTES_PER_VALUE = 200  # of a state, with the temporary arrays of a step


class _Batch:
    """Episodes that start and end together. Both environments are views of this."""

    def __init__(self, task: Task, count: int, mu: Any, steps: int) -> None:
        self.task, self.count, self.steps = task, count, steps
        self.fixed = None if mu is None else self._for_each("mu", task.read_mu(mu))
        self.running = self.truncated = False
        self.observations = Box(-np.inf, np.inf, task.shape, np.float64)
        low, high = task.limits.astype(np.float32)
        self.actions = Box(low, high)

    def reset(self, rng: np.random.Generator, options: dict[str, Any] | None) -> Array:
        given = {
            checks.choice("an option", k, ["mu", "start"]): v for k, v in (options or {}).items()
        }
        if given.get("mu") is not None:
            mu = self._for_each("mu", self.task.read_mu(given["mu"]))
        else:
            mu = self.task.draw(rng, self.count) if self.fixed is None else self.fixed
        plant = self.task.plant(mu)
        if given.get("start") is not None:
            x = self._for_each("start", self.task.read_start(given["start"]))
        else:
            x = self.task.start(rng, mu)
        self.mu, self.plant, self.x, self.k = mu, plant, x, 0
        self.running, self.truncated = True, False
        return x.copy()

    def step(self, u: Array) -> tuple[Array, Array, dict[str, Array]]:
        if not self.running:
            raise InputError("No episode is running; call reset().")
        u = np.clip(u, *self.task.limits)
        x_next = self.plant(self.x, u)
        state, action = self.task.costs(self.k, self.x, u, x_next)
        self.x, self.k = x_next, self.k + 1
        self.running, self.truncated = self.k < self.steps, self.k == self.steps
        info = {"mu": self.mu.copy(), "state_cost": state, "action_cost": action}
        return x_next.copy(), -(state + action), info

    def _for_each(self, name: str, rows: Array) -> Array:
        if len(rows) not in (1, self.count):
            raise InputError(
                f"{name} is given for {len(rows)} episodes; pass one, or one for each of the "
                f"{self.count} environments."
            )
        return np.repeat(rows, self.count // len(rows), axis=0)


class Env(gymnasium.Env):
    """One episode at a time of a task, given by name, as a `Problem` or as a `Task`.

    The observation is the state. An action has shape (m,), is in the plant's units, and is clipped
    to the limits. `info` has "mu", shape (p,), and after a step "state_cost" and "action_cost".
    `reset(options={"mu": ..., "start": ...})` fixes either for one episode, and `mu=` fixes μ for
    all. Otherwise μ is drawn as for training. Other keywords go to the task.
    """

    def __init__(
        self,
        task: str | Problem | Task,
        *,
        mu: Any = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        self.task = make_task(task, **options)
        self._batch = _Batch(self.task, 1, mu, self.task.steps)
        self.observation_space, self.action_space = self._batch.observations, self._batch.actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode. Return its first state and `info`."""
        super().reset(seed=seed)
        return self._batch.reset(self.np_random, options)[0], {"mu": self._batch.mu[0].copy()}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Return the next state, the reward, False, whether time is up, and `info`."""
        u = checks.vector("action", action, self.task.limits.shape[1])
        x, reward, info = self._batch.step(u[None])
        info = {name: values[0] for name, values in info.items()}
        return x[0], float(reward[0]), False, self._batch.truncated, info


class BatchedEnv(VectorEnv):
    """`num_envs` copies of `Env` in one array, whose first axis is the environment.

    "mu" and "start" are one value for all, or one for each. The step after the last starts new
    episodes, as is Gymnasium's default. `max_episode_steps` ends episodes early.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        task: str | Problem | Task,
        num_envs: int = 1,
        *,
        mu: Any = None,
        max_episode_steps: int | None = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        self.task, self.num_envs = make_task(task, **options), checks.count("num_envs", num_envs)
        size = BYTES_PER_VALUE * self.num_envs * math.prod(self.task.shape)
        checks.memory(f"Stepping {num_envs} environments", size, "Pass a smaller num_envs")
        steps = self.task.steps
        if max_episode_steps not in (None, -1):  # Gymnasium's two ways to set no limit
            steps = min(steps, checks.count("max_episode_steps", max_episode_steps))
        self._batch = _Batch(self.task, self.num_envs, mu, steps)
        self.single_observation_space = self._batch.observations
        self.single_action_space = self._batch.actions
        self.observation_space = batch_space(self._batch.observations, self.num_envs)
        self.action_space = batch_space(self._batch.actions, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start all episodes. Return their first states and `info`."""
        super().reset(seed=seed)
        x = self._batch.reset(self.np_random, options)
        return x, self._marked({"mu": self._batch.mu.copy()})

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Take actions of shape (num_envs, m). Return what `Env.step` does, as arrays."""
        if self._batch.truncated:
            (x, info), rewards = self.reset(), np.zeros(self.num_envs)
        else:
            u = checks.array("actions", actions, (self.num_envs, self.task.limits.shape[1]))
            x, rewards, info = self._batch.step(u)
            info = self._marked(info)
        over = np.full(self.num_envs, self._batch.truncated)
        return x, rewards, np.zeros_like(over), over, info

    def _marked(self, info: dict[str, Array]) -> dict[str, Array]:
        """Add Gymnasium's masks, which say that every environment has every entry."""
        return info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}

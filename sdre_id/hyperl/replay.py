"""The replay buffer, which keeps whole episodes so that each state is stored once."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import checks
from ..checks import Array
from ..envs.task import Episodes, Task
from .settings import Settings


class Batch(NamedTuple):
    """Transitions over `lookahead` steps. μ has a row for each group, the rest for each one."""

    x: Tensor
    mu: Tensor
    action: Tensor
    reward: Tensor
    """The discounted sum of the rewards from x to `x_next`."""
    x_next: Tensor
    discount: Tensor
    """γ to the power of the steps from x to `x_next`."""


class Replay:
    """A ring of episodes on the training device."""

    def __init__(self, task: Task, settings: Settings, device: torch.device) -> None:
        self.settings, self.steps = settings, task.steps
        self.capacity = min(settings.episodes, max(settings.buffer // task.steps, 1))
        shapes = {
            "x": (task.steps + 1, *task.shape),
            "mu": (len(task.ranges),),
            "action": (task.steps, task.limits.shape[1]),
            "reward": (task.steps,),
        }
        size = 4 * self.capacity * sum(map(math.prod, shapes.values()))
        checks.memory("The replay buffer", size, "Pass a smaller buffer")
        self.data = {k: torch.zeros(self.capacity, *v, device=device) for k, v in shapes.items()}
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, episodes: Episodes, actions: Array) -> None:
        """Store episodes over the oldest ones. `actions` is their input, scaled to [−1, 1]."""
        rewards = -(episodes.state_costs + episodes.action_costs)
        sums = rewards.copy()
        for k in range(1, min(self.settings.lookahead, self.steps)):
            sums[:-k] += self.settings.discount**k * rewards[k:]
        new = {"x": episodes.states, "action": actions, "reward": sums}
        for i, mu in enumerate(episodes.mu):
            slot = self.added % self.capacity
            self.data["mu"][slot] = torch.from_numpy(mu)
            for name, values in new.items():
                self.data[name][slot] = torch.from_numpy(values[:, i])
            self.added += 1

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return the episodes and the steps of `count` batches, each (count, groups, samples).

        Every transition is equally likely. A group takes its μ from a random episode, and its
        samples from all the episodes with that μ.
        """
        groups = self.settings.groups
        shape = (count, groups, self.settings.batch // groups)
        mu = self.data["mu"][: len(self)].cpu().numpy()
        _, kind, sizes = np.unique(mu, axis=0, return_inverse=True, return_counts=True)
        chosen = rng.choice(kind, (count, groups, 1))
        place = (np.cumsum(sizes) - sizes)[chosen] + rng.integers(sizes[chosen], size=shape)
        return np.argsort(kind, kind="stable")[place], rng.integers(self.steps, size=shape)

    def batch(self, episode: Tensor, step: Tensor) -> Batch:
        """Return the transitions that start at these steps of these episodes."""
        mu = self.data["mu"][episode[:, 0]]
        episode, step = episode.flatten(), step.flatten()
        # A time limit is no terminal state: the last state is valued like any other.
        later = (step + self.settings.lookahead).clamp(max=self.steps)
        return Batch(
            x=self.data["x"][episode, step],
            mu=mu,
            action=self.data["action"][episode, step],
            reward=self.data["reward"][episode, step][..., None],
            x_next=self.data["x"][episode, later],
            discount=self.settings.discount ** (later - step)[..., None],
        )

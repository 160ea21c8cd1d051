"""TD3 (Fujimoto, van Hoof and Meger, 2018). A hypernetwork changes nothing in it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import checks
from ..checks import Array
from ..envs.task import Episodes, Task
from .dense import numpy_products
from .networks import Network
from .policy import Policy
from .replay import Batch, Replay
from .settings import Settings

SMOOTHING_CLIP = 2.5
"""Standard deviations at which the noise on target actions is clipped: TD3's 0.5 over 0.2."""


class TD3(nn.Module):
    """An actor, two critics, their target copies and the replay buffer."""

    reward_scale: Tensor
    value_bound: Tensor

    def __init__(
        self, task: Task, agent: str, settings: Settings, *, seed: int, device: torch.device
    ) -> None:
        super().__init__()
        self.settings, self.device = settings, device
        self.replay = Replay(task, settings, device)
        with torch.device("meta"):  # counts the weights without allocating them
            shapes = nn.ModuleList(_networks(task, agent, settings))
        count = sum(weights.numel() for weights in shapes.parameters())
        # Each weight has a target copy, a gradient and Adam's two moments.
        checks.memory("Training these networks", 5 * 4 * count, "Pass smaller widths")
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
            torch.default_generator.manual_seed(seed)
            self.policy, self.critics = _networks(task, agent, settings)
        self.target_policy, self.target_critics = deepcopy(self.policy), deepcopy(self.critics)
        self.register_buffer("reward_scale", torch.ones(()))
        self.register_buffer("value_bound", torch.zeros(()))
        self.to(device)

        self._online = _averaged(self.policy, self.critics)
        self._targets = _averaged(self.target_policy, self.target_critics)
        self.actor_weights = list(self.policy.actor.parameters())
        critic_weights = [*self.critics.parameters(), *self.policy.encoder.parameters()]
        self.rates = settings.hyper_rates if agent.startswith("hyper") else settings.plain_rates
        cuda = device.type == "cuda"
        self.actor_adam, self.critic_adam = self.optimisers = [
            torch.optim.Adam(weights, torch.zeros((), device=device), fused=True, capturable=cuda)
            for weights in (self.actor_weights, critic_weights)
        ]
        self._cycle = _as_cuda_graph(self.cycle, device) if cuda else self.cycle

    def update_critics(self, batch: Batch, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Fit both Q(x, a) to r + γ min Q̄(x′, π̄(x′) + noise). Return the encoded x and μ."""
        with torch.no_grad():
            code, mu = self.target_policy.encode(batch.x_next, batch.mu)
            action = (self.target_policy(code, mu) + noise).clamp(-1, 1)
            pair = torch.cat([code, action], -1)
            value = torch.minimum(*(critic(pair, mu) for critic in self.target_critics))
            if self.settings.rescale:
                value = value.sign() * value.abs().expm1()
                value = value.clamp(-self.value_bound, self.value_bound)
            target = batch.reward / self.reward_scale + batch.discount * value
            if self.settings.rescale:
                target = target.sign() * target.abs().log1p()

        self.policy.encoder.train()  # only here does batch normalisation use the batch
        code, mu = self.policy.encode(batch.x, batch.mu)
        self.policy.encoder.eval()
        pair = torch.cat([code, batch.action], -1)
        first, second = (nn.functional.mse_loss(Q(pair, mu), target) for Q in self.critics)
        self.critic_adam.zero_grad()
        (first + second).backward()
        self.critic_adam.step()
        return code.detach(), mu

    def update_actor(self, code: Tensor, mu: Tensor) -> None:
        """Raise Q₁(x, π(x)), and move the targets a little towards the networks."""
        critic = self.critics[0].requires_grad_(False)  # spares the gradient of its weights
        value = critic(torch.cat([code, self.policy(code, mu)], -1), mu)
        self.actor_adam.zero_grad()
        (-value.mean()).backward()
        self.actor_adam.step()
        critic.requires_grad_(True)
        torch._foreach_lerp_(self._targets, self._online, self.settings.tau)

    def cycle(self, episodes: Tensor, steps: Tensor, noises: Tensor) -> None:
        """Update the critics on `delay` batches, and the actor on the last of them."""
        for episode, step, noise in zip(episodes, steps, noises, strict=True):
            code, mu = self.update_critics(self.replay.batch(episode, step), noise)
        self.update_actor(code, mu)

    def learn(self, rng: np.random.Generator, updates: int, *, decay: float = 1.0) -> None:
        """Take `updates` updates, rounded up to whole cycles, at `decay` times the first rates."""
        for optimiser, rate in zip(self.optimisers, self.rates, strict=True):
            optimiser.param_groups[0]["lr"].fill_(decay * rate)
        delay = self.settings.delay
        episodes, steps = self.replay.draw(rng, -(-updates // delay) * delay)
        shape = (len(steps), self.settings.batch, self.policy.limits.shape[1])
        noises = rng.standard_normal(shape, np.float32)
        noises = self.settings.smoothing * noises.clip(-SMOOTHING_CLIP, SMOOTHING_CLIP)
        drawn = (
            torch.from_numpy(v).to(self.device).split(delay) for v in (episodes, steps, noises)
        )
        with numpy_products():
            for arguments in zip(*drawn, strict=True):
                self._cycle(*arguments)

    def remember(self, episodes: Episodes) -> None:
        """Store episodes for replay. The first ones set the scales of states, μ and rewards."""
        costs = np.abs(episodes.state_costs + episodes.action_costs)
        if self.settings.rescale and not self.replay.added:
            low, high = np.transpose(list(self.policy.ranges.values()))
            self.reward_scale.fill_(costs.mean() or 1)
            for policy in (self.policy, self.target_policy):
                policy.state_scale.fill_(np.sqrt(np.mean(episodes.states**2)) or 1)
                policy.mu_centre.copy_(torch.tensor((high + low) / 2))
                policy.mu_scale.copy_(torch.tensor(np.where(high > low, (high - low) / 2, 1)))
        # |Q| ≤ max |r| / (1 − γ). Without this bound, undoing the logarithm can run away.
        bound = float(costs.max()) / (1 - self.settings.discount)
        self.value_bound.clamp_(min=bound / self.reward_scale.item())
        low, high = self.policy.limits
        self.replay.add(episodes, (2 * episodes.inputs - high - low) / (high - low))
        self.policy.samples += costs.size

    def snapshot(self) -> dict[str, Any]:
        """Return all that training has changed, as arrays."""
        return {
            "weights": _arrays(self.state_dict()),
            "adam": [list(map(_arrays, o.state_dict()["state"].values())) for o in self.optimisers],
            "replay": _arrays({k: v[: len(self.replay)] for k, v in self.replay.data.items()}),
            "added": self.replay.added,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Take up the state of a `snapshot`."""
        self.load_state_dict(_tensors(snapshot["weights"]))
        for optimiser, moments in zip(self.optimisers, snapshot["adam"], strict=True):
            state = dict(enumerate(map(_tensors, moments)))
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        self.replay.added = snapshot["added"]
        self.policy.samples = self.replay.added * self.replay.steps
        for name, values in _tensors(snapshot["replay"]).items():
            self.replay.data[name][: len(values)] = values


def _networks(task: Task, agent: str, settings: Settings) -> tuple[Policy, nn.ModuleList]:
    policy = Policy(
        agent, settings, shape=task.shape, limits=task.limits, ranges=task.ranges, dt=task.dt
    )
    n, p, m = policy.code, len(task.ranges), task.limits.shape[1]
    return policy, nn.ModuleList(Network(agent, n, p, n + m, 1, settings) for _ in range(2))


def _averaged(*modules: nn.Module) -> list[Tensor]:
    """Return what a target copy follows: weights, and batch normalisation's statistics."""
    return [v for module in modules for v in module.state_dict().values() if v.is_floating_point()]


def _arrays(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: value.cpu().numpy() for name, value in tensors.items()}


def _tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(value) for name, value in arrays.items()}


def _as_cuda_graph(function: Callable[..., None], device: torch.device) -> Callable[..., None]:
    """Return `function` as a CUDA graph, which launches its many small kernels in one go."""
    graph, inputs = torch.cuda.CUDAGraph(), list[Tensor]()

    def call(*arguments: Tensor) -> None:
        with torch.cuda.device(device):
            if inputs:
                torch._foreach_copy_(inputs, arguments)
                graph.replay()
                return
            function(*arguments)  # the first call is ordinary, and lets Adam allocate its moments
            inputs.extend(argument.clone() for argument in arguments)
            # torch's own capture stream stays on the device of the process's first capture.
            with torch.cuda.graph(graph, stream=torch.cuda.Stream(device)):
                function(*inputs)  # records the kernels, and doesn't run them

    return call

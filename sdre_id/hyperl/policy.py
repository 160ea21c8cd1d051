"""A policy u = π(x, μ), its file, and the controller that it makes for one μ."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import checks, storage
from ..checks import Array
from ..envs.task import parameter_vector
from ..errors import InputError, StorageError
from .networks import CODE, SMALLEST_FIELD, Encoder, Network
from .settings import AGENTS, Settings

VERSION = 1
SHIPPED = Path(__file__).with_name("policies")
ZERO_END = 1e-9
"""The share of a state's largest value below which its two ends count as Dirichlet zeros."""


class Policy(nn.Module):
    """The actor, with the encoder and the scales that turn a state and μ into its input.

    States have the given `shape`: (n,), or (height, width, channels), which gets an encoder.
    `limits` has shape (2, m), and `ranges` maps each parameter's name to its (low, high).
    `origin` is the call that trained the policy, and `samples` the plant steps that it learnt from.
    """

    state_scale: Tensor
    mu_centre: Tensor
    mu_scale: Tensor

    def __init__(
        self,
        agent: str,
        settings: Settings,
        *,
        shape: Sequence[int],
        limits: Any,
        ranges: dict[str, tuple[float, float]],
        dt: float,
        origin: str = "",
        samples: int = 0,
    ) -> None:
        super().__init__()
        self.agent, self.settings = checks.choice("agent", agent, AGENTS), settings
        self.shape, self.ranges, self.origin = tuple(shape), dict(ranges), origin
        self.dt, self.samples = dt, samples
        if len(shape) != 1 and (len(shape) != 3 or min(shape[:2]) < SMALLEST_FIELD):
            raise InputError(
                f"States have shape {self.shape}; pass vectors, or fields of shape (height, width, "
                f"channels) with at least {SMALLEST_FIELD} nodes along each side."
            )
        self.limits = checks.array("limits", limits, (2, None))
        self.encoder = Encoder(*shape) if len(shape) == 3 else nn.Identity()
        self.code = CODE if len(shape) == 3 else shape[0]
        inputs = self.limits.shape[1]
        self.actor = Network(self.agent, self.code, len(ranges), self.code, inputs, settings)
        self.register_buffer("state_scale", torch.ones(()))
        self.register_buffer("mu_centre", torch.zeros(len(ranges)))
        self.register_buffer("mu_scale", torch.ones(len(ranges)))
        self.eval()

    def encode(self, x: Tensor, mu: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state and μ as the actor and the critics take them."""
        return self.encoder(x / self.state_scale), (mu - self.mu_centre) / self.mu_scale

    def forward(self, code: Tensor, mu: Tensor) -> Tensor:
        """Return the action in [−1, 1], from what `encode` gives."""
        return self.actor(code, mu).tanh()

    @torch.inference_mode()
    def actions(self, x: Array, mu: Array) -> Array:
        """Map states (count, *shape) and μ (count, p) to actions in [−1, 1], shape (count, m)."""
        device = self.state_scale.device
        pair = (torch.as_tensor(v, dtype=torch.float32, device=device) for v in (x, mu))
        return self(*self.encode(*pair)).cpu().numpy()

    def inputs(self, actions: Array) -> Array:
        """Map actions in [−1, 1] to inputs in the plant's units."""
        low, high = self.limits
        return np.clip((high + low) / 2 + (high - low) / 2 * actions, low, high)

    def controller(self, mu: Any) -> "PolicyController":
        """Return the feedback law for `mu`: a number, p numbers, or a problem's coefficients."""
        return PolicyController(self, mu)

    def feedback(self) -> nn.Module:
        """Return a copy as a module from x (count, *shape) and μ (count, p) to u (count, m).

        All three are float32 tensors in the plant's units, so this is the module to trace, export
        or differentiate.
        """
        return _Feedback(deepcopy(self)).eval()

    def save(self, path: storage.PathLike) -> None:
        """Write the policy to `path`, as arrays and JSON."""
        content = {
            "agent": self.agent,
            "settings": asdict(self.settings),
            "shape": self.shape,
            "limits": self.limits,
            "ranges": self.ranges,
            "dt": self.dt,
            "origin": self.origin,
            "samples": self.samples,
            "weights": {name: value.cpu().numpy() for name, value in self.state_dict().items()},
        }
        storage.save(path, "policy", VERSION, content)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Policy":
        """Return the policy that `save` wrote, on the CPU."""
        content = storage.load(path, "policy", VERSION)
        try:
            weights = {name: torch.tensor(value) for name, value in content.pop("weights").items()}
            with torch.device("meta"):  # draws no random weights, and allocates none
                policy = cls(content.pop("agent"), Settings(**content.pop("settings")), **content)
            policy.load_state_dict(weights, assign=True)
        except (KeyError, TypeError, RuntimeError) as error:
            raise StorageError(f"{path} is damaged ({error}). Pass a file from `save`.") from error
        return policy

    def __repr__(self) -> str:
        ranges = ", ".join(f"{name} in [{a:g}, {b:g}]" for name, (a, b) in self.ranges.items())
        return f"{AGENTS[self.agent]}, for states of shape {self.shape} and {ranges}\n{self.origin}"


class _Feedback(nn.Module):
    limits: Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.register_buffer("limits", policy.state_scale.new_tensor(policy.limits))

    def forward(self, x: Tensor, mu: Tensor) -> Tensor:
        action = self.policy(*self.policy.encode(x, mu))
        return torch.lerp(self.limits[0], self.limits[1], (action + 1) / 2)


class PolicyController:
    """A trained policy with μ fixed. It is told μ, and learns nothing while it runs."""

    def __init__(self, policy: Policy, mu: Any) -> None:
        self.policy, self.dt = deepcopy(policy).cpu(), policy.dt
        self.name = "HypeRL" if policy.agent.startswith("hyper") else "TD3"
        self.training_samples = policy.samples
        self.mu = parameter_vector(mu, list(policy.ranges))

    def step(self, x: Any, t: float | None = None, applied: Any = None) -> Array:
        """Return the input for the state `x`, shape (m,). It depends on nothing else."""
        x = self._state(x)
        with np.errstate(all="ignore"):
            u = self.policy.inputs(self.policy.actions(x[None], self.mu[None]))[0]
        if not np.isfinite(u).all():
            raise InputError(
                f"x reaches {np.abs(x).max():.3g}, where the policy overflows; pass a state of "
                "the size that it was trained on."
            )
        return u

    def _state(self, x: Any) -> Array:
        shape = self.policy.shape
        if len(shape) > 1:
            return checks.array("x", x, shape)
        x = checks.vector("x", x)
        if len(x) == shape[0] + 2 and np.abs(x[[0, -1]]).max() <= ZERO_END * np.abs(x).max():
            x = x[1:-1]  # it includes the two zero ends of a Dirichlet grid
        return checks.vector("x", x, shape[0])

    def reset(self, keep_model: bool = False) -> None:
        """Start a new episode. A policy has no memory, so nothing changes."""


def pretrained(name: str) -> Policy:
    """Return the shipped policy for "kuramoto_sivashinsky" or "allen_cahn"."""
    names = sorted(path.stem for path in SHIPPED.glob("*.npz"))
    return Policy.load(SHIPPED / f"{checks.choice('name', name, names)}.npz")

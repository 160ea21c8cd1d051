"""Every setting of the training, and its two presets."""

from dataclasses import dataclass, fields, replace
from typing import Any

from .. import checks
from ..errors import InputError

AGENTS = {
    "td3_no_mu": "TD3 without µ",
    "td3": "TD3 with µ",
    "hyper_mu": "HypeRL on µ",
    "hyper_state_mu": "HypeRL on state and µ",
}
"""The four agents, and what tables and figures call them. Their µ is cp1252's micro sign."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of TD3 and its networks. The defaults are the compact preset."""

    episodes: int = 1000
    """Training episodes, the warm-up included."""
    warmup: int = 50
    """Episodes with uniformly random actions, before the first update."""
    parallel: int = 25
    """Episodes that run side by side. Their updates follow when they end."""
    updates: int = 50
    """Updates of the critics for each episode."""
    evaluate_every: int = 50
    """Training episodes between two evaluations."""
    evaluations: int = 25
    """Episodes in an evaluation: no noise, and values of μ that training doesn't draw."""

    buffer: int = 200_000
    """Transitions kept for replay, in whole episodes."""
    batch: int = 256
    """Transitions in an update."""
    groups: int = 16
    """A batch is this many groups that each share one μ, and so one set of generated weights."""
    discount: float = 0.985
    """γ."""
    lookahead: int = 3
    """Recorded rewards that a target sums before it asks the target critics."""
    tau: float = 0.015
    """The share of the way that the target networks move at each actor update."""
    delay: int = 2
    """Updates of the critics for each update of the actor and the targets."""
    exploration: float = 0.2
    """Standard deviation of the noise on training actions, whose range is scaled to [−1, 1]."""
    smoothing: float = 0.1
    """Standard deviation of the noise on target actions. It is clipped at 2.5 times that."""
    plain_rates: tuple[float, float] = (3e-4, 1e-3)
    """Adam's learning rates for a plain actor and plain critics."""
    hyper_rates: tuple[float, float] = (3e-4, 1e-3)
    """The same for hypernetworks."""
    anneal: bool = True
    """Lower the learning rates linearly to zero over the run, so that the last policy is good."""
    rescale: bool = True
    """Scale states, μ and rewards to order one, and let the critics learn sign(Q) log(1 + |Q|).

    Without the logarithm, the large values far from the goal drown the small ones near it.
    """

    hidden: int = 256
    """Width of a plain network's two hidden layers."""
    generated: int = 128
    """Width of a generated network's one hidden layer."""
    trunk: tuple[int, ...] = (32,)
    """Widths of the hypernetwork's stages."""
    blocks: int = 0
    """Residual blocks in each stage. Without any, the trunk is linear."""
    rank: int | None = 1
    """The generated weight matrices mix one fixed and this many learnt matrices.

    None gives the paper's heads: one matrix for each feature of the trunk, and none fixed.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if field.type is int or (name == "rank" and value is not None):
                value = checks.count(name, value, 0 if name == "blocks" else 1)
            elif field.type is float:
                value = checks.positive(name, value, zero=name != "tau")
            elif name.endswith("_rates"):
                value = tuple(checks.positive(name, v) for v in checks.vector(name, value, 2))
            elif name == "trunk":
                value = tuple(checks.count(name, v) for v in checks.vector(name, value))
            elif field.type is bool and value not in (True, False):
                raise InputError(f"{name} is {value!r}; pass True or False.")
            object.__setattr__(self, name, value)
        if self.discount >= 1 or self.tau > 1:
            raise InputError(
                f"discount is {self.discount} and tau is {self.tau}; pass values below 1."
            )
        if self.batch % self.groups:
            raise InputError(f"batch is {self.batch}; pass a multiple of groups, {self.groups}.")
        if self.episodes <= self.warmup:
            raise InputError(
                f"episodes is {self.episodes}, which all go to the warm-up of {self.warmup}; "
                "pass more episodes or a smaller warmup."
            )


PRESETS = {
    "compact": Settings(),
    "paper": Settings(
        parallel=10,
        updates=100,
        evaluations=10,
        buffer=1_000_000,
        groups=32,
        discount=0.99,
        lookahead=1,
        tau=0.005,
        exploration=0.1,
        smoothing=0.2,
        plain_rates=(3e-4, 3e-4),
        hyper_rates=(1e-6, 5e-5),
        anneal=False,
        rescale=False,
        generated=256,
        trunk=(256, 512, 1024),
        blocks=2,
        rank=None,
    ),
}


def preset(name: str = "compact", **changes: Any) -> Settings:
    """Return the preset "compact" or "paper", with `changes` to any of its settings."""
    for key in changes:
        checks.choice("a setting's name", key, [field.name for field in fields(Settings)])
    return replace(PRESETS[checks.choice("preset", name, PRESETS)], **changes)

"""What the trajectory optimiser minimises, and its time step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..checks import Array
from ..linalg import factorize
from ..models import Model
from .cost import Cost
from .limits import Limits
from .rosenbrock import GAMMA
from .state_limits import SoftLimits


@dataclass(frozen=True)
class Task:
    """Minimise Σ_k h_k (e_kᵀQe_k + v_kᵀRv_k + penalty) + e_Nᵀ P e_N, with u within the `limits`.

    Block k holds one input for h_k = s_k dt. With y_k the mean of the s_k states that it leads to,
    e_k = y_k − r_k and v_k = u_k − ū_k. The last error e_N is that of the last state.

    Attributes:
        model: Its `time` is when the first block starts.
        lengths: The s_k, shape (N,). They needn't be whole numbers.
        targets, feedforward: The r_k, shape (N + 1, n), and the ū_k, shape (N, m).
        terminal: P, as anything that supports `P @ v`, or None for zero.
        soft: The penalty for leaving the state limits, if there are any.
        euler: Whether the plant takes implicit Euler steps, rather than accurate ones.
    """

    model: Model
    cost: Cost
    dt: float
    lengths: Array
    targets: Array
    feedforward: Array
    terminal: Any
    limits: Limits
    soft: SoftLimits | None = None
    euler: bool = False

    @cached_property
    def times(self) -> Array:
        """When each block's model is taken, shape (N,)."""
        ends = self.lengths.cumsum()
        return self.model.time + self.dt * (ends if self.euler else ends - self.lengths / 2)


class Block:
    """Block k of a task, for the model linearised at the state z, shape (n,), and the input u.

    It steps w' = Jw + g by Alexander's L-stable method of second order,

        w₁ = M (w + γh g),    w⁺ = M (w + (1/γ − 1)(w₁ − w) + γh g),    M = (I − γh J)⁻¹,

    whose mean state is (1 − γ) w₁ + γ w⁺. The first stage with γ = 1 is implicit Euler.
    """

    def __init__(self, task: Task, k: int, z: Array, u: Array) -> None:
        self.model = task.model.at(task.times[k]) if task.model.depends_on_time else task.model
        self._euler = task.euler
        self._rate = 1 / (task.dt * task.lengths[k] * (1 if task.euler else GAMMA))
        self._factors = factorize(self.model.jacobian(z, u), self._rate)

    def step(self, w: Array, g: Array | float = 0, transpose: bool = False) -> tuple[Array, Array]:
        """Return the mean and the last w, for w and g of shape (n,) or (n, columns)."""
        side = -self._rate * w - g  # the factors are those of J − I/(γh)
        first = self._factors.solve(side, transpose)
        if self._euler:
            return first, first
        side -= (1 / GAMMA - 1) * self._rate * (first - w)
        last = self._factors.solve(side, transpose)
        first += GAMMA * (last - first)
        return first, last

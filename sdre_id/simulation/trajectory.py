"""The data of a closed-loop run, which results hold and plots draw."""

from dataclasses import dataclass, field

import numpy as np

from ..checks import Array


@dataclass(repr=False, eq=False)
class Trajectory:
    """A run of T steps with n states, m inputs and p library terms. Time is the first axis.

    Attributes:
        problem, controller: Their names.
        times: Shape (T + 1,).
        states: The true states, shape (T + 1, n).
        inputs: The inputs that acted, shape (T, m).
        step_costs: Each step's share dt (x_{k+1}ᵀQx_{k+1} + u_kᵀRu_k) of the cost, shape (T,).
        step_seconds: The time that each `controller.step` took, shape (T,).
        nodes: The unknowns' positions along each axis of the grid; empty for an ODE.
        measurements: What the controller saw, shape (T, q), if the problem has a sensor.
        estimates: An observer's estimates of the states, shape (T, n), if there is one.
        targets: The target in each step, shape (T, n), if there is one.
        limits: The lower and the upper bounds on the inputs, shape (2, m), if there are any.
        terms: The p names of a learning controller's terms.
        means, stds: Its posterior after each step's learning, shape (T, p).
        true_coefficients: The plant's coefficients of those terms in each step, shape (T, p).
        events: (step, sentence) for every fallback or change that the controller reported.
        diagnostics: The controller's numbers by name, each of shape (T,); NaN where it gave none.
        failure: Why the run ended early, or None.
        plant: The name of what was controlled, such as "implicit Euler".
    """

    problem: str
    controller: str
    times: Array
    states: Array
    inputs: Array
    step_costs: Array
    step_seconds: Array
    nodes: list[Array] = field(default_factory=list)
    measurements: Array | None = None
    estimates: Array | None = None
    targets: Array | None = None
    limits: Array | None = None
    terms: list[str] = field(default_factory=list)
    means: Array | None = None
    stds: Array | None = None
    true_coefficients: Array | None = None
    events: list[tuple[int, str]] = field(default_factory=list)
    diagnostics: dict[str, Array] = field(default_factory=dict)
    failure: str | None = None
    plant: str = "unknown"  # as in format version 1, which didn't store it

    @property
    def cost(self) -> float:
        """The total cost J."""
        return float(self.step_costs.sum())

    @property
    def cumulative_cost(self) -> Array:
        """The cost up to each time, shape (T + 1,)."""
        return np.concatenate([[0.0], self.step_costs.cumsum()])

"""What a closed-loop run produced."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from .. import storage
from ..checks import Array
from ..errors import StorageError

FORMAT_VERSION = 1


@dataclass(repr=False, eq=False)
class Result:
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

    @property
    def cost(self) -> float:
        """The total cost J."""
        return float(self.step_costs.sum())

    @property
    def cumulative_cost(self) -> Array:
        """The cost up to each time, shape (T + 1,)."""
        return np.concatenate([[0.0], self.step_costs.cumsum()])

    def save(self, path: storage.PathLike) -> None:
        """Write the result to a versioned .npz file."""
        content = {item.name: getattr(self, item.name) for item in fields(self)}
        storage.save(path, "result", FORMAT_VERSION, content)

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        """Read a file that `save` wrote."""
        content = storage.load(path, "result", FORMAT_VERSION)
        try:
            content["events"] = [tuple(event) for event in content["events"]]
            return cls(**content)
        except (KeyError, TypeError) as error:
            raise StorageError(f"{path} is damaged ({error}). Pass a file from `save`.") from error

    def plot(self, *others: "Result", **options: Any) -> Any:
        """Return a Matplotlib figure of this run, beside any `others`. See `plots.overview`."""
        from .plots import overview

        return overview([self, *others], **options)

    def animate(self, *others: "Result", **options: Any) -> Any:
        """Return a Matplotlib animation of the states. See `plots.animate`."""
        from .plots import animate

        return animate([self, *others], **options)

    def __repr__(self) -> str:
        steps = len(self.inputs)
        lines = [
            f"{self.problem}, {self.controller}: cost {self.cost:.6g} "
            f"over {steps} steps to t = {self.times[-1]:g}"
        ]
        if self.failure:
            lines.append(f"  Ended early. {self.failure}")
        if self.means is not None and self.stds is not None:
            width = max(4, *map(len, self.terms))
            lines.append(f"  {'term':<{width}} {'true':>10} {'identified':>13} {'std':>9}")
            for j, term in enumerate(self.terms):
                true = (
                    "" if self.true_coefficients is None else f"{self.true_coefficients[-1, j]:g}"
                )
                mean, std = self.means[-1, j], self.stds[-1, j]
                lines.append(f"  {term:<{width}} {true:>10} {mean:>13.6g} {std:>9.2g}")
        return "\n".join(lines + self._event_lines())

    def _event_lines(self, most: int = 8) -> list[str]:
        steps: dict[str, list[int]] = {}
        for step, sentence in self.events:
            steps.setdefault(sentence, []).append(step)
        lines = [
            f"  Step {at[0]}: {text}"
            if len(at) == 1
            else f"  {len(at)} steps from {at[0]} to {at[-1]}: {text}"
            for text, at in steps.items()
        ]
        if len(lines) > most:
            lines[most - 2 : -1] = [f"  ... and {len(lines) - most + 1} more in .events"]
        return lines

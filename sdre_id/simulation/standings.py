"""What a comparison found, as records, a table and a figure."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import numpy as np

from ..errors import InputError
from .result import Result

COLUMNS = ("controller", "cost", "gap", "samples", "step_seconds", "failure")
REPEATS = ("seed", "start")
"""The parameters that tables and figures average over."""
MOST_REMARKS = 6


@dataclass(frozen=True)
class Trial:
    """One controller on one case.

    Attributes:
        controller: Its name.
        parameters: The case, by name.
        cost: The total cost J, or None if the run failed.
        result: The `Result`. It is partial if the run failed, and None if it never started.
        samples: The plant's transitions that the controller learnt from: its attribute
            `training_samples`, and those of this run if it has a `posterior`.
        failure: Why the run failed, or None.
        optimum: The cost of the model's optimal inputs on this plant, if they were found.
    """

    controller: str
    parameters: dict[str, Any]
    cost: float | None
    result: Result | None = field(repr=False)
    samples: int | None
    failure: str | None
    optimum: float | None

    @property
    def gap(self) -> float | None:
        """cost / optimum − 1, where both exist."""
        return self.cost / self.optimum - 1 if self.cost is not None and self.optimum else None

    @property
    def step_seconds(self) -> float | None:
        """The mean wall time of `controller.step`."""
        if self.result is None or not len(self.result.step_seconds):
            return None
        return float(self.result.step_seconds.mean())


@dataclass(repr=False)
class Comparison:
    """The `trials` of `compare` or `sweep`, case by case, and `notes` on what was left out."""

    trials: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One flat dict for each trial, as `csv.DictWriter` and `pandas.DataFrame` take them."""
        return [t.parameters | {name: getattr(t, name) for name in COLUMNS} for t in self.trials]

    def select(self, controller: str | None = None, /, **parameters: Any) -> "Comparison":
        """Return the trials of that controller, or of all, that have these parameter values."""
        chosen = [
            trial
            for trial in self.trials
            if controller in (None, trial.controller)
            and all(_same(trial.parameters.get(name), value) for name, value in parameters.items())
        ]
        if not chosen:
            names = list(dict.fromkeys(trial.controller for trial in self.trials))
            cases = reprlib.repr([trial.parameters for trial in self.trials[:: len(names) or 1]])
            raise InputError(
                f"No trial fits {controller!r} and {parameters}; the controllers are {names}, and "
                f"the cases are {cases}."
            )
        return Comparison(chosen, list(self.notes))

    def result(self, controller: str, /, **parameters: Any) -> Result:
        """Return the `Result` of the one trial that `select` finds."""
        first, *others = self.select(controller, **parameters).trials
        if others:
            raise InputError(f"{1 + len(others)} trials fit; choose by {list(first.parameters)}.")
        if first.result is None:
            raise InputError(f"That run of {controller!r} never started. {first.failure}")
        return first.result

    def groups(self) -> dict[tuple[str, str], list[Trial]]:
        """Return the trials by case, as text, and controller. Seeds and starts stay together."""
        groups: dict[tuple[str, str], list[Trial]] = {}
        labels: dict[tuple[Any, ...], str] = {}
        for trial in self.trials:
            case = {name: value for name, value in trial.parameters.items() if name not in REPEATS}
            key = tuple(value if np.isscalar(value) else id(value) for value in case.values())
            if key not in labels:
                label = ", ".join(f"{name} = {_short(value)}" for name, value in case.items())
                # Values that print alike, such as long arrays, must not be averaged together.
                labels[key] = label + f" ({len(labels) + 1})" * (label in labels.values())
            groups.setdefault((labels[key], trial.controller), []).append(trial)
        return groups

    def plot(self, **options: Any) -> Any:
        """Return a Matplotlib figure of the costs and the step times. See `plots.standings`."""
        from .plots import standings

        return standings(self, **options)

    def __repr__(self) -> str:
        header = ["", "controller", "cost", "gap", "plant samples", "ms a step", "failed"]
        rows = [[case, name, *_cells(trials)] for (case, name), trials in self.groups().items()]
        failures = Counter(f"{t.controller}: {t.failure}" for t in self.trials if t.failure)
        remarks = [text + f" ({count} runs)" * (count > 1) for text, count in failures.items()]
        remarks += dict.fromkeys(self.notes)
        if (excess := len(remarks) - MOST_REMARKS) > 0:
            remarks[MOST_REMARKS - 1 :] = [f"... and {excess + 1} more in .trials and .notes"]
        if plants := dict.fromkeys(t.result.plant for t in self.trials if t.result):
            remarks.append(f"Plant: {'; '.join(plants)}")
        return "\n".join(_aligned(header, rows) + remarks)


def _cells(trials: Sequence[Trial]) -> list[str]:
    costs, gaps, samples, seconds = (
        [value for trial in trials if (value := getattr(trial, name)) is not None]
        for name in COLUMNS[1:5]
    )
    cost = f"{fmean(costs):#.5g}".rstrip(".") if costs else ""
    return [
        cost + (f" ± {stdev(costs):.2g}" if len(costs) > 1 else ""),
        f"{fmean(gaps):+.2%}" if gaps else "",
        f"{fmean(samples):,.0f}" if samples else "",
        f"{1e3 * fmean(seconds):.3f}" if seconds else "",
        f"{len(trials) - len(costs)} of {len(trials)}" if len(costs) < len(trials) else "",
    ]


def _aligned(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    """Return the lines of a table without its empty columns. The first two are set flush left."""
    table = [header] + [[" ".join(cell.split()) for cell in row] for row in rows]
    columns = []
    for j, cells in enumerate(zip(*table, strict=True)):
        if any(cells[1:]):
            pad, width = str.ljust if j < 2 else str.rjust, max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def _short(value: Any) -> str:
    if np.isscalar(value):
        return f"{value:g}" if isinstance(value, float) else str(value)
    return getattr(value, "__name__", None) or reprlib.repr(value)


def _same(value: Any, wanted: Any) -> bool:
    if isinstance(value, float) and isinstance(wanted, float):
        return bool(np.isclose(value, wanted, rtol=1e-12, atol=0))  # as np.linspace leaves them
    return value is wanted or np.array_equal(value, wanted)

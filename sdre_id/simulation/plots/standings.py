"""A comparison's costs and step times."""

import numpy as np
from matplotlib.figure import Figure

from ...errors import InputError
from ...storage import PathLike
from ..standings import Comparison
from .figures import PLAIN, dress, legend, logarithmic, new_figure, save
from .runs import REFERENCE, colours

MOST_GROUPS = 300
OPTIMUM = REFERENCE | {"linestyle": "-"}


def standings(comparison: Comparison, *, path: PathLike | None = None) -> Figure:
    """Return a figure with one dot for each run: its cost, and its time for a step.

    Each case has a row. A cross at the right edge marks failed runs. `path` is a file to write.
    """
    groups = comparison.groups()
    if not 0 < len(groups) <= MOST_GROUPS:
        raise InputError(
            f"The table has {len(groups)} rows; select(...) from 1 to {MOST_GROUPS} for a figure."
        )
    cases, names = (list(dict.fromkeys(part)) for part in zip(*groups, strict=True))
    colour = dict(zip(names, colours(names), strict=True))
    alone = cases == [""]
    height = 1.5 + len(cases) * (0.3 * len(names) if alone else 0.15 + 0.1 * len(names))
    figure = new_figure((9, min(height, 30)), path)
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])

    keys = {}
    for (case, name), trials in groups.items():
        offset = (names.index(name) - (len(names) - 1) / 2) / (len(names) + 1)
        y = names.index(name) if alone else cases.index(case) + offset
        dot = {"color": colour[name], "marker": "o", "linestyle": "", "alpha": 0.8}
        keys[name] = dot
        costs = [trial.cost for trial in trials if trial.cost is not None]
        times = [1e3 * trial.step_seconds for trial in trials if trial.step_seconds]
        for ax, values in (left, costs), (right, times):
            ax.plot(values, [y] * len(values), **dot)
        if len(costs) < len(trials):
            cross = dot | {"marker": "x", "markeredgewidth": 2, "clip_on": False}
            left.plot(1, y, transform=left.get_yaxis_transform(), **cross)
        if optima := [trial.optimum for trial in trials if trial.optimum is not None]:
            reach = 0.5 if alone else 0.5 / (len(names) + 1)
            left.plot([np.mean(optima)] * 2, [y - reach, y + reach], **OPTIMUM)

    labels = names if alone else cases
    left.set_yticks(range(len(labels)), labels, **PLAIN)
    left.set_ylim(len(labels) - 0.5, -0.5)
    for ax, title in (left, "cost"), (right, "milliseconds for a step"):
        logarithmic(ax, "x")
        dress(ax, title, "")
    entries = [] if alone else list(keys.items())
    if any(trial.optimum is not None for trial in comparison.trials):
        entries.append(("optimum", OPTIMUM))
    if any(trial.failure for trial in comparison.trials):
        entries.append(("failed", {"color": "0.3", "marker": "x", "linestyle": ""}))
    if entries:
        legend(figure, entries)
    save(figure, path)
    return figure

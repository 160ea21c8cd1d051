"""Pictures of the starts from which controllers recover."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ... import storage
from ...errors import InputError
from ..recovery import Region
from .figures import PLAIN, dress, legend, new_figure, save

LINES = ("solid", "dashed", "dotted", "dashdot")


def regions(
    items: Sequence[Region],
    *,
    labels: Mapping[str, Sequence[str]] | Sequence[str] | None = None,
    path: storage.PathLike | None = None,
) -> Figure:
    """Shade each region, with one panel for each problem and plane.

    Args:
        items: What `recovery_region` returned.
        labels: The names of the two axes, or {problem's name: those two names}.
        path: A file to save the figure to.
    """
    if not items or not all(isinstance(region, Region) for region in items):
        raise InputError(f"The regions are {items!r}; pass what recovery_region returns.")
    panels: dict[tuple[str, tuple[int, ...]], list[Region]] = {}
    for region in items:
        panels.setdefault((region.problem, region.states), []).append(region)
    figure = new_figure((4.6 * len(panels), 4.2), path)
    styles: dict[tuple[str, int], dict[str, str]] = {}
    for ax, ((problem, states), members) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        names = [region.controller for region in members]
        for k, region in enumerate(members):
            key = region.controller, names[:k].count(region.controller)
            number = len(styles)
            style = styles.setdefault(key, {"color": f"C{number}", "linestyle": LINES[number % 4]})
            shape = *region.values, region.recovered.T.astype(float)
            ax.contourf(*shape, levels=[0.5, 1.5], colors=[style["color"]], alpha=0.22)
            if np.ptp(shape[-1]):
                ax.contour(*shape, [0.5], colors=[style["color"]], linestyles=style["linestyle"])
        given = labels.get(problem) if isinstance(labels, Mapping) else labels
        given = [f"x[{i}]" for i in states] if given is None else given
        if isinstance(given, str) or len(given) != 2:
            raise InputError(f"labels is {labels!r}; pass two names, one for each axis.")
        dress(ax, f"{problem}: starts that recover", given[0])
        ax.set_ylabel(given[1], fontsize=9, **PLAIN)
    legend(figure, [(f"{name} ({k + 1})" if k else name, s) for (name, k), s in styles.items()])
    save(figure, path)
    return figure

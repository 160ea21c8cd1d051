"""What is believed about an equation's coefficients at one moment."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from .. import checks
from ..models import Library, LibraryModel

SUPPORT = 3.0
"""Standard deviations by which a coefficient must differ from zero for the data to support it."""


class Posterior:
    """A read-only Gaussian belief about the coefficients μ of a library's p terms.

    It prints as an equation, and it can be the `prior=` of a controller or of `identify`.

    Attributes:
        library: The `Library` of the terms.
        names: The terms' names. They give the order of the arrays.
        mean: The estimate of μ, shape (p,).
        covariance: Its covariance, shape (p, p). A known coefficient has zeros here.
        std: Its standard deviations, shape (p,).
        active: The names of the terms that the data support, and of known terms that aren't zero.
        unexplained: The size of what neither the terms nor sensor noise explain, relative to x'.
        skipped: The number of frames of a recording that were left out: NaN, or a lone spike.
    """

    def __init__(
        self,
        library: Library,
        mean: ArrayLike,
        covariance: ArrayLike,
        *,
        active: Iterable[str] | None = None,
        unexplained: float = 0.0,
        skipped: int = 0,
    ) -> None:
        p = len(library)
        self.library, self.names = library, library.names
        self.unexplained, self.skipped = unexplained, skipped
        self.mean = checks.array("mean", mean, (p,))
        self.covariance = checks.array("covariance", covariance, (p, p))
        self.std = np.sqrt(self.covariance.diagonal())
        for values in self.mean, self.covariance, self.std:
            values.flags.writeable = False
        if active is None:
            active = (self.names[j] for j in np.flatnonzero(abs(self.mean) > SUPPORT * self.std))
        self.active = tuple(active)

    def __getitem__(self, name: str) -> float:
        """Return the mean of one term's coefficient."""
        return float(self.mean[self.library.index(name)])

    def model(self, B: Any = None) -> LibraryModel:
        """Return the model with the mean coefficients, and the input matrix B of shape (n, m)."""
        return self.library.model(self.mean, B)

    @cached_property
    def confounded(self) -> tuple[tuple[str, ...], ...]:
        """Groups of terms of which the data need a combination, but can't tell which."""
        unsure = np.flatnonzero(abs(self.mean) < SUPPORT * self.std)
        scores, std = self.mean[unsure] / self.std[unsure], self.std[unsure]
        correlation = self.covariance[np.ix_(unsure, unsure)] / std / std[:, None]
        count, labels = csgraph.connected_components(abs(correlation) > 0.7)
        groups = []
        for group in (np.flatnonzero(labels == label) for label in range(count)):
            within = correlation[np.ix_(group, group)] + 1e-12 * np.eye(len(group))
            # Together they differ from zero, although none of them does alone.
            if scores[group] @ np.linalg.solve(within, scores[group]) > SUPPORT**2 + len(group):
                groups.append(tuple(self.names[j] for j in unsure[group]))
        return tuple(groups)

    def __str__(self) -> str:
        left = "x'" if self.library.grid is None else "y_t"
        shown = [j for j, name in enumerate(self.names) if name in self.active]
        terms = [f"{'-' if self.mean[j] < 0 else '+'} {self._term(j)}" for j in shown]
        lines = [f"{left} = {' '.join(terms).removeprefix('+ ') or '0'}".replace("= - ", "= -", 1)]
        others = [
            f"{name} ({mean:.2g} ± {std:.2g})"
            for name, mean, std in zip(self.names, self.mean, self.std, strict=True)
            if name not in self.active and std
        ]
        if others:
            lines.append(f"Not supported by the data: {', '.join(others)}.")
        gains = {self.names[j] for j in self.library.input_terms}
        for group in self.confounded:
            line = f"The data can't tell {', '.join(group[:-1])} and {group[-1]} apart"
            if gains & set(group):
                line += ", as when feedback ties the input to the state; add a probing input"
            lines.append(line + ".")
        if self.unexplained > 0.05:
            lines.append(
                f"The terms leave {self.unexplained:.0%} of {left} unexplained: the library may "
                "lack a term, or the plant is disturbed."
            )
        if self.skipped:
            lines.append(f"Frames skipped for a missing value or a spike: {self.skipped}.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def _term(self, j: int) -> str:
        size, std = abs(self.mean[j]), self.std[j]
        if not std:
            return f"{size:.6g} {self.names[j]}"
        digits = int(np.clip(np.log10(size / std + 1) + 2, 2, 7))
        return f"({size:.{digits}g} ± {std:.2g}) {self.names[j]}"


def unknown(library: Library) -> checks.Array:
    """Return the positions of the coefficients that are to be learnt."""
    return np.flatnonzero([name not in library.known for name in library.names])


def with_known(
    library: Library, mean: checks.Array, covariance: checks.Array, **details: Any
) -> Posterior:
    """Return the posterior of a whole library from that of its unknown coefficients."""
    free, whole, spread = unknown(library), library.vector({}), np.zeros((len(library),) * 2)
    whole[free], spread[free[:, None], free] = mean, covariance
    return Posterior(library, whole, spread, **details)

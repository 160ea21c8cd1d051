"""What is believed about an equation's coefficients at one moment."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import Array

if TYPE_CHECKING:
    from ..models import Library, Model


class Posterior:
    """A read-only Gaussian belief about the coefficients μ of a library's p terms.

    `mean` and `std` have shape (p,) and `covariance` (p, p), in the order of `names`.
    """

    def __init__(
        self,
        library: "Library",
        mean: Array,
        covariance: Array,
        *,
        active: Iterable[str] | None = None,
        skipped: int = 0,
    ) -> None:
        self.library, self.skipped = library, skipped
        self.names = tuple(library.names)
        self.mean, self.covariance = np.array(mean), np.array(covariance)
        self.std = np.sqrt(self.covariance.diagonal())
        for values in self.mean, self.covariance, self.std:
            values.flags.writeable = False
        if active is None:
            active = (
                n for n, m, s in zip(self.names, mean, self.std, strict=True) if abs(m) > 3 * s
            )
        self.active = tuple(active)

    def model(self, B: Any = None) -> "Model":
        """Return the model with the mean coefficients, and the input matrix B of shape (n, m)."""
        return self.library.model(self.mean, B)

    def __str__(self) -> str:
        rows = zip(self.names, self.mean, self.std, strict=True)
        return "x' = " + " + ".join(
            f"({m:.4g} ± {s:.2g}) {n}" for n, m, s in rows if n in self.active
        )

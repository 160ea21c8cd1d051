"""When a forward sweep may stop: the size of the part r(F)ᵀP r(F)x₀ that it leaves out.

A random vector g rides along in the sweep. If r(F)g is small then every mode of F decays, those
that B can't reach included. Its norm estimates that of r(F), and its cost gᵀPg the trace of P.
"""

import math
from collections import deque

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from ..linalg import Band, Scattered
from .common import Failure, norm
from .weights import StateCost

DECAYED = 0.01
"""The norm to which the random vector must shrink. Each mode starts with a part of about 1."""


class Smoother:
    """T = σ(σI − S)⁻¹ with S = (A + Aᵀ)/2, which removes what A damps much faster than σ.

    A mode v that doesn't decay has v*Sv ≥ 0, so ‖Tv‖ ≥ ‖v‖, and T²g tests stability as well as g.
    The sweeps can then ignore the finest scales, so their length doesn't grow with the grid.
    """

    def __init__(self, band: Band | Scattered, rate: float) -> None:
        if not isinstance(band, Band):
            raise Failure("A is no longer a band")
        self.band, self.rate = band, rate
        n, width = band.data.shape
        upper = np.zeros((n, max(band.lower, band.upper) + 1))
        for column in range(width):
            offset = band.upper - column
            values = band.data[:, column] if offset >= 0 else np.roll(band.data[:, column], -offset)
            upper[:, -1 - abs(offset)] -= values / 2 if offset else values - rate
        self.factor, failed = lapack.dpbtrf(upper.T, overwrite_ab=True)
        if failed:
            raise Failure("A can amplify a state faster than was planned for")

    def __call__(self, x: Array) -> Array:
        """Return Tx for each row of x."""
        order, place = self.band.order, self.band.place
        x = lapack.dpbtrs(self.factor, (x if order is None else x[:, order]).T)[0].T
        return self.rate * (x if place is None else x[:, place])


class Decay:
    """Follows a forward sweep from the rows of `start`, with `groups` stages in each pass."""

    def __init__(
        self, start: Array, groups: int, cost: StateCost, smoother: Smoother | None
    ) -> None:
        self.groups, self.cost, self.smoother = groups, cost, smoother
        self.rests = deque([start], maxlen=groups + 1)
        self.costs: list[float] = []
        self.trace = 0.0

    def record(self, x: Array, y: Array, load: Array) -> float:
        """Return the norm left out after a stage, from its remainders, solves and loads.

        Each of them has the random vector's in its last row.
        """
        products = np.matvec(y.reshape(len(y), 1, -1), load.reshape(len(y), -1))
        *costs, probe_cost = products.real.ravel().tolist()
        self.trace += 2 * abs(probe_cost)
        self.costs.append(2 * sum(costs))
        self.rests.append(x[:-1])
        left, extra = norm(x[-1]), len(self.costs) - 2 * self.groups
        if not left < 1e6:
            raise Failure("the closed loop was not stable")
        if left > DECAYED or extra < 0 or extra % (1 + self.groups // 5):
            return math.inf
        earlier, latest, fine = self.rests[0], self.rests[-1], 0.0
        if smooth := self.smoother:
            # On scales that A damps strongly, P is about (−2S)⁻¹Q.
            fine = norm(smooth(self.cost.times(latest))) / (2 * smooth.rate)
            earlier, latest = smooth(smooth(earlier)), smooth(smooth(latest))
        # By bad luck g may hold little of the mode that matters. What remains of x₀ is that mode,
        # so the latest pass shows its rate of decay and its cost as well.
        before, rest = norm(earlier) + 1e-150, norm(latest)
        reduction = 0.3 * left + min(rest / before, 1) ** (len(self.costs) / self.groups)
        spent = abs(sum(self.costs[-self.groups :]))
        largest = max(self.trace, spent / before**2)
        # ‖Pv‖² ≤ ‖P‖·vᵀPv, and that cost is the sum of the costs of all the passes to come.
        to_come, ratio = largest * rest * rest, reduction ** (2 * self.groups / len(self.costs))
        if ratio < 0.5 and not smooth:
            to_come = min(to_come, spent * ratio / (1 - ratio))
        return reduction * math.sqrt(largest * to_come) + fine

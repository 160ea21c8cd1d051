"""The cold start on a sparse model: a stabilising gain, and the shifts to refine it with."""

import math
from contextlib import suppress

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..errors import RiccatiError
from ..linalg import Band, Scattered
from .common import EPS, Failure, Gain, TooSlow, norm
from .decay import Smoother
from .margin import unreachable, unreachable_near
from .projection import Projection
from .shifts import Plan, Prices, as_shifts, choose, grouped, spectrum
from .sweeps import Sweeps
from .weights import StateCost

ATTEMPTS = 5
SMOOTH_FROM = 300

BYTES = 2**28
"""The memory for a band's factors, and again for a forward sweep. Fewer shifts mean more passes."""


class Survey:
    """The search for a first gain of (A, B), with R = I. `band` is A as a band, if it is one.

    Each attempt projects the model with the shifts so far, chooses new shifts from the poles of
    the projection, and tries Newton's method from its gain. Raises `TooSlow` if gains would take
    more than `budget` µs each.
    """

    def __init__(
        self, A: Matrix, band: Band | None, B: Array, cost: StateCost, budget: float
    ) -> None:
        n, m = B.shape
        self.A, self.band, self.B, self.cost, self.budget = A, band, B, cost, budget
        self.prices = _prices(band, n, m)
        if self.prices.of(4, 2) > budget:
            raise TooSlow("a dense method is quicker")
        size = n * (1500 * (m + 1) + (0 if band else 10_000))
        checks.memory(f"A gain for {n} states and {m} input(s)", size, "Use a coarser grid")
        self.most_solves = min(1000, max(100, BYTES // (16 * n * m)))
        sums = abs(band.data).sum(axis=1) if band else abs(A).sum(axis=0)
        self.fastest = float(sums.max()) or 1.0
        _refuse_hopeless(A, self.fastest, m)
        # Diffusion's rates span a factor of n² on a line, and of n on a plane.
        span, spacing = (n * n, 1.6) if band else (n, 1.8)
        count = min(math.ceil(math.log(span) / spacing), self.prices.most)
        # A plane's shifts are kept, so the outer ones sit near the ends, which nothing else damps.
        places = (np.arange(count) + 0.5) / count if band else np.linspace(0.03, 0.92, count)
        rates = self.fastest * span**-places
        self.shifts = as_shifts(rates, self.prices.batch)
        self.probe = np.random.default_rng(0).standard_normal((1, n))
        plan = Plan(grouped(self.shifts, n, bool(band)), self.probe)
        self.sweeps = Sweeps(band or Scattered(A), B, cost, plan)

    def run(self) -> tuple[Gain, Plan]:
        """Return the gain, and the plan that reached it."""
        n, m = self.B.shape
        for attempt in range(ATTEMPTS):
            size = (m + 1) * math.ceil(2 * math.log(n)) + 20 * attempt
            small = Projection(self.A, self.sweeps, size)
            try:
                K, poles = small.control()
                plan = self._replan(K, spectrum(poles), attempt)
                gain = self.sweeps.newton(K)
            except np.linalg.LinAlgError as error:
                slow, reason = isinstance(error, TooSlow), str(error)
                # On a small model, the dense method that comes next finds out soon enough.
                if n > SMOOTH_FROM or not slow:
                    _refuse_unreachable(self.A, self.B, small, EPS * self.fastest)
                if slow and (attempt or self.budget < math.inf):
                    raise
            else:
                plan.passes = self.sweeps.length / len(plan.groups)
                return gain, plan
        raise Failure(reason)

    def _replan(self, K: Array, poles: Array, attempt: int) -> Plan:
        """Replace the sweeps by ones that suit the closed loop of K, which has these poles."""
        n, slowest = len(self.B), abs(poles.real).min()
        if cutoff := self._cutoff(K, slowest):
            if attempt:
                poles = np.append(poles, _waves(self.A, cutoff))
            # A fast mode adds little to the gain: 1/λ of its share of B, which falls as well.
            targets = 1e-4 * np.maximum(1, abs(poles.real) / cutoff) ** (1.4 - 0.1 * attempt)
        else:
            targets = np.full(len(poles), 1.5e-3 / math.sqrt(n))
        # A general sparse factorisation is too dear to throw away at the first try.
        kept = [] if self.band or attempt else self.sweeps.stages
        self.shifts, passes = choose(poles, targets, self.prices, self.shifts[: len(kept)])
        count = len(self.shifts)
        if self.prices.of(count, passes) > self.budget:
            raise TooSlow("a dense method is quicker")
        plan = Plan(
            grouped(self.shifts, n, bool(self.band)),
            self.probe,
            # Poles say too little about a model that mostly transports, so patience grows.
            passes=min(passes * 2**attempt, self.most_solves / count),
            cutoff=cutoff,
            # A solve moves each pole by up to eps·‖A‖, which the slowest ones feel most.
            rounding=0.1 * EPS * self.fastest / slowest,
        )
        self.sweeps = Sweeps(self.sweeps.A, self.B, self.cost, plan)
        self.sweeps.stages = kept
        if count * passes > self.most_solves:
            raise TooSlow("too many modes are lightly damped")
        return plan

    def _cutoff(self, K: Array, slowest: float) -> float:
        """Return a rate for `Smoother` well above those that shape the gain, or 0 if none helps."""
        if self.band is None or len(self.B) <= SMOOTH_FROM:
            return 0.0
        typical = norm(self.cost.times(self.B.T)) / (norm(K) + 1e-150)
        rate = 100 * max(slowest, norm(self.B) * norm(K), typical)
        while rate < self.fastest / 100:
            with suppress(Failure):
                Smoother(self.band, rate / 4)
                return rate
            rate *= 8
        return 0.0


def _waves(A: Matrix, cutoff: float) -> Array:
    """Return the eigenvalues of the middle stencil on short waves, which a projection blurs."""
    n = A.shape[0]
    stencil = A @ np.eye(1, n, n // 2)[0]
    (places,) = stencil.nonzero()
    phases = np.outer(np.geomspace(1 / n, np.pi, 600), places - n // 2)
    poles = np.exp(1j * phases) @ stencil[places]
    poles = poles[poles.real < -cutoff / 100]
    return poles.real + 1j * abs(poles.imag)


def _prices(band: Band | None, n: int, m: int) -> Prices:
    """Return rough times in µs. Only their ratios matter, so they hold across machines."""
    if band is None:
        return Prices(
            factor=1.1 * n, sweep=0.1 * n * (2 * m + 1), overhead=60, most=12, batch=False
        )
    width = band.data.shape[1]
    row = 0.03 if width <= 3 else 0.06 + 0.002 * width
    most = min(96, max(4, BYTES // (n * (24 * width + 32 * m))))
    return Prices(
        factor=row * n * 1.5, sweep=row * n * (2 * m + 1), overhead=60, most=most, batch=True
    )


def _refuse_hopeless(A: Matrix, fastest: float, m: int) -> None:
    """Refuse at once a model such as negative diffusion, whose P would overflow any precision."""
    # The eigenvalues add up to the trace, and none is larger than ‖A‖.
    unstable = int(A.diagonal().sum() / fastest)
    if unstable > 25 * m:
        raise RiccatiError(
            f"The model can't be stabilised: A has at least {unstable} fast unstable modes, far "
            f"too many for {m} input(s). Check the sign of the diffusion."
        )


def _refuse_unreachable(A: Matrix, B: Array, small: Projection, noise: float) -> None:
    for suspect in small.suspects():
        with suppress(np.linalg.LinAlgError):
            if (pole := unreachable_near(A, B, suspect, noise)) is not None:
                raise RiccatiError(unreachable(pole))

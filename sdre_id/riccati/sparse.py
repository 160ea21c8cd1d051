"""Gains for a sparse A: a survey by projection when needed, then Newton's method by sweeps."""

import math
from contextlib import suppress

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..errors import RiccatiError
from ..linalg import Band, as_band
from .common import EPS, Failure, Gain, TooSlow
from .forecast import Forecast
from .margin import unreachable, unreachable_near
from .projection import Projection
from .shifts import Plan, Prices, as_shifts, choose, make_plan, passes_needed, spectrum
from .sweeps import Sweeps
from .weights import StateCost

SURVEYS = 5
FACTOR_BYTES = 2**28
"""The memory that the factors of a band may take. Fewer shifts only mean more passes."""


class SparseNewton:
    """Keeps the shifts, and a forecast of K, from one equation to the next."""

    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.forecast: Forecast | None = None
        self.waste = 0.0
        self.rounding = 0.0

    def solve(self, A: Matrix, B: Array, cost: StateCost, budget: float) -> Gain:
        """Return the gain for R = I. Raises `TooSlow` if gains would take over `budget` µs each."""
        stored = as_band(A) or A
        plan, forecast = self.plan, self.forecast
        self.plan = self.forecast = gain = None
        # Shifts that have aged cost extra passes. They stay until a survey would have paid.
        if plan is not None and forecast is not None and self.waste < 10:
            try:
                sweeps = Sweeps(stored, B, cost, plan)
                gain = sweeps.newton(forecast.next())
                self.plan = plan
                self.waste += max(0, sweeps.passes / plan.passes - 1.3)
            except np.linalg.LinAlgError:
                forecast = None
            del sweeps
        if gain is None:
            gain = self.survey(A, stored, B, cost, budget)
        if forecast is None:
            forecast = Forecast(gain.K)
        forecast.add(gain.K)
        self.forecast = forecast
        gain.error += self.rounding
        return gain

    def survey(
        self, A: Matrix, stored: Band | Matrix, B: Array, cost: StateCost, budget: float
    ) -> Gain:
        """Find a stabilising gain and good shifts on ever better projections, and refine it."""
        n, m = B.shape
        band = stored if isinstance(stored, Band) else None
        prices = _prices(band, n, m)
        if prices.of(4, 2) > budget:
            raise TooSlow
        checks.memory(
            f"A gain for {n} states and {m} inputs",
            n * (2000 * (m + 1) + (0 if band else 8000)),
            "Use a coarser grid or fewer inputs",
        )
        fastest = float((abs(band.data).sum(axis=1) if band else abs(A).sum(axis=0)).max()) or 1.0
        _refuse_hopeless(A, fastest, m)
        # Diffusion's rates span a factor of n² on a line, and of n on a plane.
        span, spacing = (n * n, 1.6) if band else (n, 3.5)
        count = min(math.ceil(math.log(span) / spacing), prices.most)
        rates = fastest * span ** -((np.arange(count) + 0.5) / count)
        sweeps = Sweeps(stored, B, cost, make_plan(as_shifts(rates), 1, n))
        size, target = (m + 1) * math.ceil(2.5 * math.log(n)), 0.003 / math.sqrt(n)
        for attempt in range(SURVEYS):
            small = Projection(A, sweeps, size + attempt * 20)
            try:
                K, poles = small.control()
                poles = spectrum(poles)
                shifts, passes = choose(poles, target, prices)
                kept = passes_needed(sweeps.plan.shifts, poles, target)
                paid = 0 if band else len(sweeps.plan.shifts) * prices.factor
                if prices.of(len(sweeps.plan.shifts), kept) - paid < prices.of(len(shifts), passes):
                    sweeps.plan.passes = kept
                else:
                    sweeps = Sweeps(stored, B, cost, make_plan(shifts, passes, n))
                if prices.of(len(shifts), passes) > budget:
                    raise TooSlow
                gain = sweeps.newton(K)
            except TooSlow:
                _refuse_unreachable(A, B, small, EPS * fastest)
                raise
            except np.linalg.LinAlgError as error:
                _refuse_unreachable(A, B, small, EPS * fastest)
                reason = str(error)
                continue
            self.plan, self.waste = sweeps.plan, 0.0
            # A solve moves each pole by up to eps·‖A‖, which the slowest ones feel most.
            self.rounding = 0.1 * EPS * fastest / abs(poles.real).min()
            return gain
        raise Failure(reason)


def _prices(band: Band | None, n: int, m: int) -> Prices:
    """Return rough times in µs. Only their ratios matter, so they hold across machines."""
    if band is None:
        return Prices(factor=1.5 * n, sweep=0.2 * n * (2 * m + 1), overhead=60, most=12)
    width = band.data.shape[1]
    row = 0.03 if width <= 3 else 0.06 + 0.002 * width
    most = min(96, max(4, FACTOR_BYTES // (n * (24 * width + 32 * m))))
    return Prices(factor=row * n * 1.5, sweep=row * n * (2 * m + 1), overhead=60, most=most)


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

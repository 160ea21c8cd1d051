"""The cold start on a sparse model: a stabilising gain, and the shifts to refine it with."""

import math
from contextlib import suppress

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..errors import RiccatiError
from ..linalg import Band
from .common import EPS, Failure, Gain, TooSlow, norm
from .decay import Smoother
from .margin import unreachable, unreachable_near
from .projection import Projection
from .shifts import Plan, Prices, as_shifts, choose, grouped, spectrum
from .sweeps import Sweeps
from .weights import StateCost

ATTEMPTS = 5
MOST_SOLVES = 1000
FACTOR_BYTES = 2**28
"""The memory that the factors of a band may take. Fewer shifts only mean more passes."""


def survey(
    A: Matrix, band: Band | None, B: Array, cost: StateCost, budget: float
) -> tuple[Gain, Plan]:
    """Return the gain for R = I, and the plan that reached it.

    Each attempt projects the model with the shifts so far, chooses new shifts from the poles of
    the projection, and tries Newton's method from its gain. Raises `TooSlow` if gains would take
    more than `budget` µs each.
    """
    n, m = B.shape
    prices = _prices(band, n, m)
    if prices.of(4, 2) > budget:
        raise TooSlow
    checks.memory(
        f"A gain for {n} states and {m} input(s)",
        n * (1500 * (m + 1) + (0 if band else 10_000)),
        "Use a coarser grid or fewer inputs",
    )
    fastest = float((abs(band.data).sum(axis=1) if band else abs(A).sum(axis=0)).max()) or 1.0
    _refuse_hopeless(A, fastest, m)
    # Diffusion's rates span a factor of n² on a line, and of n on a plane.
    span, spacing = (n * n, 1.6) if band else (n, 2.4)
    count = min(math.ceil(math.log(span) / spacing), prices.most)
    shifts = as_shifts(fastest * span ** -((np.arange(count) + 0.5) / count))
    probe = np.random.default_rng(0).standard_normal((1, n))
    sweeps = Sweeps(band or A, B, cost, Plan(grouped(shifts, n, bool(band)), probe))
    for attempt in range(ATTEMPTS):
        small = Projection(A, sweeps, (m + 1) * math.ceil(2 * math.log(n)) + 20 * attempt)
        try:
            K, poles = small.control()
            poles = spectrum(poles)
            slowest = abs(poles.real).min()
            cutoff = _cutoff(band, B, K, cost, slowest, fastest) if band and n > 300 else 0.0
            if cutoff:
                targets = 1e-4 * np.maximum(1, abs(poles.real) / cutoff)
            else:
                targets = np.full(len(poles), 1.5e-3 / math.sqrt(n))
            # A general sparse factorisation is too dear to throw away at the first try.
            kept = [] if band or attempt else sweeps.stages
            shifts, passes = choose(poles, targets, prices, shifts[: len(kept)])
            if prices.of(len(shifts), passes) > budget:
                raise TooSlow
            # A solve moves each pole by up to eps·‖A‖, which the slowest ones feel most.
            rounding = 0.1 * EPS * fastest / slowest
            plan = Plan(grouped(shifts, n, bool(band)), probe, passes, cutoff, rounding)
            sweeps = Sweeps(band or A, B, cost, plan)
            sweeps.stages = kept
            if len(shifts) * passes > MOST_SOLVES:
                raise Failure("too many modes are lightly damped")
            # Poles say too little about a model that mostly transports, so patience grows.
            plan.passes = min(passes * 2**attempt, MOST_SOLVES / len(shifts))
            gain = sweeps.newton(K)
            plan.passes = sweeps.length / len(plan.groups)
            return gain, plan
        except np.linalg.LinAlgError as error:
            # On a small model, the dense method that comes next finds out soon enough.
            if n > 300 or not isinstance(error, TooSlow):
                _refuse_unreachable(A, B, small, EPS * fastest)
            if isinstance(error, TooSlow):
                raise
            reason = str(error)
    raise Failure(reason)


def _cutoff(
    band: Band, B: Array, K: Array, cost: StateCost, slowest: float, fastest: float
) -> float:
    """Return a rate for `Smoother` well above those that shape the gain, or 0 if none helps."""
    rate = 100 * max(slowest, norm(B) * norm(K), norm(cost.times(B.T)) / (norm(K) + 1e-150))
    while 0 < rate < fastest / 100:
        with suppress(Failure):
            Smoother(band, rate / 4)
            return rate
        rate *= 8
    return 0.0


def _prices(band: Band | None, n: int, m: int) -> Prices:
    """Return rough times in µs. Only their ratios matter, so they hold across machines."""
    if band is None:
        return Prices(factor=1.6 * n, sweep=0.1 * n * (2 * m + 1), overhead=60, most=12)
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

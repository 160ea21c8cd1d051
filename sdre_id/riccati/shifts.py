"""The decay rates s of the exponentials e^(−st) that stand in for the closed loop's response.

Complex shifts come in conjugate pairs, of which only the upper one is stored. A pass through them
multiplies a mode with eigenvalue λ by r(λ) = Π (λ + s̄)/(λ − s), which is small where the shifts
mirror the spectrum.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..checks import Array
from .common import Failure

LEAST_ANGLE = 0.3
"""A pair this close to the real axis acts like a double real shift, and is still well apart."""

BATCH_ROWS = 2**14
"""Shifts × states to solve for in one call. More would only fall out of the cache."""


class Group:
    """J shifts, and the weights that turn values of a Laplace transform into a sum of exponentials.

    Σ wₖ e^(−σₖt) has the transform Σ wₖ/(σᵢ + σₖ) at σᵢ, so the amplitudes w follow from the
    inverse of a Cauchy matrix. That inverse is aᵢaₖ/(σᵢ + σₖ), with σ = (s, s̄).
    """

    def __init__(self, shifts: Array) -> None:
        if not shifts.imag.any():
            # One real shift, with half of its weight 2s, as every sum here counts a conjugate too.
            self.shifts = self.a = shifts.real
            return
        self.shifts = shifts
        both = np.concatenate([shifts, shifts.conj()])
        sums, gaps = shifts[:, None] + both, shifts[:, None] - both
        np.fill_diagonal(gaps, 1)
        self.a = (sums / gaps).prod(axis=1)
        inverse = self.a[:, None] * np.concatenate([self.a, self.a.conj()]) / sums
        own, mirrored = inverse[:, : len(shifts)], inverse[:, len(shifts) :]
        self.weights = np.concatenate([own, mirrored.conj(), 2 * self.a[None]])
        self.amplification = abs(self.a / (2 * shifts.real)).max()

    def fit(self, values: Array) -> tuple[Array, Array]:
        """Return the amplitudes (k, J, n) for values (k, J, n), and the fit (k, n) at t = 0."""
        if self.a.dtype.kind == "f":
            return (amplitudes := self.a[0] * values), 2 * amplitudes[:, 0]
        parts, count = self.weights @ values, len(self.shifts)
        return parts[:, :count] + parts[:, count:-1].conj(), parts[:, -1].real


@dataclass
class Plan:
    """How to sweep. It stays good for as long as the closed loop's spectrum changes little.

    Attributes:
        groups: The shifts of each stage.
        probe: The random vector of `decay`, with shape (1, n).
        passes: How many passes through the groups should be enough.
        cutoff: The rate of the `Smoother`, or 0 for none.
        rounding: The relative error that rounding leaves in the gain.
    """

    groups: list[Group]
    probe: Array
    passes: float = 2
    cutoff: float = 0
    rounding: float = 0


def grouped(shifts: Array, n: int, batch: bool) -> list[Group]:
    """Deal the shifts into groups whose members are far enough apart to fit without cancelling."""
    if batch:
        shifts = shifts[abs(shifts).argsort()]
        for count in range(math.ceil(len(shifts) * n / BATCH_ROWS), len(shifts)):
            groups = [Group(shifts[first::count]) for first in range(count)]
            if all(group.amplification < 1e6 / max(n, 100) for group in groups):
                return groups
    return [Group(shift) for shift in shifts[:, None]]


def as_shifts(poles: Array, batch: bool) -> Array:
    """Return the shifts that mirror `poles`. Those for a `batch` must all be complex.

    Their real parts keep eight bits. A fine grid's diagonal is so large that subtracting any
    other number from it would round, and the shift would no longer match its weights.
    """
    angle = np.arctan2(abs(poles.imag), abs(poles.real))
    angle = np.maximum(angle, LEAST_ANGLE) if batch else angle * (angle > 2 * LEAST_ANGLE)
    fraction, exponent = np.frexp(abs(poles) * np.cos(angle))
    return np.ldexp(np.round(256 * fraction), exponent - 8) + 1j * abs(poles) * np.sin(angle)


def damping(shifts: Array, poles: Array) -> Array:
    """Return |r(λ)| for each shift or pair alone, with shape (shifts, poles)."""
    s = shifts[:, None]
    upper, lower = abs((poles + s) / (poles - s)), abs((poles + s.conj()) / (poles - s.conj()))
    return np.where(s.imag == 0, upper, upper * lower)


def spectrum(poles: Array) -> Array:
    """Fill in and widen a sample of the closed loop's poles, which is sparse and soon outdated."""
    poles = poles[poles.imag >= 0]
    poles = poles[abs(poles).argsort()]
    poles = poles[abs(poles) > 1e-15 * abs(poles[-1])]
    if not len(poles):
        raise Failure("the closed loop was not stable")
    poles = -np.maximum(abs(poles.real), 1e-6 * abs(poles)) + 1j * poles.imag
    logs = np.log(-poles.conj())
    between = -np.exp(logs[:-1] + np.arange(1, 4)[:, None] / 4 * np.diff(logs)).conj().ravel()
    return np.concatenate([[poles[0].real / 2, 1.2 * poles[-1]], poles, between])


@dataclass
class Prices:
    """The time to factorise for one shift, to sweep with one, and for a pass as such."""

    factor: float
    sweep: float
    overhead: float
    most: int
    """The number of shifts that memory allows."""
    batch: bool
    """Whether one call solves for many shifts."""

    def of(self, pairs: int, passes: float, reals: int = 0) -> float:
        """Return the time for a gain."""
        sweep = (pairs + 0.4 * reals) * self.sweep + self.overhead
        return (pairs + 0.7 * reals) * self.factor + math.ceil(passes) * sweep


def choose(poles: Array, targets: Array, prices: Prices, paid: Array) -> tuple[Array, float]:
    """Return the cheapest shifts, and number of passes, that bring |r| to `targets` on `poles`.

    Each new shift mirrors the pole that is damped least so far (Penzl, 2000). The shifts start
    with `paid`, whose factors exist.
    """
    poles, needed = poles[targets < 1], np.log(targets[targets < 1])
    candidates = as_shifts(poles, prices.batch)
    table = damping(candidates, poles)
    order = [] if len(paid) else [int(table.max(axis=1).argmin())]
    left = damping(np.append(paid, candidates[order]), poles).prod(axis=0)
    options = []
    while True:
        repeats = needed / np.log(left.clip(1e-300, 1 - 1e-12))
        worst, count = int(repeats.argmax()), len(paid) + len(order)
        # The error estimate compares one pass with the next, so there are at least two.
        passes = max(2, float(repeats[worst]))
        reals = 0 if prices.batch else int((np.append(paid, candidates[order]).imag == 0).sum())
        options.append((prices.of(count - reals, passes, reals), len(order), passes))
        if passes == 2 or count >= prices.most or worst in order:
            break
        order.append(worst)
        left *= table[worst]
    _, new, passes = min(options)
    return np.append(paid, candidates[order[:new]]), passes

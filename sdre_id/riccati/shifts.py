"""The decay rates s of the exponentials e^(−st) that stand in for the closed loop's response.

Shifts come in conjugate pairs, of which only the upper one is stored. A pass through them
multiplies a mode with eigenvalue λ by r(λ) = Π (λ + s̄)/(λ − s), which is small where the shifts
mirror the spectrum.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..checks import Array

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
        self.shifts = shifts
        both = np.concatenate([shifts, shifts.conj()])
        sums, gaps = shifts[:, None] + both, shifts[:, None] - both
        np.fill_diagonal(gaps, 1)
        self.a = (sums / gaps).prod(axis=1)
        self.fit = self.a[:, None] * np.concatenate([self.a, self.a.conj()]) / sums
        self.amplification = abs(self.a / (2 * shifts.real)).max()


@dataclass
class Plan:
    """Shifts in groups, and how many passes through all of them should be enough."""

    shifts: Array
    passes: float
    groups: list[Group]


def make_plan(shifts: Array, passes: float, n: int) -> Plan:
    """Deal the shifts into groups whose members are far enough apart to fit without cancelling."""
    shifts = shifts[abs(shifts).argsort()]
    for count in range(min(len(shifts), math.ceil(len(shifts) * n / BATCH_ROWS)), len(shifts) + 1):
        groups = [Group(shifts[first::count]) for first in range(count)]
        if all(group.amplification < 1e6 / max(n, 100) for group in groups):
            break
    return Plan(shifts, passes, groups)


def as_shifts(poles: Array) -> Array:
    """Return the shifts that mirror `poles`.

    Their real parts keep eight bits. A fine grid's diagonal is so large that subtracting any
    other number from it would round, and the shift would no longer match its weights.
    """
    angle = np.maximum(np.arctan2(abs(poles.imag), abs(poles.real)), LEAST_ANGLE)
    fraction, exponent = np.frexp(abs(poles) * np.cos(angle))
    return np.ldexp(np.round(256 * fraction), exponent - 8) + 1j * abs(poles) * np.sin(angle)


def damping(shifts: Array, poles: Array) -> Array:
    """Return |r(λ)| for each pair of shifts alone, with shape (shifts, poles)."""
    s = shifts[:, None]
    return abs((poles + s) * (poles + s.conj()) / ((poles - s) * (poles - s.conj())))


def spectrum(poles: Array) -> Array:
    """Fill in and widen a sample of the closed loop's poles, which is sparse and soon outdated."""
    poles = poles[poles.imag >= 0]
    poles = poles[abs(poles).argsort()]
    poles = -np.maximum(abs(poles.real), 1e-6 * abs(poles)) + 1j * poles.imag
    between = -np.sqrt(poles[1:] * poles[:-1] + 0j)
    between = between.real + 1j * abs(between.imag)
    return np.concatenate([[poles[0].real / 2, 1.2 * poles[-1]], poles, between])


@dataclass
class Prices:
    """The time to factorise for one shift, to sweep with one, and for a pass as such."""

    factor: float
    sweep: float
    overhead: float
    most: int
    """The number of shifts that memory allows."""

    def of(self, shifts: int, passes: float) -> float:
        """Return the time for a gain."""
        return shifts * self.factor + (passes + 0.3) * (shifts * self.sweep + self.overhead)


def passes_needed(shifts: Array, poles: Array, target: float) -> float:
    """Return how many passes through `shifts` bring |r| down to `target` on `poles`."""
    return _passes(damping(shifts, poles).prod(axis=0).max(), target)


def _passes(worst: float, target: float) -> float:
    return math.log(target) / math.log(min(max(worst, target), 1 - 1e-12))


def choose(poles: Array, target: float, prices: Prices) -> tuple[Array, float]:
    """Return the cheapest shifts, and number of passes, that bring |r| to `target` on `poles`.

    Each new shift mirrors the pole that is damped least so far (Penzl, 2000).
    """
    candidates = as_shifts(poles)
    table = damping(candidates, poles)
    order = [int(table.max(axis=1).argmin())]
    left = table[order[0]].copy()
    options = []
    while True:
        worst = int(left.argmax())
        passes = _passes(left[worst], target)
        options.append((prices.of(len(order), passes), len(order), passes))
        if passes == 1 or len(order) == prices.most or worst in order:
            break
        order.append(worst)
        left *= table[worst]
    _, count, passes = min(options)
    return candidates[order[:count]], passes

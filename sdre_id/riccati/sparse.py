"""Gains for a sequence of sparse models: a survey when needed, and otherwise sweeps alone."""

import math

import numpy as np

from ..checks import Array, Matrix
from ..linalg import Band, Scattered, as_band
from .common import Gain, norm
from .forecast import Forecast
from .shifts import Plan
from .survey import Survey
from .sweeps import Sweeps
from .weights import StateCost

SURVEY_PRICE = 6
"""A survey takes about as long as this many gains."""


class SparseNewton:
    """Keeps the shifts, and a forecast of K, from one equation to the next."""

    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.forecast: Forecast | None = None
        self.waste = 0.0

    def solve(self, A: Matrix, B: Array, cost: StateCost, budget: float) -> Gain:
        """Return the gain for R = I. Raises `TooSlow` if gains would take over `budget` µs each."""
        band = as_band(A)
        B = B + 1e-60 * norm(B)  # Solves would decay from exact zeros into slow denormal numbers.
        gain = self._continue(band or Scattered(A), B, cost)
        if gain is None:
            self.plan, self.waste = None, 0.0
            gain, self.plan = Survey(A, band, B, cost, budget).run()
        if self.forecast is None:
            self.forecast = Forecast(gain.K)
        self.forecast.add(gain.K)
        return gain

    def _continue(self, A: Band | Scattered, B: Array, cost: StateCost) -> Gain | None:
        # Shifts that have aged cost extra passes. They stay until a survey would have paid.
        if self.plan is None or self.forecast is None or self.waste > SURVEY_PRICE:
            return None
        try:
            sweeps = Sweeps(A, B, cost, self.plan)
            gain = sweeps.newton(self.forecast.next())
        except np.linalg.LinAlgError:
            self.forecast = None
            return None
        self.waste += max(
            0, sweeps.length / len(self.plan.groups) / math.ceil(self.plan.passes) - 1
        )
        return gain

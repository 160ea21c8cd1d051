"""Newton's method on the gain alone, for a sparse A. No n × n matrix is formed.

For a stabilising K, with F = A − BK and W = Q + KᵀK, the next gain is BᵀP with

    P x₀ = ∫ e^(Fᵀt) W x(t) dt,    x(t) = e^(Ft) x₀.

A forward sweep fits x(t) by exponentials e^(−st), from the shifted solves (F − sI)⁻¹x₀. A backward
sweep integrates each of them, by a transposed solve. This is the ADI iteration, applied to the
columns of B. It leaves out exactly r(F)ᵀP r(F)x₀, with the rational function r of `shifts`.
"""

import math
from functools import cached_property, partial

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..checks import Array
from ..linalg import Band, Scattered
from .common import TOLERANCE, Failure, Gain, error_after, error_by_residual, gain_scale, norm
from .decay import Decay, Smoother
from .shifts import Plan
from .stages import Stage, Weigh
from .weights import StateCost


class Sweeps:
    """The stages of a plan for one pair (A, B), each factorised when it is first needed."""

    def __init__(self, A: Band | Scattered, B: Array, cost: StateCost, plan: Plan) -> None:
        self.A, self.B, self.cost, self.plan = A, B, cost, plan
        self.stages: list[Stage] = []
        self.dtype = complex if isinstance(A, Band) else float  # spares casts in each product
        # A plane's few, mostly real shifts damp unevenly, so its estimates get wider margins.
        self.caution, self.slack = (1, 0.02) if isinstance(A, Band) else (3, 0.2)
        self.length = 0  # the stages in the latest forward sweep
        self.smoother = Smoother(A, plan.cutoff) if plan.cutoff else None
        self.probe = self.smoother(self.smoother(plan.probe)) if self.smoother else plan.probe

    def stage(self, index: int) -> Stage:
        """Return a stage. The plan repeats for as long as is needed."""
        index %= len(self.plan.groups)
        if index == len(self.stages):
            self.stages.append(Stage(self.A, self.B, self.plan.groups[index]))
        return self.stages[index]

    def newton(self, K: Array) -> Gain:
        """Return the optimal gain, from a stabilising one."""
        for _ in range(8):
            better, omitted, bound = self.step(K)
            K, change, scale = better, better - K, gain_scale(better, bound)
            step = norm(change) / scale
            error = min(step, error_by_residual(norm(change), self.cost.floor))
            if not error < TOLERANCE:
                # The next step lowers P by the same integral with W = δKᵀδK. That is small, so
                # a part of the passes is enough. They give it to within `slack`.
                weigh = partial(_gram, change.astype(self.dtype))
                groups = len(self.plan.groups)
                passes = round(0.3 * self.length / groups + 0.7)
                correction = self.integrate(K, weigh, None, passes * groups)
                K, size = K - correction, norm(correction) / scale
                error = error_after(size, step) + self.slack * size
            if error < TOLERANCE:
                return Gain(K, _Solution(self, K), "sweeps", error + omitted + self.plan.rounding)
        raise Failure("Newton's method did not converge")

    def step(self, K: Array) -> tuple[Array, float, float]:
        """Return the next gain, the relative part left out, and a bound ‖P‖‖B‖ on its norm."""
        reach = norm(self.B)
        if self.smoother and reach * norm(K) > self.smoother.rate:
            raise Failure("the feedback acts faster than was planned for")
        feedback, groups, loads = K.astype(self.dtype), len(self.plan.groups), []
        weigh = partial(_weigh, self.cost, feedback)
        x = np.concatenate([self.B.T, self.probe])
        decay = Decay(self.B.T, groups, self.cost, self.smoother)
        for index in range(math.ceil((3 + 2 * self.plan.passes) * groups)):
            stage = self.stage(index)
            y = stage.spread(x) if index else np.concatenate([stage.response, stage.spread(x[-1:])])
            y, load, change = stage.forward(y, feedback, weigh)
            x = x + change
            loads.append((stage, load[:-1].copy()))
            omitted = self.caution * decay.record(x, y, load) / gain_scale(K, decay.trace * reach)
            if omitted < TOLERANCE:
                self.length = len(loads)
                return _backward(loads), omitted, decay.trace * reach
        raise Failure("the closed loop's response did not decay")

    def integrate(self, K: Array, weigh: Weigh, x: Array | None, length: int) -> Array:
        """Return the integral over `length` stages, for each row of x or else each column of B."""
        feedback, loads = K.astype(self.dtype), []
        for index in range(length):
            stage = self.stage(index)
            y = stage.response if x is None else stage.spread(x)
            _, load, change = stage.forward(y, feedback, weigh)
            x = (self.B.T if x is None else x) + change
            loads.append((stage, load))
        return _backward(loads)


def _gram(K: Array, x: Array) -> Array:
    return np.matvec(K.T, np.matvec(K, x))


def _weigh(cost: StateCost, K: Array, x: Array) -> Array:
    load = cost.times(x)
    load += _gram(K, x)
    return load


def _backward(loads: list[tuple[Stage, Array]]) -> Array:
    stage, load = loads.pop()
    total = stage.backward(load, None)
    for stage, load in reversed(loads):
        total = stage.backward(load, total)
    return total


class _Solution(LinearOperator):
    """The action of P, by one more pair of sweeps for each product."""

    def __init__(self, sweeps: Sweeps, K: Array) -> None:
        self.dtype, self.shape = K.dtype, (K.shape[1], K.shape[1])
        # Few gains are asked for P, so the factors are made again rather than kept.
        self.parts = sweeps.A, sweeps.B, sweeps.cost, sweeps.plan
        self.K, self.length = K, sweeps.length + len(sweeps.plan.groups)

    @cached_property
    def sweeps(self) -> Sweeps:
        return Sweeps(*self.parts)

    def _matmat(self, V: Array) -> Array:
        weigh = partial(_weigh, self.sweeps.cost, self.K)
        return self.sweeps.integrate(self.K, weigh, np.asarray(V, float).T, self.length).T

    def _adjoint(self) -> "_Solution":
        return self

"""Newton's method on the gain alone, for a sparse A. No n × n matrix is formed.

For a stabilising K, with F = A − BK and W = Q + KᵀK, the next gain is BᵀP with

    P x₀ = ∫ e^(Fᵀt) W x(t) dt,    x(t) = e^(Ft) x₀.

A forward sweep fits x(t) by exponentials e^(−st), from the shifted solves (F − sI)⁻¹x₀. A backward
sweep integrates each of them, by a transposed solve. This is the ADI iteration, applied to the
columns of B. It leaves out exactly r(F)ᵀP r(F)x₀, with the rational function r of `shifts`.

A random vector g rides along in the forward sweep. If r(F)g is small then every mode of F decays,
those that B can't reach included, and ‖r(F)g‖ estimates ‖r(F)‖ in the part left out.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..checks import Array, Matrix
from ..linalg import Band, Resolvents
from .common import TOLERANCE, Failure, Gain, error_after, error_by_residual, gain_scale, norm
from .shifts import Group, Plan
from .weights import StateCost

MOST_SOLVES = 2000

DECAYED = 0.01
"""The norm to which the random vector must shrink. Each mode starts with a part of about 1."""


@lru_cache(maxsize=4)
def probe(n: int) -> Array:
    """Return the random vector, of shape (1, n)."""
    return np.random.default_rng(n).standard_normal((1, n))


class Stage:
    """Solves with F − sI for one group of shifts. Arrays have shape (vectors, shifts, n).

    Only A − sI is factorised. The feedback enters by the Sherman-Morrison-Woodbury formula.
    """

    def __init__(self, A: Band | Matrix, B: Array, group: Group) -> None:
        self.group = group
        self.open_loop = Resolvents(A, group.shifts)
        self.m = B.shape[1]
        self.response = self.spread(B.T)
        self.K: Array | None = None

    def spread(self, x: Array, transpose: bool = False) -> Array:
        """Return (A − sI)⁻¹x for each shift and each row of x."""
        copies = np.empty((len(x), len(self.group.shifts), x.shape[1]), complex)
        copies[:] = x[:, None]
        return self.open_loop.solve(copies, transpose)

    def close(self, K: Array) -> None:
        """Prepare (F − sI)⁻¹B = G(I − KG)⁻¹, where G = (A − sI)⁻¹B."""
        if K is self.K:
            return
        self.K, self.K_complex = K, K.astype(complex)
        G = self.response.swapaxes(0, 1)
        loop = G @ self.K_complex.T
        self.closed = G / (1 - loop) if self.m == 1 else np.linalg.inv(np.eye(self.m) - loop) @ G

    def forward(self, y: Array, cost: StateCost) -> tuple[Array, Array, Array]:
        """Turn y = (A − sI)⁻¹x into (F − sI)⁻¹x. Also return W·amplitudes, and r(F)x − x."""
        K = self.K_complex
        y = y + ((y @ K.T).swapaxes(0, 1) @ self.closed).swapaxes(0, 1)
        amplitudes = self.group.fit @ np.concatenate([y, y.conj()], axis=1)
        return y, cost.times(amplitudes) + (amplitudes @ K.T) @ K, 2 * (self.group.a @ y).real

    def backward(self, load: Array, later: Array | None) -> Array:
        """Return Σ (Fᵀ − sI)⁻¹load + r(F)ᵀlater."""
        if later is not None:
            load = load + self.group.a[:, None] * later[:, None]
        load = load + (load.swapaxes(0, 1) @ self.closed.mT).swapaxes(0, 1) @ self.K_complex
        total = 2 * self.open_loop.solve(load, transpose=True).real.sum(axis=1)
        return total if later is None else total + later


class Sweeps:
    """The stages of a plan for one pair (A, B), each factorised when it is first needed."""

    def __init__(self, A: Band | Matrix, B: Array, cost: StateCost, plan: Plan) -> None:
        self.A, self.B, self.cost, self.plan = A, B, cost, plan
        self.stages: list[Stage] = []
        self.opening: Array | None = None
        self.passes = self.bound = 0.0

    def stage(self, index: int) -> Stage:
        index %= len(self.plan.groups)
        if index == len(self.stages):
            self.stages.append(Stage(self.A, self.B, self.plan.groups[index]))
        return self.stages[index]

    def newton(self, K: Array) -> Gain:
        """Return the optimal gain, from a stabilising one."""
        previous = None
        for _ in range(14):
            better, omitted = self.improve(K)
            K, change = better, norm(better - K)
            step = change / gain_scale(K, self.bound)
            error = min(error_after(step, previous), error_by_residual(change, self.cost.floor))
            if error < TOLERANCE:
                # A fresh copy, so that the gain doesn't keep the factors alive.
                P = _Solution(Sweeps(self.A, self.B, self.cost, self.plan), K.copy())
                return Gain(K, P, "sweeps", error + omitted)
            previous = step
        raise Failure("Newton's method did not converge")

    def improve(self, K: Array, V: Array | None = None) -> tuple[Array, float]:
        """Return (PB)ᵀ, or (PV)ᵀ, for the cost P of the gain K, and the relative part left out."""
        start = self.B.T if V is None else V.T
        x = np.concatenate([start, probe(start.shape[1])])
        reach, trace, loads = norm(start), 0.0, []
        groups = len(self.plan.groups)
        for index in range(
            math.ceil(min(2 + 2 * self.plan.passes, MOST_SOLVES / len(self.plan.shifts)) * groups)
        ):
            stage = self.stage(index)
            stage.close(K)
            if index or V is not None:
                y = stage.spread(x)
            else:
                if self.opening is None:
                    self.opening = np.concatenate([stage.response, stage.spread(x[-1:])])
                y = self.opening
            y, load, change = stage.forward(y, self.cost)
            x = x + change
            loads.append((stage, load[:-1]))
            # gᵀPg estimates the trace of P, which bounds its norm.
            trace += 2 * abs(y[-1].ravel().dot(load[-1].ravel()).real)
            left = norm(x[-1])
            scale = gain_scale(K, trace * reach) if V is None else gain_scale(V, 0) * trace or 1
            # The product of the norms overstates the error a hundredfold or more.
            omitted = 0.1 * trace * left * norm(x[:-1]) / scale
            if left < DECAYED and omitted < TOLERANCE:
                break
            if not left < 1e6:
                raise Failure("the closed loop was not stable")
        else:
            raise Failure("the closed loop's response did not decay")
        self.passes = len(loads) / groups
        self.bound = trace * reach
        total = None
        for stage, load in reversed(loads):
            total = stage.backward(load, total)
        assert total is not None
        return total, omitted


class _Solution(LinearOperator):
    """The action of P, by one more pair of sweeps for each product."""

    def __init__(self, sweeps: Sweeps, K: Array) -> None:
        self.dtype, self.shape = K.dtype, (K.shape[1], K.shape[1])
        self.sweeps, self.K = sweeps, K

    def _matmat(self, V: Array) -> Array:
        return self.sweeps.improve(self.K, np.asarray(V, float))[0].T

    def _adjoint(self) -> "_Solution":
        return self

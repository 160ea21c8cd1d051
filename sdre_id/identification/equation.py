"""The library's equation in weak form, with the freedom to fit any plant's discretisation."""

from typing import Any

import numpy as np

from ..checks import Array
from ..models import Library
from . import mismatch, windows
from .posterior import unknown
from .stretch import Stretch

CHUNK = 2**13
"""Values of the state that are evaluated at once: few enough to stay in the cache."""


class Equation:
    """The residual of one transition, averaged against each window in space:

        r = Δx − (trapezoid + a·tilt + b·bend) of [Σ μ_j (F_j + c·S_j) + Bu + Σ e_i E_i u].

    `Stretch.rules` defines the rules in time, and `mismatch` the truncation errors S_j and the
    edges E_i. Implicit Euler on the library's grid has a = 1 and b = c = e = 0. The exact PDE has
    a = 0 and b = c = 1. The data choose, so the P parameters are θ = (b, c, e…, a, μ…), where μ
    leaves out the known coefficients.

    All of this is linear in Q quantities: x, the F_j, Bu, the E_i u, the S_j, and the powers of x
    by which noise biases the F_j.
    """

    def __init__(self, library: Library, B: Any) -> None:
        self.library = library
        self.windows = windows.in_space(library)
        self._W, n = self.windows.matrix.T, library.states
        self.fixed = library.model({}, B).fixed
        constant = None if self.fixed is None or callable(B) else self.fixed.B(np.zeros(n))
        self._B = np.zeros((n, 0)) if constant is None else constant
        edges, self._edge_inputs = mismatch.edges(library.grid, self._B)
        self._edges = edges @ self._W
        self._rough, self._sharper = mismatch.sharper(library)
        self._powers = mismatch.powers(library)

        p, e, s = len(library), len(edges), len(self._rough)
        self.known = library.vector({})
        self.free = unknown(library)
        self.diffusion = mismatch.damping(library)[self.free] == 2
        self.tilt = 2 + e  # the position of a in θ
        self.size = self.tilt + 1 + len(self.free)
        # Rows: each F_j, Bu and each E_i u. Columns: the quantities.
        self._terms = np.eye(p + 1 + e, p + 2 + e + s + len(self._powers), k=1)
        self._truncation, self._bias = np.zeros((2, *self._terms.shape))
        self._truncation[self._rough, p + 2 + e + np.arange(s)] = 1
        for i, (j, q) in enumerate(self._powers.items()):
            self._bias[j, p + 2 + e + s + i] = q * (q - 1) / 2

    def quantities(self, x: Array, u: Array) -> Array:
        """Return the windowed quantities, shape (Q, F, K), for x of shape (F, n) and u (F, m)."""
        result, p = np.zeros((self._terms.shape[1], len(x), self._W.shape[1])), len(self.known)
        edges = slice(p + 2, len(self._terms) + 1)
        result[edges] = u.T[self._edge_inputs, :, None] * self._edges[:, None]
        for part in _chunks(x):
            y, v, out = x[part], u[part], result[:, part]
            F = self.library.columns(y, v)
            out[0], out[1 : p + 1] = y @ self._W, self._project(F)
            if self.fixed is not None:
                out[p + 1] = self.push(y, v) @ self._W
            if self._sharper:
                sharp = self._project(self._sharper.columns(y, v))
                out[edges.stop : edges.stop + len(sharp)] = sharp - out[1:][self._rough]
            for i, q in enumerate(self._powers.values(), -len(self._powers)):
                out[i] = out[0] if q == 3 else (y if q > 2 else y[:1]) ** (q - 2) @ self._W
        return result

    def _project(self, columns: Array) -> Array:
        flat = columns.reshape(-1, columns.shape[2]) @ self._W
        return flat.reshape(*columns.shape[:2], -1).transpose(1, 0, 2)

    def push(self, x: Array, u: Array) -> Array:
        """Return B(x) u, shape (F, n)."""
        if self._B.size:
            return u @ self._B.T
        if self.fixed is None:
            return np.zeros_like(x)
        return np.array([self.fixed.f(*pair) for pair in zip(x, u, strict=True)])

    def sample(self, stretch: Stretch, theta: Array | None) -> tuple[Array, Array, Array]:
        """Return the quantities at V points, (Q, V, K), and two forms of the `Stretch.rules`.

        The first, (4, T, V), applies to those values, and the second, (4, T, frames), to anything
        that depends on the frame alone. `theta`, if there is one, gives the input terms' gains.
        """
        x, u, starts, T = stretch.frames, stretch.inputs, stretch.starts, len(stretch)
        start, end, kink = stretch.rules()
        by_frame = stretch.by_frame(start, end)
        if (u == u[0]).all():
            return self.quantities(x, np.repeat(u[:1], len(x), axis=0)), by_frame, by_frame
        # A new input changes x' by B Δu at once, and so the slope of every quantity.
        joints, h = x[starts[1:]], 1e-4 * stretch.steps.min()
        jumps = self.push(joints, du := np.diff(u, axis=0))
        mu = self.coefficients(theta)
        for j in self.library.input_terms:
            part = self.library.parts[j]
            jumps += mu[j] * np.array([part.B(y) @ v for y, v in zip(joints, du, strict=True)])
        points = np.concatenate([x[starts], x[starts + 1], joints + h * jumps])
        values = self.quantities(points, np.concatenate([u, u, u[1:]]))
        values[:, 2 * T :] = (values[:, 2 * T :] - values[:, 1:T]) / h
        return values, np.concatenate([start, end, kink], axis=2), by_frame

    def coefficients(self, theta: Array | None) -> Array:
        """Return the coefficients of the whole library, shape (p,). With no θ, the known ones."""
        mu = self.known.copy()
        mu[self.free] = 0 if theta is None else theta[self.tilt + 1 :]
        return mu

    def mixing(self, theta: Array, variance: float) -> tuple[Array, Array]:
        """Return the weights of the rules, (P + 2, 4), and of the quantities, (P + 2, Q).

        Row i < P gives −∂r/∂θ_i, and the last two rows give two parts that add up to r.
        `variance` is that of the sensor noise.
        """
        (b, c), a, p = theta[:2], theta[self.tilt], len(self.known)
        coefficients = np.concatenate([self.coefficients(theta), [1], theta[2 : self.tilt]])
        terms = self._terms + c * self._truncation - variance * self._bias
        rate, x = coefficients @ terms, np.eye(1, terms.shape[1])
        space = [[rate, coefficients @ self._truncation], terms[p + 1 :], [rate]]
        time = np.full((self.size + 2, 4), [0, 1, a, b])
        time[[0, self.tilt, -1]] = [[0, 0, 0, 1], [0, 0, 1, 0], [1, 0, 0, 0]]
        return time, np.concatenate([*space, terms[self.free], [-rate], x])

    def regression(self, sums: Array, time: Array, space: Array) -> Array:
        """Return −∂r/∂θ and then r, shape (P + 1, T, K), from a `mixing`.

        `sums` holds each rule of each quantity, shape (4, Q, T, K).
        """
        flat = sums.reshape(4, sums.shape[1], -1)
        columns = space[:-1] @ (time[1] @ sums.reshape(4, -1)).reshape(flat.shape[1:])
        columns[0], columns[self.tilt] = space[0] @ flat[3], space[0] @ flat[2]
        columns[-1] += flat[0, 0]
        return columns.reshape(-1, *sums.shape[2:])

    def misfit(self, stretch: Stretch, coefficients: Array, theta: Array) -> tuple[Array, Array]:
        """Return a quick r, without b and c, and the size of its parts. Both have shape (T, K)."""
        x, u, starts = stretch.frames, stretch.inputs, stretch.starts
        right = (1 + theta[self.tilt]) / 2
        if self.library.inputs:
            ends = (
                self._rate(coefficients, x[starts], u),
                self._rate(coefficients, x[starts + 1], u),
            )
        else:
            rates = self._rate(coefficients, x, np.zeros((len(x), 0)))
            ends = rates[starts], rates[starts + 1]
        before, change = x[starts], x[starts + 1] - x[starts]
        rate = (1 - right) * ends[0] + right * ends[1] + self.push(before + right * change, u)
        change, rate, level = (np.concatenate([change, rate, before]) @ self._W).reshape(
            3, len(u), -1
        )
        rate += (u[:, self._edge_inputs] * theta[2 : self.tilt]) @ self._edges
        return change - stretch.steps[:, None] * rate, np.abs(change) + 1e-2 * np.abs(level)

    def _rate(self, coefficients: Array, x: Array, u: Array) -> Array:
        return np.concatenate([coefficients @ self.library.columns(x[c], u[c]) for c in _chunks(x)])


def _chunks(x: Array) -> list[slice]:
    count = max(CHUNK // x.shape[1], 1)
    return [slice(start, start + count) for start in range(0, len(x), count)]

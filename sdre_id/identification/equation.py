"""The library's equation in weak form, with the freedom to fit any plant's discretisation."""

from typing import Any

import numpy as np

from ..checks import Array
from ..models import Library
from . import mismatch, windows
from .posterior import unknown
from .stretch import Stretch

CHUNK = 2**14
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
        W = self.windows.matrix
        self._W = W.toarray().T if library.states <= 256 else W.T
        self.fixed = library.model({}, B).fixed
        constant = None if self.fixed is None or callable(B) else self.fixed.B(np.zeros(W.shape[1]))
        self._B = np.zeros((W.shape[1], 0)) if constant is None else constant
        edges, self._edge_inputs = mismatch.edges(library.grid, self._B)
        self._edges = edges @ self._W
        self._rough, self._sharper = mismatch.sharper(library)
        self._powers = mismatch.powers(library)

        p, e, s = len(library), len(edges), len(self._rough)
        self.known = library.vector({})
        self.free = unknown(library)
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
        result = np.empty((self._terms.shape[1], len(x), self._W.shape[1]))
        edges = slice(len(self.library) + 2, len(self._terms) + 1)
        result[edges] = u.T[self._edge_inputs, :, None] * self._edges[:, None]
        count = max(CHUNK // x.shape[1], 1)
        for part in (slice(start, start + count) for start in range(0, len(x), count)):
            y, v = x[part], u[part]
            F = self.library.columns(y, v).transpose(1, 0, 2)
            blocks = [y[None], F, self.push(y, v)[None]]
            if self._sharper:
                blocks.append(self._sharper.columns(y, v).transpose(1, 0, 2) - F[self._rough])
            blocks += [y[None] ** (q - 2) for q in self._powers.values()]
            values = np.concatenate(blocks)
            values = (values.reshape(-1, x.shape[1]) @ self._W).reshape(len(values), len(y), -1)
            result[: edges.start, part], result[edges.stop :, part] = np.split(
                values, [edges.start]
            )
        return result

    def push(self, x: Array, u: Array) -> Array:
        """Return B(x) u, shape (F, n)."""
        if self._B.size:
            return u @ self._B.T
        if self.fixed is None:
            return np.zeros_like(x)
        return np.array([self.fixed.f(*pair) for pair in zip(x, u, strict=True)])

    def sums(self, stretch: Stretch, theta: Array | None) -> Array:
        """Return the four `Stretch.rules` of every quantity, shape (4, Q, T, K).

        `theta` is an earlier estimate, if there is one. It gives the gains of the input terms.
        """
        x, u, starts, T = stretch.frames, stretch.inputs, stretch.starts, len(stretch)
        if (u == u[0]).all():
            values = self.quantities(x, np.broadcast_to(u[0], (len(x), u.shape[1])))
            return stretch.rules(values[:, starts], values[:, starts + 1])
        # A new input changes x' by B Δu at once, and so the slope of every quantity.
        joints, h = x[starts[1:]], 1e-4 * stretch.steps.min()
        jumps = self.push(joints, du := np.diff(u, axis=0))
        mu = self.coefficients(theta)
        for j in self.library.input_terms:
            part = self.library.parts[j]
            jumps += mu[j] * np.array([part.B(y) @ v for y, v in zip(joints, du, strict=True)])
        moved = joints + h * jumps
        values = self.quantities(
            np.concatenate([x[starts], x[starts + 1], moved]), np.concatenate([u, u, u[1:]])
        )
        kinks = (values[:, 2 * T :] - values[:, 1:T]) / h
        return stretch.rules(values[:, :T], values[:, T : 2 * T], kinks)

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
        """Return −∂r/∂θ and then r, shape (P + 1, T, K), from `sums` and a `mixing`."""
        flat = sums.reshape(4, sums.shape[1], -1)
        columns = space[:-1] @ (time[1] @ sums.reshape(4, -1)).reshape(flat.shape[1:])
        columns[0], columns[self.tilt] = space[0] @ flat[3], space[0] @ flat[2]
        columns[-1] += flat[0, 0]
        return columns.reshape(-1, *sums.shape[2:])

    def misfit(self, stretch: Stretch, coefficients: Array, theta: Array) -> tuple[Array, Array]:
        """Return a quick r, without b and c, and the size of its parts. Both have shape (T, K)."""
        u, a = stretch.inputs, theta[self.tilt]
        ends = stretch.frames[stretch.starts + np.array([[0], [1]])]
        x, held = ends.reshape(-1, ends.shape[2]), np.concatenate([u, u])
        rates = self.push(x, held)
        count = max(CHUNK // x.shape[1], 1)
        for part in (slice(start, start + count) for start in range(0, len(x), count)):
            rates[part] += coefficients @ self.library.columns(x[part], held[part])
        left, right = rates.reshape(ends.shape)
        parts = np.concatenate(
            [ends[1] - ends[0], (1 - a) / 2 * left + (1 + a) / 2 * right, ends[0]]
        )
        change, rate, level = (parts @ self._W).reshape(3, len(u), -1)
        rate += (u[:, self._edge_inputs] * theta[2 : self.tilt]) @ self._edges
        return change - stretch.steps[:, None] * rate, np.hypot(change, 1e-2 * level)

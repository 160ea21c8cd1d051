"""Typed ODEs, in which each quantity is one compiled function of all the states."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sympy import Expr, S, Symbol

from ...checks import Array, Matrix
from .factors import Factors
from .formulas import compiled, gradient
from .typed import Typed


class Table:
    """An array of that `shape`, some of whose entries are expressions."""

    def __init__(
        self,
        arguments: tuple[Symbol, ...],
        states: int,
        shape: tuple[int, ...],
        entries: Mapping[Any, Expr],
        slopes: bool = True,
    ) -> None:
        entries = {index: entry for index, entry in entries.items() if entry != 0}
        self._formulas = compiled(arguments, states, tuple(entries.values()), slopes)
        self._shape, self.empty = shape, not entries
        self._places = np.array([np.ravel_multi_index(i, shape) for i in entries], dtype=np.intp)

    def __call__(self, prepared: Any, x: Array, u: Array | None, m: int) -> Array:
        """Return the array, or a batch of them. The equations use the first m inputs."""
        theta, t, numbers = prepared
        if x.ndim == 1 and numbers:
            inputs = [0.0] * m if u is None else u.tolist()[:m]
            result = np.zeros(self._shape)
            result.put(self._places, self._formulas.of_numbers(*x.tolist(), *inputs, *numbers))
            return result
        inputs = np.zeros(m) if u is None else _by_entry(u)[:m]
        result = np.zeros((*x.shape[:-1], math.prod(self._shape)))
        values = self._formulas(*_by_entry(x), *inputs, *theta, np.asarray(t))
        for place, value in zip(self._places.tolist(), values, strict=True):
            result[..., place] = value
        return result.reshape(*x.shape[:-1], *self._shape)


def _by_entry(vectors: Array) -> Array:
    return vectors.transpose(-1, *range(vectors.ndim - 1))


class Ordinary(Typed):
    """Equations whose states are all scalars."""

    def _build(self) -> None:
        eq = self.equations
        x = [eq.symbol("scalar", name) for name in eq.rates]
        u = [eq.symbol("input", name) for name in eq.input_names]
        theta = [eq.symbol("parameter", term.name) for term in eq.terms]
        arguments, n = (*x, *u, *theta, eq.symbol("time", "t")), len(x)

        def table(rows: list[Mapping[Symbol, Expr]], by: list[Symbol], flip: bool = False) -> Table:
            where = {symbol: j for j, symbol in enumerate(by)}
            entries = {
                (where[symbol], i) if flip else (i, where[symbol]): row[symbol]
                for i, row in enumerate(rows)
                for symbol in sorted(row.keys() & where.keys(), key=where.__getitem__)
            }
            return Table(arguments, n, (len(by), n) if flip else (n, len(by)), entries)

        rates, no_input = list(eq.rates.values()), dict.fromkeys(u, S.Zero)
        slopes, factors = [gradient(rate) for rate in rates], Factors(self.ranks, {})
        A, c = zip(*(factors.split(rate.xreplace(no_input)) for rate in rates), strict=True)
        self._f, self._c = (
            Table(arguments, n, (n,), {(i,): entry for i, entry in enumerate(entries)}, False)
            for entries in (rates, c)
        )
        self._A, self._B = table(list(A), x), table(slopes, u)
        self._J, self._columns = table(slopes, x), table(slopes, theta, flip=True)

    def prepare(self, theta: Array, t: Any) -> Any:
        return theta, t, [*theta.tolist(), t] if isinstance(t, float) else None

    def rate(self, prepared: Any, x: Array, u: Array | None) -> Array:
        return self._f(prepared, x, u, self.inputs)

    def columns(self, prepared: Any, x: Array, u: Array | None) -> Array:
        return self._columns(prepared, x, u, self.inputs)

    def jacobian(self, prepared: Any, x: Array, u: Array | None) -> Matrix:
        return self._J(prepared, x, u, self.inputs)

    def matrix(self, prepared: Any, x: Array) -> Matrix:
        return self._A(prepared, x, None, self.inputs)

    def input_matrix(self, prepared: Any, x: Array) -> Array:
        return self._B(prepared, x, None, self.inputs)

    def constant(self, prepared: Any) -> Array | None:
        origin = np.zeros(len(self.space.names))
        return None if self._c.empty else self._c(prepared, origin, None, self.inputs)

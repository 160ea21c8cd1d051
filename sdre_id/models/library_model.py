"""The model that a library and its coefficients give."""

from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, Matrix
from .model import Model, zeros

if TYPE_CHECKING:
    from .library import Library


class LibraryModel(Model):
    """The system x' = Σ_j μ_j F_j(x, u) + B u. `Library.model` makes it.

    Attributes:
        library: The `Library` of the terms F_j.
        coefficients: μ, shape (p,).
        fixed: The `Model` that holds B alone, or None if there is no B.
    """

    states: int

    def __init__(self, library: "Library", coefficients: Array, B: Any) -> None:
        super().__init__(grid=library.grid, states=library.states)
        self.library = library
        self.fixed = None if B is None else Model(B=B, grid=self.grid, states=self.states)
        self._inputs = library.inputs if self.fixed is None else library.input_count(self.fixed)
        self._set(coefficients)

    def with_coefficients(self, coefficients: Array) -> "LibraryModel":
        """Return this model with other, checked coefficients of shape (p,)."""
        other = object.__new__(LibraryModel)  # as copy.copy, in a tenth of the time
        other.__dict__.update(self.__dict__)
        other._set(coefficients)
        return other

    def _set(self, coefficients: Array) -> None:
        library, self._assembly = self.library, self.library.assembly
        self.coefficients = coefficients
        self._parts = [(coefficients[j], part) for j, part in library.parts.items()]
        constants = [mu * part.c for mu, part in self._parts if part.c is not None]
        if self._assembly:
            self._table = self._assembly.table(coefficients[library.assembled])
            constants.append(self._assembly.constant(self._table))
        constants = [c for c in constants if c is not None]
        self._c = reduce(add, constants) if constants else None
        if self.fixed is not None:
            self._parts.append((1.0, self.fixed))
        arrays = [mu * p._A for mu, p in self._parts if not (p._A is None or callable(p._A))]
        self._constant_A: Matrix = reduce(add, arrays) if arrays else None
        self._constant_B: Array | None = None

    @property
    def inputs(self) -> int:
        """The number of inputs m."""
        return self._inputs

    @property
    def depends_on_state(self) -> bool:
        return self._assembly is not None or any(p.depends_on_state for _, p in self._parts)

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        x = np.asarray(x, dtype=float)
        u = None if u is None else np.asarray(u, dtype=float)
        rate = self._assembly.rate(self._table, x, u) if self._assembly else np.zeros(len(x))
        for mu, part in self._parts:
            rate += mu * part.f(x, u)
        return rate

    def jacobian(self, x: ArrayLike, u: ArrayLike | None = None, *, exact: bool = True) -> Matrix:
        x = np.asarray(x, dtype=float)
        u = None if u is None else np.asarray(u, dtype=float)
        parts = [mu * p.jacobian(x, u, exact=exact) for mu, p in self._parts if p.depends_on_state]
        if self._assembly:
            parts.append(self._assembly.jacobian(self._table, x, u))
        return reduce(add, parts) if parts else zeros(len(x))

    def _state_part(self, x: Array) -> Matrix:
        A = self._constant_A
        for mu, part in self._parts:
            if callable(part._A):
                A = mu * part._state_part(x) if A is None else A + mu * part._state_part(x)
        if self._assembly:
            assembled = self._assembly.matrix(self._table, x)
            return assembled if A is None else A + assembled
        return zeros(len(x)) if A is None else A

    def _input_part(self, x: Array) -> Array:
        if self._constant_B is not None:
            return self._constant_B
        B = np.zeros((len(x), self._inputs))
        for mu, part in self._parts:
            if part._B is not None:
                B += mu * part._input_part(x)
        if self._assembly and self._assembly.inputs:
            B[:, : self._assembly.inputs] += self._assembly.input_matrix(self._table, x)
        elif not any(callable(part._B) for _, part in self._parts):
            self._constant_B = B
        return B

    def __repr__(self) -> str:
        pairs = zip(self.library.names, self.coefficients, strict=True)
        return f"Model({', '.join(f'{name}: {mu:.6g}' for name, mu in pairs if mu)})"

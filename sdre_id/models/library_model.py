"""The model that a library gives for one set of coefficients."""

from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError
from .jacobians import zeros
from .model import Model, arguments, generic_state


class LibraryModel(Model):
    """The system x' = f(x, u, θ) + B u of a library. For a list of terms, θ = μ.

    `Library.model` makes it.

    Attributes:
        library: The `Library` of f.
        coefficients: θ, shape (p,).
        fixed: The `Model` that holds B alone, or None if there is no B.
    """

    states: int

    def __init__(self, library: Any, coefficients: Array, B: Any) -> None:
        super().__init__(states=library.space)
        self.library, self.parameters, self._system = library, library.names, library._system
        self.fixed = None if B is None else Model(B=B, states=self.space)
        self._inputs = library.inputs if self.fixed is None else library.input_count(self.fixed)
        if system := self._system:
            self.depends_on_time, self.input_names = system.depends_on_time, system.input_names
            if self.fixed is not None and library._whole:
                self._system = system.driven(self.fixed.B(generic_state(self.states)))
        self._set(coefficients, 0.0)
        varies = system is not None and system.inputs > 0 and system.B_varies
        self._B_varies = varies or any(callable(part._B) for _, part in self._parts)

    def with_coefficients(self, coefficients: Array) -> Self:
        return self._copy(coefficients, self.time)

    def at(self, t: ArrayLike) -> Self:
        if not self.depends_on_time:
            return self
        t = checks.array("t", t)
        return self._copy(self.coefficients, t if t.ndim else t.item())

    def _copy(self, coefficients: Array, t: Any) -> Self:
        other = object.__new__(type(self))  # as copy.copy, in a tenth of the time
        other.__dict__.update(self.__dict__)
        other.__dict__.pop("c", None)
        other._set(coefficients, t)
        return other

    def _set(self, coefficients: Array, t: Any) -> None:
        library, self.coefficients, self.time = self.library, coefficients, t
        self._parts: list[tuple[Any, Model]] = [
            (coefficients[j], part) for j, part in library._parts.items()
        ]
        if self._system:
            self._table = self._system.prepare(coefficients[library._assembled], t)
        if self.fixed is not None:
            self._parts.append((1.0, self.fixed))
        arrays = [mu * p._A for mu, p in self._parts if not (p._A is None or callable(p._A))]
        self._constant_A: Matrix = reduce(add, arrays) if arrays else None
        self._constant_B: Array | None = None

    @cached_property
    def c(self) -> Array | None:
        """The constant term, shape (n,), or None if there is none."""
        constants = [mu * part.c for mu, part in self._parts if part.c is not None]
        if self._system and (c := self._system.constant(self._table)) is not None:
            constants.append(c)
        return reduce(add, constants) if constants else None

    @property
    def inputs(self) -> int:
        """The number of inputs m."""
        return self._inputs

    @property
    def constant_B(self) -> Array | None:
        return None if self._B_varies else super().constant_B

    @property
    def depends_on_state(self) -> bool:
        return self._system is not None or any(p.depends_on_state for _, p in self._parts)

    def parameter_jacobian(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        if self._system and self.library._whole:
            return self._system.columns(self._table, *arguments(self.space, x, u)).mT
        return self.library.columns(x, u).mT

    def refined(self, factor: int, B: Any = None) -> "LibraryModel":
        """Return this model in `Library.refined`, with the `B` given or its own interpolated."""
        library = self.library.refined(factor)
        if B is None and library is self.library:
            return self
        if B is None and self.fixed is not None:
            if (B := self.fixed.constant_B) is None:
                raise InputError("B is a function of the coarse state; pass refine=1, or B=.")
            B = self.space.interpolate(B, library.space, degree=1)
        return library.model(self.coefficients, B)

    def guessed_B(self, x: Array, dt: float) -> Array:
        """Return B(x), shape (n, m), with 1 for each unknown gain that is still zero.

        An input at an end acts through every term with a derivative, so a 1 for each would give it
        a sign and a size that depend on the unit of length. Here the inflow carries it, and
        diffusion or else the lowest derivative, each by about one node in the time `dt`.
        """
        library, guess = self.library, np.where(self.coefficients != 0, self.coefficients, 1.0)
        h = min((axis.spacing for axis in self.space.axes), default=1.0)
        if self._system and any(e.input is not None for a in self.space.axes for e in a.ends):
            terms = [library.terms[j] for j in library._assembled]
            ranks = [(not t.central, t.order == 0, t.order != 2, t.degree, t.order) for t in terms]
            level, ones = np.ones(self.states), np.ones(self.inputs)
            change = self.parameter_jacobian(level, ones) - self.parameter_jacobian(level)
            signs = np.sign(change.sum(axis=0))[library._assembled]
            signs *= [rank == min(ranks) for rank in ranks]
            guess[library._assembled] = signs * h ** np.array([t.order for t in terms]) / dt
        for name, sign in library.upwind.items():
            guess[library.index(name)] = sign * h / dt
        known = [term.name in library.known or not term.linear for term in library.terms]
        return self.with_coefficients(np.where(known, self.coefficients, guess)).B(x)

    def _f(self, x: Array, u: Array | None) -> Array:
        rate = self._system.rate(self._table, x, u) if self._system else np.zeros(x.shape)
        for mu, part in self._parts:
            if part is not self.fixed:
                rate += mu * part._f(x, u)
            elif u is not None:
                rate += part._forcing(x, u)
        return rate

    def _jacobian(self, x: Array, u: Array | None, exact: bool) -> Matrix:
        parts = [mu * p._jacobian(x, u, exact) for mu, p in self._parts if p.depends_on_state]
        if self._system:
            parts.append(self._system.jacobian(self._table, x, u))
        return reduce(add, parts) if parts else zeros(len(x))

    def _state_part(self, x: Array) -> Matrix:
        A = self._constant_A
        for mu, part in self._parts:
            if callable(part._A):
                A = mu * part._state_part(x) if A is None else A + mu * part._state_part(x)
        if self._system:
            assembled = self._system.matrix(self._table, x)
            return assembled if A is None else A + assembled
        return zeros(len(x)) if A is None else A

    def _input_part(self, x: Array) -> Array:
        if self._constant_B is not None:
            return self._constant_B
        B = np.zeros((len(x), self._inputs))
        for mu, part in self._parts:
            if part._B is not None:
                B += mu * part._input_part(x)
        if self._system and self._system.inputs:
            B[:, : self._system.inputs] += self._system.input_matrix(self._table, x)
        if not self._B_varies:
            self._constant_B = B
        return B

    def __repr__(self) -> str:
        pairs = zip(self.library.names, self.coefficients, strict=True)
        values = f"Model({', '.join(f'{name}: {mu:.6g}' for name, mu in pairs if mu)})"
        equations = self._system and self._system.describe(latex=False)
        return f"{values}\n{equations}" if equations else values

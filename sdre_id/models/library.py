"""Libraries of candidate terms, and the models that their coefficients give."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError
from .assembly import Assembly
from .grid import Grid
from .library_model import LibraryModel
from .space import Space
from .terms import StencilTerm, Term, parse
from .upwind import UpwindTerm

MAX_ORDER = 40


class Library(Space):
    """The p candidate terms F_j of an equation x' = Σ_j μ_j F_j(x, u) + B u.

    Args:
        terms: Each a `Term`, a `Source`, or on a grid a string: a power of y times one derivative,
            as in `"y^3"`, `"y^2*y_x"`, `"y_xxxx"`, and in 2-D `"y*y_x1"` or `"laplacian"`.
        grid: The `Grid` of a PDE.
        states: The number of states n of an ODE.
        order: The stencils' accuracy: 2, 4, 6, …, or `"spectral"` on a periodic grid.
        known: Coefficients that are given and not learnt, by name.
        upwind: First-derivative terms to difference upwind, each with the sign of its
            coefficient, as in `{"y*y_x": -1}`.

    Attributes:
        names: The p names, in library order.
        inputs: The number of inputs that act through terms or boundaries; 0 if none do.
    """

    states: int

    def __init__(
        self,
        terms: Iterable[str | Term],
        *,
        grid: Grid | None = None,
        states: int | None = None,
        order: int | str = 2,
        known: Mapping[str, float] | None = None,
        upwind: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(states, grid)
        if grid is None and states is None:
            raise InputError("The library has no size; pass grid= for a PDE or states= for an ODE.")
        if isinstance(terms, str | set) or not isinstance(terms, Iterable):
            raise InputError(f"terms is {terms!r}; pass a list, such as ['y_xx', 'y'].")
        self.order = _order(order, grid)
        self.terms = [self._term(term) for term in terms]
        if not self.terms:
            raise InputError("terms is empty; pass a list, such as ['y_xx', 'y'].")
        self.names = tuple(term.name for term in self.terms)
        self._meanings = [_meaning(term) for term in self.terms]
        for j, name in enumerate(self.names):
            if self._meanings.index(self._meanings[j]) != j or self.names.index(name) != j:
                raise InputError(f"The term {name!r} is in the library twice; drop one.")
        self.known = self.by_name("known", known)
        self.upwind = self.by_name("upwind", upwind)
        for name, sign in self.upwind.items():
            term = self.terms[self.index(name)]
            if grid is None or not isinstance(term, StencilTerm):
                raise InputError(f"upwind has {name!r}; name a string term, such as 'y*y_x'.")
            self.terms[self.index(name)] = UpwindTerm(term, grid, sign)

        # String terms are evaluated together; every other term is a small model of its own.
        built_in = {j: t for j, t in enumerate(self.terms) if isinstance(t, StencilTerm)}
        self.assembled = np.array(list(built_in), dtype=int)
        self.assembly = (
            Assembly([*built_in.values()], grid, self.order) if grid and built_in else None
        )
        self.parts = {j: t.model(self) for j, t in enumerate(self.terms) if isinstance(t, Term)}
        self.input_terms = [
            j for j, t in enumerate(self.terms) if isinstance(t, Term) and "B" in t.parts
        ]
        self.inputs = self.assembly.inputs if self.assembly else 0
        for j in self.input_terms:
            self.inputs = self.input_count(self.parts[j], first=j == self.input_terms[0])

    def __len__(self) -> int:
        return len(self.terms)

    def __repr__(self) -> str:
        space = f"states={self.states}" if self.grid is None else f"grid={self.grid}"
        return f"Library({list(self.names)}, {space})"

    def __contains__(self, name: Any) -> bool:
        return self._find(name) is not None

    def index(self, name: str) -> int:
        """Return the position of a term, however its name is spelt."""
        if (position := self._find(name)) is None:
            raise InputError(f"The library has no term {name!r}; use one of {list(self.names)}.")
        return position

    def _find(self, name: Any) -> int | None:
        with contextlib.suppress(ValueError):  # not a term, or not one of ours
            if isinstance(name, str) and name.strip() in self.names:
                return self.names.index(name.strip())
            if isinstance(name, str) and self.grid:
                return self._meanings.index(_meaning(parse(name, len(self.grid.axes))))
        return None

    def by_name(self, what: str, values: Mapping[str, float] | None) -> dict[str, float]:
        """Return a checked copy of numbers given by term, under the library's own spelling."""
        if not isinstance(values, Mapping | None):
            raise InputError(f"{what} is {values!r}; pass a dict, as in {{{self.names[0]!r}: 1}}.")
        result = {
            self.names[self.index(name)]: checks.number(f"{what}[{name!r}]", value)
            for name, value in (values or {}).items()
        }
        if values and len(result) < len(values):
            raise InputError(f"{what} is {values!r}, which names a term twice; drop one.")
        return result

    def vector(self, coefficients: Mapping[str, float] | ArrayLike) -> Array:
        """Return the coefficients in library order, shape (p,). Missing ones are known or zero."""
        if not isinstance(coefficients, Mapping):
            return checks.vector("coefficients", coefficients, len(self))
        given = self.known | self.by_name("coefficients", coefficients)
        return np.array([given.get(name, 0.0) for name in self.names])

    def model(self, coefficients: Mapping[str, float] | ArrayLike, B: Any = None) -> LibraryModel:
        """Return the `Model` with these coefficients, given by name or with shape (p,).

        `B`, an (n, m) array or a function of x, holds the inputs whose gain is known.
        """
        return LibraryModel(self, self.vector(coefficients), B)

    def columns(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return every F_j(x, u), shape (..., p, n), for x of shape (..., n) and u (..., m)."""
        x = np.asarray(x, dtype=float)
        u = None if u is None else np.asarray(u, dtype=float)
        if self.assembly and not self.parts:
            return self.assembly.columns(x, u)
        result = np.empty((*x.shape[:-1], len(self), self.states))
        if self.assembly:
            result[..., self.assembled, :] = self.assembly.columns(x, u)
        for j, part in self.parts.items():
            result[..., j, :] = part._rates(x, u)
        return result

    def input_count(self, part: Any, *, first: bool = False) -> int:
        """Return the number of columns of `part`'s B, if that fits the library's other inputs."""
        m = part.inputs
        if m < self.inputs or (m > self.inputs and self.input_terms and not first):
            raise InputError(
                f"B of {part.name} has {m} columns, but the library's terms or boundaries use "
                f"{self.inputs} inputs; give every B one column for each input."
            )
        return m

    def _term(self, term: str | Term) -> Term | StencilTerm:
        if isinstance(term, Term):
            return term
        if not isinstance(term, str):
            raise InputError(f"A term is {term!r}; pass a string, a Term or a Source.")
        if self.grid is None:
            raise InputError(f"The term {term!r} needs a grid; pass grid=, or a Term for an ODE.")
        return parse(term, len(self.grid.axes))


def _meaning(term: Term | StencilTerm) -> Any:
    return term.name if isinstance(term, Term) else (term.power, term.derivative)


def _order(order: int | str, grid: Grid | None) -> int | str:
    if isinstance(order, str):
        order = checks.choice("order", order, ["spectral"])
        if grid is None or not all(axis.periodic for axis in grid.axes):
            raise InputError(f"order is 'spectral' on {grid}; use a periodic grid, or order=4.")
        return order
    order = checks.count("order", order, 2)
    if order % 2 or order > MAX_ORDER:
        raise InputError(f"order is {order}; pass an even number up to {MAX_ORDER}, or 'spectral'.")
    return order

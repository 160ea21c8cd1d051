"""What a user's own terms don't declare: the fields among their states, and their stencils.

It decides the windows, the truncation errors and which terms damp. The terms themselves are always
evaluated as the user wrote them.
"""

import contextlib
import copy
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.linalg import norm
from scipy import sparse

from ..checks import Array
from ..errors import InputError
from ..models import Grid, Library, Space, Term
from ..models.terms import StencilTerm
from . import tuning

MATCH = 1e-8  # relative difference up to which a term is a multiple of a string term
ORDERS = 2, 4, 6, 8, "spectral"  # of the stencils that are tried
POWERS = "", "y*", "y^2*", "y^3*"
DERIVATIVES = {
    1: ("y", "y_x", "y_xx", "y_xxx", "y_xxxx"),
    2: ("y", "y_x1", "y_x2", "y_x1x1", "y_x2x2", "laplacian"),
}


@dataclass(frozen=True)
class Multiple(StencilTerm):
    """Stands for a user's term that is `scale` times this string term."""

    scale: float = 1.0

    @property
    def dissipation(self) -> int:
        return int(np.sign(self.scale)) * super().dissipation


def declared(library: Library) -> Library:
    """Return a copy of the library whose `space`, `terms` and `order` say what was found."""
    if not any(isinstance(term, Term) for term in library.terms):
        return library
    result = copy.copy(library)
    if not library.space.axes and (nodes := field_size(library)):
        line = Grid((0, 1), points=nodes, boundary="neumann")
        result.space = Space({f"y{i + 1}": line for i in range(library.states // nodes)})
    if result.space.grid is None:
        return result
    grids = [library.grid]
    if library.grid is None:
        size = library.states
        points = {"periodic": size, "neumann": size, "dirichlet": size + 2}
        grids = [Grid((0, 1), points=count, boundary=kind) for kind, count in points.items()]
    with_strings = any(term.order for term in library.terms)
    most = -1
    for grid, order in product(grids, [library.order] if with_strings else ORDERS):
        # The grid may be too small for the stencils, or the trial state outside a term's domain.
        with contextlib.suppress(InputError, ArithmeticError, ValueError):
            terms = _recognised(library, grid, order)
            if (count := sum(term.order > 0 for term in terms)) > most:
                most, result.terms, result.order = count, terms, order
                result.space = Space.of(None, grid)
    return result


def field_size(library: Library) -> int | None:
    """Return the number of nodes in each field, if the states are equal fields on a line.

    Within a field, a term does at node i + 1 about what it does at node i. So row i + 1 of its
    A(x) at a uniform state is row i, moved by one column, except near the field's ends. Some
    term must also couple neighbours.
    """
    if (n := library.states) < tuning.LEAST_FIELD or library.space.named:
        return None
    irregular, coupled = np.zeros(n - 1, bool), False
    for unit in np.eye(len(library)):
        A = sparse.csr_array(library.model(unit).matrices(np.full(n, tuning.UNIFORM_STATE))[0])
        upper, lower = A[:-1, :-1], A[1:, 1:]
        change, total = abs(lower - upper).sum(axis=1), (abs(lower) + abs(upper)).sum(axis=1)
        irregular |= change > tuning.IRREGULAR * total
        coupled |= bool(A[:, :-1].multiply(A[:, 1:]).count_nonzero() or A.diagonal(1).any())
    joints = np.flatnonzero(irregular) + 1  # each lies just before the state of that number
    for size in range(n, tuning.LEAST_FIELD - 1, -1):
        to_end = np.minimum(joints % size, -joints % size)
        if coupled and n % size == 0 and (to_end <= min(tuning.END_ROWS, size / 4)).all():
            return size
    return None


def _recognised(library: Library, grid: Grid | None, order: int | str) -> list:
    """Return the terms, with a `Multiple` for each that is one on a random state."""
    assert grid is not None
    names = [power + derivative for power in POWERS for derivative in DERIVATIVES[len(grid.axes)]]
    strings = Library(names, grid=grid, order=order)
    x = np.random.default_rng(0).uniform(-1, 1, library.states)
    with np.errstate(all="ignore"):
        candidates, columns = strings.columns(x), library.columns(x)
    terms = list(library.terms)
    taken = {(t.power, t.derivative) for t in terms if isinstance(t, StencilTerm)}
    for j, (string, candidate) in product(
        range(len(terms)), zip(strings.terms, candidates, strict=True)
    ):
        meaning = string.power, string.derivative
        own = isinstance(terms[j], Term) and j not in library.input_terms
        if own and meaning not in taken and (scale := _ratio(columns[j], candidate)):
            terms[j] = Multiple(terms[j].name, *meaning, scale=scale)
            taken.add(meaning)
    return terms


def _ratio(column: Array, candidate: Array) -> float:
    """Return s if `column` = s `candidate`, and otherwise 0."""
    scale = float(column @ candidate / (candidate @ candidate))
    return scale if norm(column - scale * candidate) <= MATCH * norm(column) else 0.0

"""Moving profiles and libraries between a grid and a finer one that contains it."""

import numpy as np
from scipy.interpolate import make_interp_spline

from ..checks import Array
from ..errors import InputError
from ..models import Grid, Library, Source, StencilTerm, Term


def interpolate(values: Array, grid: Grid, fine: Grid, *, degree: int) -> Array:
    """Return profiles of shape (n, ...) on the `fine` grid, by splines of that `degree`.

    Degree 1 keeps the integral of a rough profile, such as an actuator's, and continues it
    flat to a Dirichlet end. A higher degree suits a smooth state, and extrapolates.
    """
    result = values.reshape(grid.shape + values.shape[1:])
    for index, (axis, target) in enumerate(zip(grid.axes, fine.axes, strict=True)):
        nodes, at, condition = axis.nodes, target.nodes, None
        if axis.periodic:
            nodes, condition = np.append(nodes, axis.domain[1]), "periodic"
            result = np.concatenate([result, result.take([0], axis=index)], axis=index)
        elif degree == 1:
            at = at.clip(nodes[0], nodes[-1])
        k = min(degree, len(nodes) - 1)
        result = make_interp_spline(nodes, result, k, axis=index, bc_type=condition)(at)
    return result.reshape((fine.size, *values.shape[1:]))


def shared_nodes(grid: Grid, fine: Grid, factor: int) -> Array:
    """Return the positions, shape (n,), of `grid`'s unknowns among those of `fine`."""
    along = [factor * np.arange(axis.points)[axis.free] - axis.free.start for axis in grid.axes]
    return np.arange(fine.size).reshape(fine.shape)[np.ix_(*along)].ravel()


def refined_library(library: Library, fine: Grid) -> Library:
    """Return the same terms on the `fine` grid."""
    assert library.grid is not None
    terms: list[str | Term] = []
    for j, term in enumerate(library.terms):
        if isinstance(term, StencilTerm) or term.name in library.upwind:
            terms.append(term.name)
        elif (profile := library.parts[j].c) is not None:
            terms.append(Source(term.name, interpolate(profile, library.grid, fine, degree=1)))
        elif term.parts.keys() == {"B"} and not callable(term.parts["B"]):
            B = library.input_matrix(term.parts["B"])
            terms.append(Term(term.name, B=interpolate(B, library.grid, fine, degree=1)))
        else:
            raise InputError(
                f"The term {term.name!r} is tied to {library.states} states and can't move to a "
                "finer grid; pass refine=1, or a plant of your own."
            )
    return Library(terms, grid=fine, order=library.order, upwind=library.upwind)

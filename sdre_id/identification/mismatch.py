"""The ways in which a real plant, or a noisy sensor, departs from the library on its grid."""

import numpy as np

from ..checks import Array
from ..models import Grid, Library, StencilTerm
from ..models.terms import UpwindTerm

MOST_EDGES = 16


def sharper(library: Library) -> tuple[list[int], Library | None]:
    """Return the positions of the terms with a stencil, and those terms at a higher order.

    The difference between the two orders is the library's truncation error. A plant on the
    library's own grid shares that error, and a plant that obeys the PDE doesn't.
    """
    if library.grid is None or isinstance(library.order, str):
        return [], None
    order = library.order + 4
    terms = [term.term if isinstance(term, UpwindTerm) else term for term in library.terms]
    rough = [j for j, t in enumerate(terms) if isinstance(t, StencilTerm) and any(t.derivative[0])]
    if not rough or order > 12 or min(library.grid.shape) < 2 * order:
        return [], None
    return rough, Library([library.names[j] for j in rough], grid=library.grid, order=order)


def powers(library: Library) -> dict[int, int]:
    """Return the exponent q of each term yᵠ with q ≥ 2, by position.

    Noise of variance σ² raises the mean of such a term by σ² q(q − 1)/2 · yᵠ⁻².
    """
    return {
        j: term.power + 1
        for j, term in enumerate(library.terms)
        if isinstance(term, StencilTerm) and term.power and not any(term.derivative[0])
    }


def damping(library: Library) -> Array:
    """Return the order of each linear term with an even derivative, with the sign that damps, (p,).

    That is 2 for y_xx and −4 for y_xxxx. Any other term gets 0.
    """
    result = np.zeros(len(library), int)
    for j, term in enumerate(library.terms):
        if (
            isinstance(term, StencilTerm)
            and not term.power
            and not np.any(np.mod(term.derivative, 2))
        ):
            order = sum(term.derivative[0])
            result[j] = order if order % 4 else -order
    return result


def edges(grid: Grid | None, B: Array) -> tuple[Array, list[int]]:
    """Return profiles, shape (e, n), on the nodes where B's columns jump to zero, and their inputs.

    The grid doesn't show where in the cell an actuator ends, so the plant's B may differ from ours
    by a part of the jump on both sides of it. In 1-D each such node is a profile of its own. Where
    those would be too many, one profile holds all the nodes inside an actuator, and one the others.
    """
    single, joint = [], []
    for index, column in enumerate(B.T if grid else []):
        assert grid is not None
        picture, jumps = column.reshape(grid.shape), np.zeros(grid.shape)
        for number, axis in enumerate(grid.axes):
            positions = np.arange(grid.shape[number])
            for shift in -1, 1:
                beside = picture.take(
                    positions + shift, number, mode="wrap" if axis.periodic else "clip"
                )
                jumps += np.abs(picture - beside) * ((picture == 0) | (beside == 0))
        nodes = np.flatnonzero(jumps > 0.1 * np.abs(column).max())
        sides = nodes[column[nodes] == 0], nodes[column[nodes] != 0]
        single += [(index, node, jumps.flat[node]) for node in nodes]
        joint += [(index, side, jumps.flat[side]) for side in sides if len(side)]
    chosen: list = next((c for c in (single, joint) if len(c) <= MOST_EDGES), [])
    profiles = np.zeros((len(chosen), len(B)))
    for profile, (_, where, jump) in zip(profiles, chosen, strict=True):
        profile[where] = jump
    return profiles, [index for index, _, _ in chosen]

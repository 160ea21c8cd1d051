"""Derivatives on a grid: central differences of any even order, and Fourier derivatives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import fft, sparse

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError
from .boundary import Boundary
from .grid import Axis, Grid

Orders = tuple[int, ...]
"""How often to differentiate along each axis."""


@dataclass(frozen=True)
class Stencil:
    """The derivative D x + `ends` v, where v holds the boundary values, two for each axis.

    `matrix` is D, sparse (n, n), and `ends` has shape (n, 2) in 1-D and (n, 4) in 2-D.
    """

    matrix: Matrix
    ends: Array

    def __add__(self, other: "Stencil") -> "Stencil":
        return Stencil(self.matrix + other.matrix, self.ends + other.ends)


@dataclass(frozen=True)
class FourierStencil:
    """A derivative that multiplies each Fourier mode by `symbol`."""

    symbol: Array
    shape: tuple[int, ...]

    def __add__(self, other: "FourierStencil") -> "FourierStencil":
        return FourierStencil(self.symbol + other.symbol, self.shape)

    def __call__(self, x: Array) -> Array:
        """Return D x for states of shape (..., n). Stacked symbols broadcast against them."""
        axes = range(-len(self.shape), 0)
        modes = fft.rfftn(x.reshape(x.shape[:-1] + self.shape), axes=axes)
        result = fft.irfftn(self.symbol * modes, self.shape, axes=axes)
        return result.reshape(*result.shape[: -len(axes)], x.shape[-1])

    @cached_property
    def matrix(self) -> Array:
        """D as a dense (n, n) array."""
        n = math.prod(self.shape)
        checks.memory(f"A spectral matrix of {n} unknowns", 100 * n**2, "Pass order=2, 4 or 6")
        return self(np.eye(n)).T

    @property
    def ends(self) -> Array:
        """Zeros, since a periodic grid has no boundary values."""
        return np.zeros((math.prod(self.shape), 2 * len(self.shape)))


def derivative(grid: Grid, orders: Orders, accuracy: int | str = 2) -> Stencil | FourierStencil:
    """Return the derivative of the given `orders`, at an even `accuracy` or `"spectral"`."""
    if isinstance(accuracy, str):
        return FourierStencil(_spectral_symbol(grid, orders), grid.shape)
    matrix = sparse.eye_array(grid.size, format="csr")
    ends = np.zeros((grid.size, 2 * len(orders)))
    for index, (axis, order) in enumerate(zip(grid.axes, orders, strict=True)):
        if order:
            D, sides = _along(axis, order, accuracy)
            before, after = math.prod(grid.shape[:index]), math.prod(grid.shape[index + 1 :])
            D = reduce(sparse.kron, [sparse.eye_array(before), D, sparse.eye_array(after)]).tocsr()
            # Values are constant along a side, so they don't enter a derivative along that side.
            first = not any(orders[:index])
            matrix, ends = D @ matrix, D @ ends
            if first:
                ends[:, 2 * index : 2 * index + 2] = np.tile(sides.repeat(after, 0), (before, 1))
    return Stencil(matrix, ends)


def symbol(stencil: Stencil | FourierStencil, shape: tuple[int, ...]) -> Array:
    """Return the factor on each Fourier mode: on a periodic grid, the transform of D's column 0."""
    if isinstance(stencil, FourierStencil):
        return stencil.symbol
    return fft.rfftn(stencil.matrix[:, [0]].toarray().reshape(shape))


def weights(nodes: Sequence[int], order: int, at: int = 0) -> Array:
    """Return w such that Σ wᵢ y(nodesᵢ) is the interpolant's `order`-th derivative at `at`."""
    result = []
    for node in nodes:
        others = np.array([other for other in nodes if other != node], dtype=float)
        lagrange = np.poly(others - at) / np.prod(node - others)
        result.append(math.factorial(order) * lagrange[-1 - order])
    return np.array(result)


def _spectral_symbol(grid: Grid, orders: Orders) -> Array:
    factors = []
    for index, (axis, order) in enumerate(zip(grid.axes, orders, strict=True)):
        frequencies = fft.rfftfreq if index == len(orders) - 1 else fft.fftfreq
        wavenumbers = 2 * np.pi * frequencies(axis.points, axis.spacing)
        if order % 2 and axis.points % 2 == 0:
            wavenumbers[axis.points // 2] = 0  # the grid can't show the sawtooth's odd derivatives
        factors.append((1j * wavenumbers) ** order)
    return reduce(np.multiply.outer, factors)


def _along(axis: Axis, order: int, accuracy: int) -> tuple[Matrix, Array]:
    """Return D and the two boundary columns of one axis, by way of ghost points past its ends."""
    reach, points = (order - 1) // 2 + accuracy // 2, axis.points
    needed = max(reach + 1, accuracy + 2 if accuracy > 2 else 0)
    if points < needed:
        raise InputError(f"points is {points}; stencils of order {accuracy} need {needed} or more.")
    central = sparse.diags_array(
        weights(range(-reach, reach + 1), order) / axis.spacing**order,
        offsets=range(2 * reach + 1),
        shape=(points, points + 2 * reach),
    ).tocsr()
    identity = sparse.eye_array(points, points + 2, format="csr")
    if axis.periodic:
        D = central @ identity[np.arange(-reach, points + reach) % points]
        return D[:, :points], np.zeros((points, 2))

    # The last two columns stand for the boundary values of ends that fix a slope.
    ghosts, sources = [], []
    for side, end in enumerate(axis.ends):
        inside, value = _ghosts(end, order, accuracy, reach, axis.spacing)
        inwards = np.arange(inside.shape[1]) if side == 0 else points - 1 - np.arange(len(inside.T))
        rows = np.zeros((reach, points + 2))
        rows[:, inwards], rows[:, points + side] = inside, value
        ghosts.append(sparse.csr_array(rows))
        sources.append(int(inwards[0]) if end.kind == "dirichlet" else points + side)
    D = (central @ sparse.vstack([ghosts[0][::-1], identity, ghosts[1]]))[axis.free]
    return D[:, axis.free], D[:, sources].toarray()


def _ghosts(end: Boundary, order: int, accuracy: int, reach: int, h: float) -> tuple[Array, Array]:
    """Express the values 1, …, `reach` cells past an end by those from the end inwards, and by v.

    First and second derivatives extrapolate a polynomial that meets the condition, which keeps
    their accuracy. Higher ones need a second condition: past a Dirichlet end y stays at the end's
    value, and past any other end it is mirrored.
    """
    distances = range(1, reach + 1)
    if end.kind == "dirichlet":
        if order > 2 or accuracy == 2:
            return np.ones((reach, 1)), np.zeros(reach)
        return np.array([weights(range(accuracy + 2), 0, -k) for k in distances]), np.zeros(reach)

    if order > 2 or accuracy == 2:
        inside, slope = np.eye(reach, reach + 1, k=1), 2 * h * np.array(distances)
    else:
        # Add to the interpolant the multiple of Π(s − node) that gives it the right slope.
        nodes = np.arange(accuracy + 1)
        bump = np.array([np.prod(-k - nodes, dtype=float) for k in distances])
        bump /= np.prod(-nodes[1:], dtype=float)
        inside = np.array([weights(nodes.tolist(), 0, -k) for k in distances])
        inside, slope = inside - np.outer(bump, weights(nodes.tolist(), 1)), -h * bump
    if end.kind == "neumann":
        return inside, slope
    inside[:, 0] -= end.transfer * slope
    return inside, end.transfer * slope

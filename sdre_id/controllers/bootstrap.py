"""Inputs for the first steps, while the data give no model to control with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Array, Matrix
from ..models import Library, LibraryModel
from ..optimal import Limits

NO_MODEL = "The data give no usable model yet; the LQR of x' = Bu was used."
BOLD = "An early model asked for a bold input; the LQR of x' = Bu was used."
NO_GAIN = "The estimate has no stabilising gain; the LQR of x' = Bu was used."


@dataclass
class Boost:
    """Doubles the input in each step while the plant hardly answers it.

    The LQR of x' = Bu sees only where an input acts at once, which for a heated end is one node.
    Its input can be too weak ever to show above the sensors' noise.

    `start` is the first state, shape (n,), of the `steps` that have passed without a model.
    """

    start: Array | None = None
    steps: int = 0
    factor: float = 1.0

    def next(self, u: Array, x: Array, error: Array, Q: Matrix, R: Array) -> float:
        """Return the factor on u, shape (m,), at x. It raises u's cost at most to the error's."""
        self.start, self.steps = x if self.start is None else self.start, self.steps + 1
        moved, size, effort = x - self.start, error @ (Q @ error), u @ R @ u
        idle = self.steps > 2 and moved @ (Q @ moved) < 0.01 * size
        most = np.sqrt(size / effort) if effort else 1.0
        self.factor = max(1.0, min(self.factor * (2 if idle else 0.5), most))
        return self.factor


def is_bold(u: Array, last: Array, waited: bool) -> bool:
    """Say whether u reverses the last input or is over four times its size, both of shape (m,).

    A model from a few noisy steps can have an unstable mode that the inputs barely reach. Its gain
    is then huge, and one step of it can cost more than the whole run. Such a demand passes with
    the next data, while a plant that needs more input keeps asking. So once the controller has
    `waited` a step, the bound is twelve times.
    """
    return bool(u @ last <= 0 or u @ u > (12 if waited else 4) ** 2 * (last @ last))


def integrator_gain(B: Array, Q: Matrix, R: Array) -> Array:
    """Return the LQR gain, shape (m, n), of x' = Bu on the range of B. It needs no A.

    With R = LLᵀ and S = L⁻¹BᵀQB L⁻ᵀ, it is K = L⁻ᵀ S^(−1/2) L⁻¹BᵀQ.
    """
    scale = np.linalg.inv(np.linalg.cholesky(R))
    weighted = scale @ (Q @ B).T
    values, vectors = np.linalg.eigh(weighted @ B @ scale.T)
    acting = values > 1e-12 * values[-1]  # inputs may repeat each other, or do nothing
    inverse_root = vectors[:, acting] / np.sqrt(values[acting]) @ vectors[:, acting].T
    return scale.T @ inverse_root @ weighted


def guessed_inputs(model: LibraryModel, x: Array, dt: float) -> Array:
    """Return B(x), shape (n, m), with a guess for each unknown gain that is still zero."""
    mean, library = model.coefficients, model.library
    known = np.isin(library.names, list(library.known))
    guess = np.where(mean != 0, mean, 1.0)
    if library.assembly and library.assembly.inputs:
        guess[library.assembled] = _carriers(library, dt)
    for name, sign in library.upwind.items():  # an inflow, by about one node in a step
        guess[library.index(name)] = sign * _spacing(library) / dt
    return model.with_coefficients(np.where(known, mean, guess)).B(x)


def _carriers(library: Library, dt: float) -> Array:
    """Return coefficients of the string terms with which an input at an end raises its neighbour.

    Such an input acts through every term with a derivative, so a 1 for each would give it a sign
    and a size that depend on the unit of length. Here diffusion alone carries it, or else the
    lowest derivative, by about one node in a step.
    """
    assert library.assembly is not None
    terms: list[Any] = [library.terms[j] for j in library.assembled]
    orders = np.array([sum(term.derivative[0]) for term in terms])
    ranks = [(k == 0, k != 2, term.power, k) for k, term in zip(orders, terms, strict=True)]
    level, columns = np.ones(library.states), library.assembly.columns
    pushes = (columns(level, np.ones(library.inputs)) - columns(level, None)).sum(axis=1)
    leading = np.array([rank == min(ranks) for rank in ranks])
    return leading * np.sign(pushes) * _spacing(library) ** orders / dt


def _spacing(library: Library) -> float:
    assert library.grid is not None
    return min(axis.spacing for axis in library.grid.axes)


def excitation(
    model: LibraryModel, error: Array, u: Array, B: Array, Q: Matrix, R: Array, dt: float
) -> Array | float:
    """Return the amplitudes, shape (m,), of a ± signal to add to the feedback u, or 0.

    Feedback alone teaches nothing if it is zero, as for a pendulum at rest beside its target. Nor
    does it tell an unknown input gain from a term, since u then follows the state. In these cases
    the signal costs a tenth of what the error does, unless one step of it would move the state by
    over a tenth of the error.
    """
    library = model.library
    size = error @ (Q @ error)
    gain_unknown = any(library.names[j] not in library.known for j in library.input_terms)
    if not gain_unknown and u @ R @ u > 1e-12 * size:
        return 0.0
    moves = dt**2 * np.einsum("nm,nm->m", B, Q @ B)
    return np.sqrt(0.1 * size / len(R) / np.maximum(R.diagonal(), 10 * moves))


def shaken(
    u: Array, amplitude: Array | float, limits: Limits | None, random: np.random.Generator
) -> Array:
    """Return u ± `amplitude`, shape (m,), with random signs and within the limits.

    The input is clipped first, so that the signal still shows while feedback is far past a limit.
    """
    signal = amplitude * (2.0 * random.integers(2, size=len(u)) - 1)
    return u + signal if limits is None else (u.clip(*limits) + signal).clip(*limits)

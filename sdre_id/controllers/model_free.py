"""Feedback that needs no A, for the steps in which the data give no model to control with."""

import numpy as np

from ..checks import Array, Matrix
from ..linalg import solve_closed_loop
from ..models import LibraryModel, zeros
from .design import FrozenProblem, Law

NO_MODEL = "The data give no usable model yet; the LQR of x' = Bu was used."


def model_free_law(problem: FrozenProblem) -> Law:
    """Return the LQR of x' = Bu, which opposes the error whatever A is."""
    model, x, Q, R, dt = problem.belief.model, problem.belief.x, problem.Q, problem.R, problem.dt
    assert isinstance(model, LibraryModel)
    B, error = model.guessed_B(x, dt), problem.error
    K = integrator_gain(B, Q, R)
    u = -K @ solve_closed_loop(zeros(len(x)), B, K, error, dt)
    signal = excitation(model, error, u, B, Q, R, dt)
    # Limits such as 293 K to 393 K would swallow an input that is counted from zero.
    idle = 0.0 if problem.limits is None else np.clip(0.0, *problem.limits)
    return Law(idle + u, K, event=NO_MODEL, dither=signal, planned=False)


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


def excitation(
    model: LibraryModel, error: Array, u: Array, B: Array, Q: Matrix, R: Array, dt: float
) -> Array:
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
        return np.zeros(len(R))
    moves = dt**2 * np.einsum("nm,nm->m", B, Q @ B)
    return np.sqrt(0.1 * size / len(R) / np.maximum(R.diagonal(), 10 * moves))

"""Feedback for the steps in which the data give no model to control with."""

from typing import cast

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..identification.tuning import CLEAR_SIGN
from ..linalg import solve_closed_loop
from ..models import LibraryModel, zeros
from ..riccati import finite_horizon_gains, zero_order_hold
from . import tuning
from .design import FrozenProblem, Law

NO_MODEL = "The data give no usable model yet; the LQR of {} was used."


def model_free_law(problem: FrozenProblem) -> Law:
    """Return the LQR of x' = Bu, which opposes the error whatever A is.

    That sees only the states on which an input acts at once, such as a speed and not a position. So
    a small ODE gets the LQR of the terms that are known by now, held to an ordinary strength.
    """
    belief, error, Q, R, dt = problem.belief, problem.error, problem.Q, problem.R, problem.dt
    model, x, posterior = cast(LibraryModel, belief.model), belief.x, belief.posterior
    mean, std = model.coefficients, posterior.std if posterior else 0
    clear, gains = np.abs(mean) >= CLEAR_SIGN * std, []
    # Too low a guess of a gain makes the feedback overshoot, and too high a one stifles the dither.
    guesses = np.maximum(np.abs(mean), 1), np.clip(1, np.abs(mean), np.abs(mean) + CLEAR_SIGN * std)
    B, least = (model.with_coefficients(np.where(clear, mean, g)).guessed_B(x, dt) for g in guesses)
    if not model.space.axes and len(x) <= tuning.START_UP_STATES:
        A = checks.dense(model.with_coefficients(mean * clear).matrices(x)[0])
        if A.any():
            weights = dt * checks.dense(Q), dt * R
            gains = list(finite_horizon_gains(*zero_order_hold(A, B, dt), *weights))
    if gains and gains[-1].converged:
        K, which = gains[-1].K, "the known terms"
        effort, most = (K @ error) @ R @ (K @ error), tuning.HIGH_EFFORT * (error @ (Q @ error))
        K = K * np.sqrt(most / effort) if effort > most else K
        u = -K @ error
    else:
        K, which = integrator_gain(B, Q, R), "x' = Bu"
        u = -K @ solve_closed_loop(zeros(len(x)), B, K, error, dt)
    signal = excitation(model, error, u, least, Q, R, dt)
    # Limits such as 293 K to 393 K would swallow an input that is counted from zero.
    idle = problem.steady.u if problem.limits is None else problem.steady.u.clip(*problem.limits)
    return Law(idle + u, K, event=NO_MODEL.format(which), dither=signal, planned=False)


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
    the signal costs `DITHER_COST` of what the error does, unless one step of it would move the
    state by over `DITHER_MOVE` of the error.
    """
    library = model.library
    size = error @ (Q @ error)
    gain_unknown = any(library.names[j] not in library.known for j in library.input_terms)
    if not gain_unknown and u @ R @ u > 1e-12 * size:
        return np.zeros(len(R))
    moves = dt**2 * np.einsum("nm,nm->m", B, Q @ B)
    weights = np.maximum(R.diagonal() / tuning.DITHER_COST, moves / tuning.DITHER_MOVE**2)
    return np.sqrt(size / len(R) / weights)

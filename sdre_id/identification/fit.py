"""Fitting the weak form to one stretch of transitions."""

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from . import calibration
from .bands import Bands
from .equation import Equation
from .evidence import Evidence, prior_rows, solve
from .regression import triangle
from .rows import Rows
from .stretch import Stretch
from .weights import Weights


def fit(
    equation: Equation, stretch: Stretch, memory: Evidence, start: Array | None, rounds: int
) -> tuple[Evidence, Array] | None:
    """Return the evidence of a stretch, and the parameters θ of `equation` that fit it.

    This is Gauss-Newton on the weighted rows, for at most so many `rounds`, and each round
    estimates the weights and chooses the windows anew. `start` is an earlier θ, if there is one.
    `memory` steadies the iteration unless the stretch plainly contradicts it, and is no part of the
    evidence returned. The result is None for a stretch in which only noise moves the plant.
    """
    rows, tilt = Rows(equation, stretch, start), equation.tilt
    if (theta := rows.exact()) is not None:
        X = rows.at(theta, rows.finest)
        X /= np.sqrt(rows.floor + 100 * (X[-1] ** 2).mean())
        return _evidence(rows, _absolute(X.reshape(len(X), -1).T, theta), theta, 0.0), theta

    if start is None and memory.rows.any():
        start = np.append(rows.centre[:tilt], solve(memory.with_prior(rows.sizes))[0])
    theta, ratio = rows.guess(start)
    weights = Weights(rows, theta)
    if start is not None and _still_fits(start, theta, ratio, memory, weights):
        theta = start
    known = prior_rows(rows.deviations, rows.centre)
    if theta is start:
        known = np.vstack([known, np.hstack([np.zeros((len(memory.rows), tilt)), memory.rows])])

    bands = Bands(rows, memory)
    std = np.full(len(equation.free), 0.0 if theta is start else np.inf)
    for _ in range(rounds):
        X = weights.rows_at(theta)
        data = _absolute(bands.equations(X, weights.spurious(), weights.noise.damping), theta)
        joint = triangle(data, known)
        previous, (theta, root) = theta, solve(joint)
        step = joint[:-1, :-1] @ (theta - previous)  # in standard deviations
        small = step @ step < len(theta) * (0.5 + calibration.COHERENCE**2 * weights.excess)
        before, std = std, np.linalg.norm(root[tilt + 1 :], axis=1)
        if small and (before < 1.5 * std).all():  # and better weights no longer sharpen it
            break

    moving = rows.explained(theta)
    if not moving and not rows.offset(rows.centre if start is None else start):
        return None
    covariance = calibration.covariance(rows, weights, bands, X, data[:, :-1], theta, std)
    whitened = lapack.dtrtrs(np.linalg.cholesky(covariance), data, lower=True)[0]
    evidence = _evidence(rows, whitened, theta, weights.unexplained)
    if memory.from_data and start is not None:
        if evidence.contradicts(memory):
            # Errors no larger than the memory was learnt with are no sign of a change.
            if (rows.broad_residual(start) ** 2).mean() < (1 if moving else 9) * memory.residual:
                return None
        elif not moving:  # a plant at rest, seen once more, adds nothing but noise
            return None
    return evidence, theta


def _still_fits(
    start: Array, guess: Array, ratio: float, memory: Evidence, weights: Weights
) -> bool:
    """Whether to go on from `start`, whose wide rows fit `ratio` times worse than `guess`'s."""
    if not memory.rows.any():
        return ratio < 1.5
    # A model that earlier data support is given up only on plain evidence.
    quiet = (weights.level(start) <= 9 * weights.level(guess)).all()
    return bool(quiet and (ratio < 3 or weights.only_noise(start)))


def _absolute(equations: Array, theta: Array) -> Array:
    """Turn equations [A s] for the step from θ into equations for the parameters themselves."""
    equations[:, -1] += equations[:, :-1] @ theta
    return equations


def _evidence(rows: Rows, data: Array, theta: Array, unexplained: float) -> Evidence:
    """Return what the equations say of (a, μ), whatever the other parameters are."""
    tilt, prior = rows.equation.tilt, np.zeros(2 * data.shape[1:])
    prior[:tilt] = prior_rows(rows.deviations, rows.centre)[:tilt]
    change, residual = rows.sums[0, 0][rows.broad], rows.broad_residual(theta)
    squares = np.array([change.size, (change**2).sum(), (residual**2).sum(), unexplained])
    return Evidence(triangle(data, prior)[tilt:, tilt:], rows.sizes, squares)

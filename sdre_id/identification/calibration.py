"""The covariance of a fit's equations, from all that can be wrong with them.

It is built from estimates. The margins here make it err on the wide side: they were set so that 95%
intervals cover the truth on the plants of benchmarks/black_boxes.py.
"""

import numpy as np

from ..checks import Array
from .bands import Bands
from .rows import Rows
from .weights import Weights

NOISE_MARGIN = 1.25
BASE_VARIANCE = 0.3

COHERENCE = 4.0
"""How much more an error that isn't noise counts, since it repeats from row to row."""

UNCORRECTED = 0.3
"""The part of the corrections (b and c) that may have gone into any one term."""


def covariance(
    rows: Rows, weights: Weights, bands: Bands, X: Array, A: Array, theta: Array, std: Array
) -> Array:
    """Return the covariance, (P, P), of the errors in the equations with matrix A, (P, P).

    X holds the weighted rows that they came from, θ is their solution, and `std` has about the
    deviations of its coefficients μ.
    """
    factors, unforeseen = bands.errors(X)
    noise, other = weights.covariances(factors)
    first, diffusion = rows.equation.tilt + 1, rows.equation.diffusion

    # A row's noise grows with the diffusion, which may well be above its estimate.
    higher = 3 * std[diffusion] / (np.abs(theta[first:][diffusion]) + 1e-150)
    result = (NOISE_MARGIN * (1 + min(higher.max(initial=0), 0.25))) ** 2 * noise
    result += BASE_VARIANCE * np.eye(len(A)) + 2 * unforeseen
    result += (COHERENCE * (1 + 2 / len(rows.stretch))) ** 2 * other  # few rows hide more error

    # No number of rows averages away what the corrections leave of the discretisation error.
    norms = np.linalg.norm(A, axis=0) + 1e-150
    # In a small linear system the tilt can stand in for b, so only implicit Euler is free of it.
    used = np.maximum(np.abs(theta[:2]), [1 - abs(theta[first - 1]), 0])
    corrections = np.minimum(used * norms[:2] + bands.residual, norms[:2])
    terms = (A / norms)[:, first:]
    return result + UNCORRECTED**2 * (corrections @ corrections) * terms @ terms.T

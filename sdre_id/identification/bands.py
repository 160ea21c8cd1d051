"""Choosing the widths of the windows from the data.

A band is all the windows of one width in time and one in space. Narrow windows resolve more, and
wide ones average more noise away. Each band gives its own estimate, and the best few are blended.
"""

import numpy as np
from scipy.linalg import lapack

from ..checks import Array

MOST_NOISE = 0.3
"""A combination of columns is left out of a band where noise makes up more of it than this."""

NOISE_ERROR = 0.1
"""The relative error of the noise's estimated share."""

RESOLUTION = 1e-12
"""What a Gram matrix resolves, relative to its diagonal."""

ROUNDS = 6


def equations(gram: Array, spurious: Array, counts: Array, deviations: Array) -> Array:
    """Return for each band P equations [A s], A·δθ = s, with errors of unit variance.

    `gram` is [X r]ᵀ[X r] and `spurious` the part of it that noise accounts for, both of shape
    (bands, P + 1, P + 1). `counts` holds each band's number of windows, and `deviations` the
    prior's. Noise in X would pull least squares towards zero, so its part is taken out of the
    normal equations. Where little else is left, as for y_xx in narrow windows, the band is silent.
    """
    scale = (gram.diagonal(axis1=1, axis2=2)[:, None, :-1] + 1e-6 / deviations**2) ** -0.5
    rounding = RESOLUTION * np.eye(len(deviations))
    whole, noise = (G[:, :-1, :-1] * scale * scale.mT + rounding for G in (gram, spurious))
    whiten = np.array([lapack.dtrtri(L, lower=True)[0] for L in np.linalg.cholesky(whole)])
    fractions, directions = np.linalg.eigh(whiten @ noise @ whiten.mT)
    combine = directions.mT @ whiten * scale
    # A band that fits worse than its weights promised is trusted that much less.
    variance = np.maximum(gram[:, -1:, -1:] / counts[:, None, None], 1)
    variance = variance + (NOISE_ERROR * combine @ spurious[:, :-1, -1:]) ** 2
    weights = (fractions[..., None] < MOST_NOISE) / np.sqrt(variance)
    return weights * (combine @ (gram - spurious)[:, :-1])


def shares(equations: Array, prior: Array) -> Array:
    """Return weights α ≥ 0 with sum 1, shape (bands,), that maximise det(Σ α AᵀA + prior).

    The bands share their data, so their information can't be added. A convex combination of it
    holds whatever their correlation is (covariance intersection). The weights come from the
    multiplicative algorithm for D-optimal designs.
    """
    information = equations[..., :-1].mT @ equations[..., :-1]
    base = prior[:, :-1].T @ prior[:, :-1]
    base += np.diag(RESOLUTION * information.sum(axis=0).diagonal())
    flat = information.reshape(len(information), -1)
    weights = np.full(len(flat), 1 / len(flat))
    for _ in range(ROUNDS):
        covariance = np.linalg.inv(base + (weights @ flat).reshape(base.shape))
        weights *= np.maximum(flat @ covariance.ravel(), 1e-12) ** 1.5
        weights /= weights.sum()
    return weights

"""The smoothness prior of a coefficient that varies in space, with its weight from the data."""

from dataclasses import replace

import numpy as np

from ..checks import Array
from . import tuning
from .regression import triangle
from .weak_form import Summary

NULL = 1e-12  # relative eigenvalue below which a profile counts as having no roughness


def smoothed(summary: Summary, where: Array, roughness: Array) -> Summary:
    """Return the summary with the prior exp(−λ θᵀSθ/2) on the d coefficients `where` in (a, μ).

    S is the `roughness`, shape (d, d). The weight λ comes from the evidence p(data | λ), with

        −2 log p = χ² + log det Σ⁻¹ − rank(S) log λ + constant.

    Weak data can't tell a large λ from a moderate one. So the least λ near the optimum is taken,
    whose band is the widest.
    """
    values, vectors = np.linalg.eigh(roughness)
    rough = values > NULL * max(values.max(), 1)
    information = (summary.rows[:, where] ** 2).sum()
    if not (summary.has_data and rough.any() and information):
        return summary
    rows = np.zeros((rough.sum(), len(summary.rows)))
    rows[:, where] = (vectors[:, rough] * np.sqrt(values[rough])).T
    weights = np.geomspace(*tuning.SMOOTHING) * information / values.sum()

    factor = summary.belief().factor
    diagonals = np.abs([triangle(factor, weight**0.5 * rows).diagonal() for weight in weights])
    chi2, log_det = diagonals[:, -1] ** 2, 2 * np.log(diagonals[:, :-1]).sum(axis=1)
    scores = chi2 + log_det - len(rows) * np.log(weights)
    weight = weights[scores <= scores.min() + tuning.SMOOTHING_SLACK].min()
    return replace(summary, rows=triangle(summary.rows, weight**0.5 * rows))

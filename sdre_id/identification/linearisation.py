"""How far the linearisation of f in its parameters holds, on the data of a batch."""

import numpy as np
from numpy.linalg import norm

from ..checks import Array
from . import tuning
from .equation import Batch, Equation

DIFFERENCE_STEP = 0.01  # of a second difference, in standard deviations


def damped_step(equation: Equation, batch: Batch, mean: Array, root: Array) -> Array:
    """Return the coefficients, shape (p,), at which to linearise next.

    The unknown ones are believed to be `mean` + `root` ξ, with ξ ~ N(0, I). The step δ of the
    nonlinear ones towards their mean is halved until

        ‖f(μ + δ) − f(μ) − Σ δ_j F_j‖ ≤ `LINEARITY` Σ |δ_j| ‖F_j‖,

    so it neither leaves the domain of f nor crosses a pole, as a mass would at zero. The linear
    ones take their mean given the others, as in variable projection.
    """
    library, (x, t), u = equation.library, batch.midpoints(), batch.inputs
    free, nonlinear = equation.free, equation.nonlinear[equation.free]
    std = norm(root[nonlinear], axis=1)

    def with_best_linear(mu: Array) -> Array:
        scores = (mu[free] - mean)[nonlinear] / std
        xi = np.linalg.lstsq(root[nonlinear] / std[:, None], scores)[0]
        best = mu.copy()
        best[free[~nonlinear]] = (mean + root @ xi)[~nonlinear]
        return best

    point, step = with_best_linear(equation.point), np.zeros(len(library))
    step[free] = nonlinear * (mean - point[free])
    rate = library.rate(x, u, theta=point, t=t)
    columns = library.columns(x, u, theta=point, t=t)
    sizes = norm(columns, axis=(0, 2))
    for _ in range(tuning.HALVINGS):
        with np.errstate(all="ignore"):
            error = norm(library.rate(x, u, theta=point + step, t=t) - rate - step @ columns)
        if error <= tuning.LINEARITY * np.abs(step) @ sizes + tuning.ROUNDING * norm(rate):
            return with_best_linear(point + step)
        step = step / 2
    return point


def second_order_terms(equation: Equation, batch: Batch, root: Array) -> Array:
    """Return Δt dᵀ(∂²f/∂μ²)d / 2 in each transition and window in space, shape (k, T, K).

    The d are the k columns of `root`, shape (q, k). It is what the linearisation leaves out of the
    residual if the coefficients are off by d.
    """
    library, (x, t), u = equation.library, batch.midpoints(), batch.inputs
    steps = np.zeros((root.shape[1], len(library)))
    steps[:, equation.free] = DIFFERENCE_STEP * root.T

    def rate(step: Array | float) -> Array:
        return library.rate(x, u, theta=equation.point + step, t=t) @ equation.windows.matrix.T

    centre = rate(0.0)
    differences = np.array([(rate(step) + rate(-step)) / 2 - centre for step in steps])
    return batch.steps[:, None] * differences / DIFFERENCE_STEP**2

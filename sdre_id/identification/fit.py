"""Fitting the weak form to one stretch of transitions."""

from itertools import product

import numpy as np

from ..checks import Array
from . import bands, windows
from .equation import Equation
from .evidence import Evidence, prior_rows, solve, widths
from .noise import MEDIAN_OF_SQUARES, Noise
from .regression import triangle
from .stretch import Stretch

ROUNDING = 1e-10
"""No window is trusted beyond this part of the state's size."""
O = dict(it=6, c=3.0, kappa=0.1, floor=1e-2, ni=1.3, si=4.0, tol=0.5, rows=3, verbose=0, estd=0.4)


def fit(equation: Equation, stretch: Stretch, start: Array | None = None) -> tuple[Evidence, Array]:
    in_time, in_space = windows.in_time(len(stretch)), equation.windows
    sums = equation.sums(stretch)
    rows = in_time.matrix @ sums
    finest = np.ascontiguousarray(sums[..., in_space.groups[-1]])
    sizes, level = _sizes(equation, stretch, sums)
    tilt, q = equation.tilt, len(equation.free)
    deviations = np.concatenate([[0.5, 0.5], np.full(tilt - 2, O["estd"]), widths(sizes)])
    centre = np.zeros(equation.size)
    centre[:2] = 1, 0.9
    if start is not None:
        centre[tilt + 1 :] = start[tilt + 1 :]
    prior = prior_rows(deviations, centre)
    grid = equation.library.grid is not None

    # Implicit Euler by plain least squares either fits exactly, or is where the iteration starts.
    theta = np.eye(1, equation.size, tilt)[0]
    X = equation.regression(rows, *equation.mixing(theta, 0))[tilt + 1 :].reshape(q + 1, -1)
    guess = triangle(X.T, ROUNDING * level.max() * prior[tilt + 1 :, tilt + 1 :])
    exact = abs(guess[-1, -1]) < 1e-7 * np.linalg.norm(X[-1])
    if exact or start is None:
        theta[tilt + 1 :] = solve(guess)[0]
    else:
        theta = start

    # How many equations are left over, after the fit, to tell how well it fits.
    count = len(stretch) * (finest.shape[-1] if grid else 1)
    if grid:
        spare = np.full(1, count - q - 1.0)
    else:
        energy = (sums[1, 1 + equation.free] ** 2).sum(axis=1)
        spare = (
            count
            - (energy / np.maximum(energy.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0)
            - 1 / energy.shape[1]
        )
    doubt = np.where(spare > 1, count / np.maximum(spare - 1, 0.25), 1)
    floor = (ROUNDING * level) ** 2 + (spare <= 1) * level**2

    pairs = list(product(in_time.groups, in_space.groups))
    counts = np.outer(in_time.members.sum(axis=1), in_space.members.sum(axis=1)).ravel()
    allowed = np.flatnonzero(counts >= min(q + O["rows"], counts[-1]))
    noise, variance = None, np.zeros(1)
    for iteration in range(O["it"]):
        time, space = equation.mixing(theta, variance[0] if grid else 0)
        X = equation.regression(rows, time, space)
        expected: Array | float = 0.0
        if not exact:
            squares = equation.regression(finest, time, space)[-1] ** 2
            if noise is None:
                shape = (
                    np.ones(stretch.frames.shape[1])
                    if grid
                    else np.sqrt(np.median(squares, axis=0)) + ROUNDING * level
                )
                noise = Noise(equation, stretch, in_time, shape)
            single, expected = noise.of_residual(time, space)
            ratios = squares / single[in_space.groups[-1]]
            variance = (
                np.atleast_1d(np.median(ratios, axis=None if grid else 0)) / MEDIAN_OF_SQUARES
            )
            expected = expected * variance
        local = X[-1] ** 2 + O["kappa"] ** 2 * ((theta[0] * X[0]) ** 2 + (theta[1] * X[1]) ** 2)
        local = (in_space.neighbours @ (in_time.neighbours @ local).T).T
        excess = np.maximum(local - O["c"] * expected, 0)
        for pair in pairs:
            excess[pair] += O["floor"] * excess[pair].mean(axis=None if grid else 0)
        weights = 1 / ((expected + excess) * doubt + floor)
        X *= np.sqrt(weights)
        gram = np.array([(Y := X[:, *pairs[b]].reshape(len(X), -1)) @ Y.T for b in allowed])
        spurious = (
            np.zeros_like(gram)
            if noise is None
            else noise.gram(time, space, weights * variance)[allowed]
        )
        systematic = (in_time.members @ (excess * doubt * weights) @ in_space.members.T).ravel()[
            allowed
        ] / counts[allowed]
        equations = bands.equations(gram, spurious, counts[allowed], deviations)
        equations[..., -1] += equations[..., :-1] @ theta
        shares = bands.shares(equations, prior)
        data = (np.sqrt(shares)[:, None, None] * equations).reshape(-1, len(X))
        joint = triangle(data, prior)
        previous, theta = theta, solve(joint)[0]
        step = np.linalg.norm(joint[:-1, :-1] @ (theta - previous))
        if O["verbose"]:
            print(
                iteration,
                variance**0.5,
                theta.round(4),
                round(step, 2),
                [
                    (divmod(int(allowed[i]), len(in_space.groups)), shares[i].round(2).item())
                    for i in np.flatnonzero(shares > 0.05)
                ],
            )
        if exact or step < O["tol"] * len(theta) ** 0.5:
            break
    caution = np.sqrt(O["ni"] ** 2 + O["si"] ** 2 * (shares @ systematic))
    return Evidence(
        triangle(data / caution, prior[:tilt], np.zeros((1, len(X))))[tilt:, tilt:], sizes
    ), theta


def _sizes(equation: Equation, stretch: Stretch, sums: Array) -> tuple[Array, Array]:
    """Return `Evidence.sizes`, and the size of the state in each window."""
    widest = equation.windows.groups[0]
    p, grid = len(equation.known), equation.library.grid is not None
    squares = (sums[1, 1 : p + 2, :, widest] ** 2).mean(axis=(1, 2))
    parts = np.sqrt(squares) / equation.windows.area
    level = np.sqrt((stretch.frames**2).mean(axis=None if grid else 0, keepdims=True)).ravel()
    level = np.maximum(level + parts[-1] * grid, 1e-6 * (level.max() + parts[-1]))
    driven = parts[-1] + np.abs(equation.known) @ parts[:-1]
    return np.append(parts[equation.free], level.max() + driven) / stretch.steps.mean(), level

"""What a reading is judged by and replaced with: its neighbours on a grid, and the model."""

from functools import cached_property, reduce

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from ..checks import Array, Matrix
from ..models import Model, Space
from ..optimal import Rosenbrock
from . import tuning

RIDGE = 1e-9  # leaves the prediction where a grid is too small for a spline


class Neighbours:
    """The nodes around each state of a `space`. A scalar field has none.

    Attributes:
        starts: Where each field starts.
        scalar: Whether each state is a scalar field, shape (n,).
        grids: The other fields.
    """

    def __init__(self, space: Space) -> None:
        self.space, self.grids = space, [field for field in space.fields if field.axes]
        self.starts = np.array([field.states.start for field in space.fields])
        self.scalar = np.array([not field.axes for field in space.fields])[space.owner]

    def spikes(self, x: Array) -> Array:
        """Return which values of x, shape (n,), stand out alone along every axis.

        The second difference at i ± 1 is the distance of x_i from the line through the two nodes on
        that side. A spike is off both lines in the same direction, by `SPIKE` times the second
        differences further out and their mean. A kink is on both lines, and a step is on one.
        """
        found = ~self.scalar
        for field in self.grids:
            for number, axis in enumerate(field.axes):
                lines = x[field.states].reshape(field.shape).swapaxes(0, number)
                n = len(lines)
                lines = lines.take(np.arange(-4, n + 4), axis=0, mode="wrap")
                if not axis.periodic:
                    lines[:4] = lines[-4:] = np.nan
                second = lines[2:] - 2 * lines[1:-1] + lines[:-2]
                size, left, right = np.abs(second), second[2:-4], second[4:-2]
                usual = np.fmax(size, 0).mean() + np.finfo(np.float32).eps * np.abs(lines[4:-4])
                around = reduce(np.fmax, (size[k : k + n] for k in (0, 1, 5, 6)), usual)
                alone = np.fmin(size[2:-4], size[4:-2]) > tuning.SPIKE * around
                found[field.states] &= (alone & ~(left * right < 0)).swapaxes(0, number).ravel()
        return found

    def fill(self, y: Array, missing: Array, prediction: Array) -> Array:
        """Return y with the prediction for each `missing` value, or a cubic spline in a short gap.

        That minimises ‖Dx‖, where D takes second differences. All the arrays have shape (n,).
        """
        x = np.where(missing, prediction, y)
        if len(nodes := np.flatnonzero(missing & ~self.predicted(missing))):
            rows = self._bending[nodes]
            x[nodes] -= spsolve(rows[:, nodes], rows @ x - RIDGE * x[nodes])
        return x

    def predicted(self, missing: Array) -> Array:
        """Return which `missing` values have no neighbours to go by: scalars, or three in a row."""
        if np.count_nonzero(missing) < 3:
            return missing & self.scalar
        return missing & self.scalar | ndimage.binary_opening(missing, np.ones(3))

    @cached_property
    def _bending(self) -> Matrix:
        """DᵀD + `RIDGE` I, shape (n, n)."""
        index, eye = np.arange(n := len(self.scalar)), sparse.eye_array(n, format="csr")
        result = RIDGE * eye
        for field in self.grids:
            for number, axis in enumerate(field.axes):
                lines = index[field.states].reshape(field.shape).swapaxes(0, number)
                lines = np.concatenate([lines, lines[: 2 * axis.periodic]])
                D = eye[lines[2:].ravel()] - 2 * eye[lines[1:-1].ravel()] + eye[lines[:-2].ravel()]
                result += D.T @ D
        return sparse.csr_array(result)


def predict(model: Model, x: Array, u: Array, dt: float) -> Array:
    """Return the state, shape (n,), after holding u for dt, or x itself if that step fails."""
    try:
        with np.errstate(all="ignore"):
            x_next = x + Rosenbrock(model.jacobian(x, u), dt).change(model.f(x, u))
    except np.linalg.LinAlgError:
        return x
    return x_next if np.isfinite(x_next).all() else x

"""A step of the continuous-time system, by SciPy's adaptive integrators."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.integrate import solve_ivp

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError
from ..linalg import single_thread
from ..models import Model

MAX_EVALUATIONS = 200_000
EXPLICIT_EVALUATIONS = 50


def accurate_step(
    model: Model, x: ArrayLike, u: ArrayLike | None, dt: float, *, rtol: float = 1e-8
) -> Array:
    """Return x(dt), shape (n,), of x' = f(x, u) from x (n,), with u (m,) or None held.

    The error is about `rtol` times the state's size. Raises `ConvergenceError` if the solution
    blows up.
    """
    x, dt = model.state(x), checks.positive("dt", dt)
    u = None if u is None else model.input(u, len(x))
    rtol = checks.positive("rtol", rtol)
    method: dict[str, Any] = {}
    with np.errstate(all="ignore"):
        if sparse.issparse(model.jacobian(x, u, exact=False)):
            # Radau stays stable on dispersive terms. Its error estimate is of order 3 and its
            # error of order 5, so it needs a looser tolerance for the same result.
            method = {"method": "Radau", "jac": lambda t, y: model.jacobian(y, u, exact=False)}
            rtol = 0.1 * rtol ** (2 / 3)
            if model.c is not None:  # an input that cancels c leaves its rounding in f
                method["floor"] = 1e-12 * dt * np.abs(model.c).max()
    return integrate(lambda t, y: model.f(y, u), x, dt, rtol=rtol, **method)


def integrate(
    f: Callable[[float, Array], Array], x: Array, dt: float, *, rtol: float, **method: Any
) -> Array:
    """Return x(dt) of x' = f(t, x) from a checked x (n,) at t = 0. `method` goes to `solve_ivp`."""
    if method:
        return _solve(f, x, dt, rtol, MAX_EVALUATIONS, t_eval=[dt], **method)
    # One step of order 8 usually spans dt, while LSODA has to start from order 1 each time.
    # If the system is stiff, that step may try wild states, at which f is entitled to fail.
    with contextlib.suppress(ConvergenceError, ArithmeticError, ValueError):
        return _solve(f, x, dt, rtol, EXPLICIT_EVALUATIONS, method="DOP853", first_step=dt)
    return integrate(f, x, dt, rtol=rtol, method="LSODA")


def _solve(
    f: Callable[[float, Array], Array], x: Array, dt: float, rtol: float, most: int, **method: Any
) -> Array:
    evaluations, floor = 0, method.pop("floor", 0)

    def rate(t: float, y: Array) -> Array:
        nonlocal evaluations
        evaluations += 1
        if evaluations > most or not np.abs(y).max() < bound:
            raise _failure(dt, t, y)
        return f(t, y)

    with single_thread(len(x)), np.errstate(all="ignore"):
        size = np.abs(x).max() or dt * max(np.abs(f(t, x)).max() for t in (0, dt / 3, dt))
        bound = 1e12 * max(size, 1)  # following a blow-up further takes long, and tells nothing
        atol = 1e-2 * rtol * size + max(floor, 1e-290)
        run = solve_ivp(rate, (0, dt), x, rtol=rtol, atol=atol, **method)
    if not run.success:
        raise _failure(dt, 0, x)
    return run.y[:, -1]


def _failure(dt: float, t: float, y: Array) -> ConvergenceError:
    return ConvergenceError(
        f"The integration over dt = {dt:g} failed after t = {t:g}, at a state of size "
        f"{np.abs(y).max():.3g}. The solution may blow up; check the coefficients and the input."
    )

"""The best possible cost: the optimal inputs for a known model and a known start."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError, InputError, RiccatiError, SdreIdError
from ..linalg import single_thread
from ..optimal import Shooting, Trajectory, open_limits
from ..optimal.adjoint import IMPLICIT_EULER, SECOND_ORDER
from ..plants import ImplicitEulerPlant
from ..problems import Problem
from ..progress import progress_bar
from ..riccati import GainSolver
from .baselines import LQRController
from .laws import held_gain
from .sdre import SDREController

SWEEPS_IN_A_ROUND = 25


class OpenLoop:
    """Replays optimal inputs, as a controller for `simulate`. `open_loop_optimum` makes it.

    A weak point of any open loop is that an unstable plant amplifies the least error. So the replay
    is u_k − K_k (x − x_k), whose second part vanishes while the plant follows the model.

    Attributes:
        inputs: The optimal u_k, shape (T, m).
        states: The model's x_k under them, shape (T + 1, n).
        cost: The model's cost J.
        converged: Whether the cost had stopped falling. If not, a replay's events say so.
    """

    name = "optimum"

    def __init__(self, problem: Problem, run: Trajectory, gains: Array, converged: bool) -> None:
        self.inputs, self.states, self.cost = run.inputs, run.states, run.cost
        self.dt, self.converged = problem.dt, converged
        self._model, self._gains = problem.model, gains
        self._limits = problem.limits or open_limits(problem.model.inputs)
        self.reset()

    def reset(self, keep_model: bool = False) -> None:
        """Go back to the first input."""
        self._steps = 0
        self.events: list[str] = []

    def step(self, x: ArrayLike, t: float | None = None, applied: ArrayLike | None = None) -> Array:
        """Return the next input, shape (m,), at the state x, shape (n,)."""
        k, x = self._steps, self._model.state(x)
        if k == len(self.inputs):
            raise InputError(f"The optimum has {k} inputs, and all are used; call reset().")
        self._steps += 1
        unfinished = "The optimisation ran out of sweeps, so a lower cost may be possible."
        self.events = [] if k or self.converged else [unfinished]
        return (self.inputs[k] - self._gains[k] @ (x - self.states[k])).clip(*self._limits)

    def __repr__(self) -> str:
        remark = "" if self.converged else ", not converged"
        return f"OpenLoop(cost {self.cost:.6g} over {len(self.inputs)} steps{remark})"


def open_loop_optimum(problem: Problem, *, rtol: float = 1e-5, sweeps: int = 500) -> OpenLoop:
    """Return the inputs that minimise the problem's cost J, within its limits and for its target.

    This is a local optimum, found from the cheaper of the SDRE and LQR runs. The model is stepped
    by implicit Euler if the plant is, and otherwise by a second-order method. The search ends when
    25 sweeps (each a run and its adjoint) gain less than the fraction `rtol`, or after `sweeps`.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem is {problem!r}; pass a Problem, such as problems.allen_cahn().")
    rtol, sweeps = checks.positive("rtol", rtol), checks.count("sweeps", sweeps)
    n, m = len(problem.x0), problem.model.inputs
    size = 8 * problem.steps * (n * (3 * m + 12) + 100 * m)
    checks.memory(f"An optimum over {problem.steps} steps of {n} states", size, "Use fewer steps")
    shooting = Shooting(
        problem.model,
        problem.cost,
        np.zeros(n) if problem.target is None else problem.target,
        problem.limits or open_limits(m),
        problem.dt,
        IMPLICIT_EULER if isinstance(problem.plant, ImplicitEulerPlant) else SECOND_ORDER,
    )
    with single_thread(n):
        run = min(_first_guesses(problem, shooting), key=lambda run: run.cost, default=None)
        if run is None:
            raise ConvergenceError(
                "The model blows up under SDRE, under LQR and without control, so there is no run "
                "to improve on. Try wider limits, a smaller start or a smaller dt."
            )
        gains, converged = _gains(problem, run), False
        for done in progress_bar(range(0, sweeps, SWEEPS_IN_A_ROUND), "optimum", True):
            before = run.cost
            if before:
                run = shooting.improve(run, gains, min(SWEEPS_IN_A_ROUND, sweeps - done))
            if converged := before - run.cost <= rtol * before:
                break
            gains = _gains(problem, run)
    return OpenLoop(problem, run, gains, converged)


def _first_guesses(problem: Problem, shooting: Shooting) -> Iterator[Trajectory]:
    """Yield the runs under SDRE, under LQR and without control, as far as they stay finite."""
    idle = np.zeros(problem.model.inputs)
    sdre, lqr = SDREController.from_problem(problem), LQRController.from_problem(problem)
    for law in (lambda k, x: sdre.step(x), lambda k, x: lqr.step(x), lambda k, x: idle):
        with contextlib.suppress(SdreIdError), np.errstate(all="ignore"):
            run = shooting.run(problem.x0, problem.steps, law)
            if np.isfinite(run.cost):
                yield run


def _gains(problem: Problem, run: Trajectory) -> Array:
    """Return gains, shape (T, m, n), that keep nearby runs near: the LQR of each Jacobian."""
    model, solver = problem.model, GainSolver()
    K = np.zeros((model.inputs, len(problem.x0)))
    gains = np.empty((problem.steps, *K.shape))
    for k, (x, u) in enumerate(zip(run.states, run.inputs, strict=False)):
        A, B = model.jacobian(x, u), model.B(x)
        with contextlib.suppress(RiccatiError):  # any gain gives the same optimum
            K = solver.solve(A, B, *problem.cost.at(x)).K
        gains[k] = held_gain(A, B, K, problem.dt)
    return gains

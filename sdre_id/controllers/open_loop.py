"""The best possible cost: the optimal inputs for a known model and a known start."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError, InputError, SdreIdError
from ..linalg import single_thread
from ..optimal import FAILED_TRIAL, Policy, Shooting, Trajectory, open_limits
from ..optimal.adjoint import IMPLICIT_EULER, SECOND_ORDER
from ..plants import AccuratePlant, Delayed, ImplicitEulerPlant, SpectralPlant
from ..problems import Problem
from ..problems.problem import check_problem
from ..progress import progress_bar
from .baselines import LQRController
from .sdre import SDREController

OWN_STEPS = (ImplicitEulerPlant, AccuratePlant, SpectralPlant)
"""Plants that are a known equation without noise or memory, and so can be run many times."""

CONVERGED = 1e-4
"""The share of the cost that a last sweep may still promise in a converged optimum."""


class OpenLoop:
    """Replays optimal inputs, as a controller for `simulate`. `open_loop_optimum` makes it.

    A weak point of any open loop is that an unstable plant amplifies the least error. So the replay
    is u_k − K_k (x − x_k), whose second part vanishes while the plant follows the model. Where
    the problem has a sensor, x is not known, and the replay is u_k alone. With a delay, each
    input is sent early, for the state that the model predicts.

    Attributes:
        inputs: The optimal u_k as they act, shape (T, m).
        states: The model's x_k under them, shape (T + 1, n).
        cost: The model's cost J.
        converged: Whether the last sweep promised under 0.01% more. If not, a replay says so.
    """

    name = "optimum"

    def __init__(
        self, shooting: Shooting, idle: Trajectory, policy: Policy, blind: bool, converged: bool
    ) -> None:
        run = policy.run
        self.inputs, self.cost = np.vstack([idle.inputs, run.inputs]), idle.cost + run.cost
        self.states = np.vstack([idle.states[:-1], run.states])
        self.dt, self.delay, self.converged = shooting.dt, len(idle.inputs), converged
        self._shooting, self._policy, self._blind = shooting, policy, blind
        self.reset()

    def reset(self, keep_model: bool = False) -> None:
        """Go back to the first input."""
        self._steps, self._waiting = 0, deque(self.inputs[: self.delay], self.delay)
        self.events: list[str] = []

    def step(self, x: ArrayLike, t: Any = None, applied: ArrayLike | None = None) -> Array:
        """Return the next input, shape (m,), at the state x, shape (n,)."""
        k = self._steps
        if k == len(self.inputs):
            raise InputError(f"The optimum has {k} inputs, and all are used; call reset().")
        shooting, run = self._shooting, self._policy.run
        u = run.inputs[min(k, len(run.inputs) - 1)].copy()  # the last `delay` inputs never act
        if k < len(run.inputs) and not self._blind:
            x = shooting.model.space.state(x)
            for j, waiting in enumerate(self._waiting):
                x = shooting.advance(x, waiting, (k + j) * self.dt)
            u = self._policy(k, x).clip(*shooting.limits)
        self._waiting.append(u.copy())
        self._steps += 1
        unfinished = "The optimisation didn't converge, so a lower cost may be possible."
        self.events = [] if k or self.converged else [unfinished]
        return u

    def __repr__(self) -> str:
        remark = "" if self.converged else ", not converged"
        return f"OpenLoop(cost {self.cost:.6g} over {len(self.inputs)} steps{remark})"


def open_loop_optimum(problem: Problem, *, rtol: float = 1e-6, sweeps: int = 200) -> OpenLoop:
    """Return the inputs that minimise the problem's cost J, within its limits and for its target.

    This is a local optimum, found from the cheapest of the runs under SDRE, under LQR and without
    control. A plant that the package simulates is optimised as it is. For any other, such as a
    black box, the problem's model is integrated accurately. The search ends when an adjoint sweep
    promises less than the fraction `rtol` of the cost, or after `sweeps` steps.
    """
    check_problem(problem)
    rtol, sweeps = checks.positive("rtol", rtol), checks.count("sweeps", sweeps)
    n, m = len(problem.x0), problem.model.inputs
    size = 8 * problem.steps * (6 * n + 300 * m) + 4000 * n
    checks.memory(f"An optimum over {problem.steps} steps of {n} states", size, "Use fewer steps")
    plant = problem.plant.plant if isinstance(problem.plant, Delayed) else problem.plant
    own = plant if isinstance(plant, OWN_STEPS) else AccuratePlant(problem.model, problem.dt)
    shooting = Shooting(
        (lambda x, u, t: own(x, u)) if isinstance(own, SpectralPlant) else own,
        problem.model,
        IMPLICIT_EULER if isinstance(plant, ImplicitEulerPlant) else SECOND_ORDER,
        problem.cost,
        np.zeros(n) if problem.target is None else problem.target,
        problem.limits or open_limits(m),
        problem.dt,
    )
    with single_thread(n), np.errstate(all="ignore"):
        idle = shooting.run(problem.x0, problem.delay, lambda k, x: np.zeros(m))
        shooting = replace(shooting, start=problem.delay * problem.dt)
        run = min(
            _first_guesses(problem, shooting, idle.states[-1]),
            key=lambda run: run.cost,
            default=None,
        )
        if run is None:
            raise ConvergenceError(
                "The model blows up under SDRE, under LQR and without control, so there is no run "
                "to improve on. Try wider limits, a smaller start or a smaller dt."
            )
        policy = shooting.descend(run, rtol, progress_bar(range(sweeps), "optimum", True))
    converged = policy.promise <= max(rtol, CONVERGED) * policy.run.cost
    return OpenLoop(shooting, idle, policy, problem.sensor is not None, converged)


def _first_guesses(problem: Problem, shooting: Shooting, x: Array) -> Iterator[Trajectory]:
    """Yield the runs from x under SDRE, under LQR and without control, if they stay finite."""
    idle = np.zeros(problem.model.inputs)
    sdre, lqr = (kind.from_problem(problem, delay=0) for kind in (SDREController, LQRController))
    for law in (lambda k, x: sdre.step(x), lambda k, x: lqr.step(x), lambda k, x: idle):
        with contextlib.suppress(SdreIdError, *FAILED_TRIAL):
            yield shooting.run(x, problem.steps - problem.delay, law)

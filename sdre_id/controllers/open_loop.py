"""The best possible cost: the optimal inputs for a known model and a known start."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError, InputError
from ..linalg import single_thread
from ..optimal import Policy, Run, Shooting, SoftLimits, Task, open_limits
from ..optimal.tuning import KEPT, PENALTIES, SAME_START, TRIAL_SWEEPS
from ..plants import AccuratePlant, Delayed, ImplicitEulerPlant, SpectralPlant
from ..problems import Problem
from ..problems.problem import check_problem
from ..progress import progress_bar
from .starts import first_runs

OWN_STEPS = (ImplicitEulerPlant, AccuratePlant, SpectralPlant)
"""Plants that are a known equation without noise or memory, and so can be run many times."""

CONVERGED = 1e-4
"""The share of the cost that a last sweep may still promise in a converged optimum."""

UNFINISHED = "The optimisation didn't converge, so a lower cost may be possible."
OUTSIDE = "No inputs were found that keep the state limits, so the optimum passes them least."


class OpenLoop:
    """Replays optimal inputs, as a controller for `simulate`. `open_loop_optimum` makes it.

    A weak point of any open loop is that an unstable plant amplifies the least error. So the replay
    is u_k − K_k (x − x_k), whose second part vanishes while the plant follows the model. Where
    the problem has a sensor, x is not known, and the replay is u_k alone. With a delay, each
    input is sent early, for the state that the model predicts.

    Attributes:
        inputs: The optimal u_k as they act, shape (T, m).
        states: The model's x_k under them, shape (T + 1, n).
        costates: The gradient of the remaining cost with respect to each x_k, shape (T + 1, n).
        cost: The model's cost J.
        converged: Whether the last sweep promised under 0.01% more. If not, a replay says so.
    """

    name = "optimum"

    def __init__(
        self, problem: Problem, shooting: Shooting, idle: Run, policy: Policy, converged: bool
    ) -> None:
        run, soft = policy.run, shooting.task.soft
        self.inputs, self.cost = np.vstack([idle.inputs, run.inputs]), idle.cost + run.cost
        self.states = np.vstack([idle.states[:-1], run.states])
        self.costates = np.vstack([_idle_costates(problem, idle, policy), policy.costates])
        self.dt, self.delay, self.converged = problem.dt, problem.delay, converged
        self._shooting, self._policy, self._blind = shooting, policy, problem.sensor is not None
        outside = soft is not None and bool((soft.excess(self.states) > KEPT * soft.unit).any())
        self._remarks = [UNFINISHED] * (not converged) + [OUTSIDE] * outside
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
        task, run = self._shooting.task, self._policy.run
        u = run.inputs[min(k, len(run.inputs) - 1)].copy()  # the last `delay` inputs never act
        if k < len(run.inputs) and not self._blind:
            x = task.model.space.state(x)
            for j, waiting in enumerate(self._waiting):
                x = self._shooting.advance(x, waiting, (k + j) * self.dt)
            u = self._policy.held(k, x - run.states[k]).clip(*task.limits)
        self._waiting.append(u.copy())
        self._steps += 1
        self.events = [] if k else list(self._remarks)
        return u

    def __repr__(self) -> str:
        remark = "" if self.converged else ", not converged"
        return f"OpenLoop(cost {self.cost:.6g} over {len(self.inputs)} steps{remark})"


def open_loop_optimum(
    problem: Problem, *, guess: Any = None, rtol: float = 1e-6, sweeps: int = 200
) -> OpenLoop:
    """Return the inputs that minimise the problem's cost J, within its input and state limits.

    This is a local optimum. Several unlike runs get a few sweeps each, and the best goes on until
    a sweep promises less than the fraction `rtol` of the cost, or for `sweeps` steps. `guess` adds
    a run: inputs of shape (T, m), a `Result` or a controller. A plant that the package simulates
    is optimised as it is. For any other, the problem's model is integrated accurately.
    """
    check_problem(problem)
    rtol, sweeps = checks.positive("rtol", rtol), checks.count("sweeps", sweeps)
    n, m = len(problem.x0), problem.model.inputs
    size = 8 * problem.steps * (16 * n + 300 * m) + 16000 * n
    checks.memory(f"An optimum over {problem.steps} steps of {n} states", size, "Use fewer steps")
    with single_thread(n), np.errstate(all="ignore"):
        idle = _shooting(problem, 0, problem.delay).run(problem.x0, lambda k, _: np.zeros(m))
        shooting = _shooting(problem, problem.delay, problem.steps)
        if not (runs := first_runs(problem, shooting, idle.states[-1], guess)):
            raise ConvergenceError(
                "The model blows up under SDRE, under LQR and without control, so there is no run "
                "to improve on. Pass a guess, or try wider limits, a smaller start or a smaller dt."
            )
        shooting, *stricter = _penalised(problem, shooting, min(run.cost for run in runs))
        runs.sort(key=shooting.merit)
        merits = np.array([shooting.merit(run) for run in runs])
        unlike = [
            runs[j] for j in np.flatnonzero(merits > (1 + SAME_START) * np.r_[-1, merits[:-1]])
        ]
        if len(unlike) > 1:
            trials = range(min(TRIAL_SWEEPS, sweeps))
            runs += [shooting.descend(run, CONVERGED, trials).run for run in unlike]
        for stage in shooting, *stricter:
            run = min(runs, key=stage.merit)
            policy = stage.descend(run, rtol, progress_bar(range(sweeps), "optimum", True))
            runs.append(run := policy.run)
        converged = policy.promise <= max(rtol, CONVERGED) * stage.merit(run)
        return OpenLoop(problem, stage, idle, stage.sweep(run, length=1), converged)


def _shooting(problem: Problem, first: int, last: int) -> Shooting:
    """Return the problem from step `first` up to step `last`, without its state limits."""
    model, dt, m = problem.model, problem.dt, problem.model.inputs
    plant = problem.plant.plant if isinstance(problem.plant, Delayed) else problem.plant
    own: Any = plant if isinstance(plant, OWN_STEPS) else AccuratePlant(model, dt)
    task = Task(
        model.at(first * dt),
        problem.cost,
        dt,
        np.ones(last - first),
        np.array([problem.target_at(k * dt) for k in (*range(first + 1, last + 1), last)]),
        np.zeros((last - first, m)),
        problem.terminal if last == problem.steps else None,
        problem.limits or open_limits(m),
        euler=isinstance(plant, ImplicitEulerPlant),
    )
    Q, effort = problem.cost.at(problem.x0)
    if np.linalg.eigvalsh(effort)[0] <= 0:  # let an input's whole range cost as much as the start
        error, weight = (
            problem.x0 - task.targets[-1],
            Q if task.terminal is None else Q + task.terminal,
        )
        ranges = np.ptp(task.limits, axis=0)
        effort = effort + np.diag(
            (error @ (weight @ error) or 1) / np.where(ranges, ranges, 1) ** 2
        )
    advance = (lambda x, u, t: own(x, u)) if isinstance(own, SpectralPlant) else own
    return Shooting(task, advance, effort)


def _penalised(problem: Problem, shooting: Shooting, cost: float) -> list[Shooting]:
    """Return the problem with ever stricter penalties for its state limits, if it has any."""
    if (limits := problem.state_limits) is None:
        return [shooting]
    task, x0 = shooting.task, problem.x0
    sizes = task.model.space, x0, task.targets[-1], task.cost.at(x0)[0], cost / problem.t_end
    penalties = (SoftLimits(limits, *sizes, strength) for strength in PENALTIES)
    return [replace(shooting, task=replace(task, soft=soft)) for soft in penalties]


def _idle_costates(problem: Problem, idle: Run, policy: Policy) -> Array:
    """Return the costates of the steps before the first input arrives, shape (delay, n)."""
    if not problem.delay:
        return policy.costates[:0]
    shooting = _shooting(problem, 0, problem.delay)
    fixed = replace(shooting, task=replace(shooting.task, limits=(idle.inputs[0],) * 2))
    return fixed.sweep(idle, length=1, costate=policy.costates[0]).costates[:-1]

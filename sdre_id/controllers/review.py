"""Holding a law against the sampled, nonlinear and uncertain model, and finding a better one."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import Array
from ..identification import Posterior
from ..optimal import Rollout, growth_rate
from . import tuning
from .design import FrozenProblem
from .rivals import Rival, Rivals, samples_per_step

NO_GAIN = "No stabilising gain exists at this state"
COARSE = "The samples are too far apart for the Riccati gain"
COSTLY = "On the nonlinear model the Riccati gain costs more than it saves"
UNCERTAIN = "The model is too uncertain for so strong an input"

DOUBLINGS = 40
"""Over more than 2⁴⁰ steps, rounding alone makes an undamped mode grow or decay."""


@np.errstate(all="ignore")  # a law that overflows has an infinite cost, and loses
def review(own: Rival | None, schedule: Any, problem: FrozenProblem) -> tuple[Rival, str] | None:
    """Return None if the design's `own` law is sound, and otherwise a better one and the reason.

    The law, or whichever has replaced it, must pass three tests:

    1. On the sampled, frozen model, it costs little more than the sampled-data gain. That takes
       dense matrices, so a large system goes straight on.
    2. On the nonlinear model, it costs little more than any rival that asks for less.
    3. If it is strong, it also pays on models that are drawn from the posterior.
    """
    law, reason, rivals = own, "" if own else NO_GAIN, Rivals(problem)
    if (sampled := rivals.sampled()) and not (own and _suits_sampling(own.K, sampled.P, rivals)):
        law, reason, schedule = sampled, reason or COARSE, None
    rollouts = _Rollouts(problem, rivals, law, schedule)
    if (cheapest := rollouts.on_the_model(law)) is not law:
        reason = COSTLY if own else NO_GAIN
    if (safest := rollouts.on_the_posterior(cheapest)) is not cheapest:
        reason = UNCERTAIN
    return (safest, reason) if reason else None


def _suits_sampling(K: Array, P: Any, rivals: Rivals) -> bool:
    """Say whether K is stable on the sampled model, and costs little more than the best, eᵀPe.

    With F the closed loop and X the cost of N steps, that of 2N steps is X + (Fᴺ)ᵀXFᴺ.
    """
    F, X, e = rivals.A - rivals.B @ K, rivals.Q + K.T @ rivals.R @ K, rivals.problem.error
    for _ in range(DOUBLINGS):
        X, F = X + F.T @ X @ F, F @ F
        if not np.finfo(float).eps < np.vdot(F, F) < math.inf:
            break
    return bool(
        np.vdot(F, F) < 1 and e @ (X - P) @ e <= tuning.SAMPLING_LOSS * e @ (P - rivals.Q) @ e
    )


class _Rollouts:
    """Compares laws by what they cost from the present state, over the `stages` of a `Rollout`.

    A gain stays fixed along a rollout, but for the law `own` if it has a `schedule`.
    """

    def __init__(
        self, problem: FrozenProblem, rivals: Rivals, own: Rival | None, schedule: Any
    ) -> None:
        self.problem, self._rivals, self.own, self.schedule = problem, rivals, own, schedule
        self.size = problem.error @ (problem.Q @ problem.error)
        self.growth = growth_rate(problem.A, problem.B, problem.dt)
        self.samples = samples_per_step(problem, self.growth)
        self.stages, self.few = [self.samples], len(problem.B) <= tuning.FEW_STATES
        self.margin = tuning.FEW_STATES_MARGIN if self.few else tuning.MARGIN
        self.rollout = Rollout(
            problem.belief.model,
            problem.steady,
            problem.Q,
            problem.R,
            problem.dt,
            tuning.ROLLOUT_STEPS,
            not isinstance(problem.A, np.ndarray),
        )

    @cached_property
    def rivals(self) -> list[Rival]:
        return self._rivals.all(self.samples)

    def cost(
        self, law: Rival, rollout: Rollout, stages: list[int], bound: float = math.inf
    ) -> float:
        K = self.schedule if law is self.own and self.schedule else law.K
        return rollout.cost(K, self.problem.belief.x, stages, bound)

    def on_the_model(self, law: Rival | None) -> Rival:
        """Return `law`, unless there is none or a rival costs clearly less.

        The frozen problem has an infinite horizon, so it stabilises every mode at any price. That
        is wasted if the inputs barely reach a mode and the nonlinearity would have held it.
        """
        rollout, e = self.rollout, self.problem.error
        cost = math.inf if law is None else self.cost(law, rollout, self.stages)
        margin = self.margin
        if law and law.P is not None and cost <= margin * (e @ (law.P @ e)):
            # It costs what its Riccati value says. That can be too much only if it pays for growth,
            # and pays more than the present error would cost if it stayed.
            if not self.growth or cost <= rollout.steps * self.samples * rollout.dt * self.size:
                return law
            margin = tuning.SETTLED_MARGIN if self.few else margin
        rival = self._cheapest(self.rivals, cost / margin)
        if rival is None and cost == math.inf and rollout.steps > 1:
            self.rollout = replace(rollout, steps=rollout.steps // 4)  # every law blew up
            return self.on_the_model(law)
        if law is None or rival is None:
            return law or rival or self.rivals[-1]
        if cost == math.inf or rollout.steps < tuning.ROLLOUT_STEPS:
            return rival
        # What the law spends now may pay later, once the modes left by its rival have grown.
        longer = int(tuning.GROWTH_PER_STEP / self.growth) if self.growth else 1
        stages = [self.samples, max(self.samples, longer)]
        total = self.cost(law, rollout, stages)
        settles = self.few and total <= tuning.MARGIN * cost
        bound = total / (tuning.SETTLED_MARGIN if settles else margin)
        if total == math.inf or self.cost(rival, rollout, stages, bound) < math.inf:
            return rival
        self.stages = stages
        return law

    def on_the_posterior(self, law: Rival) -> Rival:
        """Return `law`, unless it is strong and loses to the best mild one on some drawn models."""
        posterior = self.problem.belief.posterior
        if posterior is None or not self._is_strong(law):
            return law
        mild = [rival for rival in self.rivals if not self._is_strong(rival)]
        safe, lost = self._cheapest(mild, math.inf) or mild[0], 0
        for coefficients in _draws(posterior):
            drawn = replace(self.rollout, model=self.rollout.model.with_coefficients(coefficients))
            bound = self.cost(law, drawn, self.stages) / self.margin
            lost += bound == math.inf or self.cost(safe, drawn, self.stages, bound) < math.inf
            if lost > tuning.LOST_DRAWS:
                return safe
        return law

    def _cheapest(self, laws: list[Rival], bound: float) -> Rival | None:
        """Return the law of least cost, with a penalty on its horizon, if that is below `bound`."""
        best = None
        for law in laws:
            weight = 1 + tuning.LOOKAHEAD_PENALTY * law.horizon
            if (cost := self.cost(law, self.rollout, [self.samples], bound / weight)) < math.inf:
                best, bound = law, weight * cost
        return best

    def _is_strong(self, law: Rival) -> bool:
        """Say whether the first input, with the error that it makes, costs far more than e does."""
        problem = self.problem
        v = law.K @ problem.error
        moved = self.samples * problem.dt * problem.B @ v
        return v @ problem.R @ v + moved @ (problem.Q @ moved) > tuning.HIGH_EFFORT * self.size


def _draws(posterior: Posterior) -> Array:
    """Return coefficients in pairs either side of the mean, from the same random numbers always."""
    std = np.where(posterior.std > 0, posterior.std, 1)
    values, vectors = np.linalg.eigh(posterior.covariance / std / std[:, None])
    normal = np.random.default_rng(0).standard_normal((tuning.DRAWS // 2, len(std)))
    changes = posterior.std * (normal @ (vectors * np.sqrt(values.clip(0)) @ vectors.T))
    return posterior.predictive_mean + np.vstack([changes, -changes])

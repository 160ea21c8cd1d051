"""Holding a law against the sampled, nonlinear and uncertain model, and finding a better one."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..checks import Array, Matrix
from ..identification import Posterior
from ..optimal import Rollout, growth_rate
from . import tuning
from .design import FrozenProblem
from .rivals import MODEL_FREE, Rival, Rivals, samples_per_step

NO_GAIN = "No stabilising gain exists at this state"
COARSE = "The samples are too far apart for the Riccati gain"
COSTLY = "On the nonlinear model the Riccati gain costs more than it saves"
UNCERTAIN = "The model is too uncertain for so strong an input"

DOUBLINGS = 40
"""Over more than 2⁴⁰ steps, rounding alone makes an undamped mode grow or decay."""


@np.errstate(all="ignore")  # a law that overflows has an infinite cost, and loses
def review(own: Rival | None, problem: FrozenProblem, waited: int) -> tuple[Rival, str] | None:
    """Return None if the design's `own` law is sound, and otherwise a better one and the reason.

    The law, or whichever has replaced it, must pass three tests:

    1. On the sampled, frozen model, it costs little more than the sampled-data gain. That takes
       dense matrices, so a large system goes straight on.
    2. On the nonlinear model, it costs little more than any rival that asks for less.
    3. If it is strong, it also pays on models that are drawn from the posterior.

    `waited` is the number of samples for which the design's law has been overruled.
    """
    law, reason, rivals = own, "" if own else NO_GAIN, Rivals(problem)
    if (sampled := rivals.sampled()) and not (own and _suits_sampling(own.K, sampled.P, rivals)):
        law, reason = sampled, reason or COARSE
    rollouts = _Rollouts(problem, rivals)
    if (cheapest := rollouts.on_the_model(law, waited)) is not law:
        reason = COSTLY if own else NO_GAIN
    if (safest := rollouts.on_the_posterior(cheapest)) is not cheapest:
        reason = UNCERTAIN
    return (safest, reason) if reason else None


def _suits_sampling(K: Array, P: Matrix, rivals: Rivals) -> bool:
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
    """Compares laws by what they cost on the nonlinear model, from the present state.

    The `short` run covers a few response times. The `long` one goes on in longer steps, until the
    fastest mode of A would have grown a million-fold and more.
    """

    def __init__(self, problem: FrozenProblem, rivals: Rivals) -> None:
        self.problem, self._rivals, self.few = problem, rivals, len(problem.B) <= tuning.FEW_STATES
        self.margin = tuning.FEW_STATES_MARGIN if self.few else tuning.MARGIN
        self.size = problem.error @ (problem.Q @ problem.error)
        there = problem.belief.model.jacobian(problem.steady.x, problem.steady.u, exact=False)
        # The law has to take the state to the goal, so the growth there counts as well.
        self.growth = growth = max(
            growth_rate(A, problem.B, problem.dt) for A in (problem.A, there)
        )
        self.samples = samples = samples_per_step(problem, growth)
        self.short = [samples] * tuning.ROLLOUT_STEPS
        self.staying = sum(self.short) * problem.dt * self.size  # the cost if e stayed as it is
        longer = max(samples, int(2 * tuning.GROWTH_PER_STEP / growth)) if growth else samples
        self.long = self.short + [longer] * tuning.ROLLOUT_STEPS
        exact = not isinstance(problem.A, np.ndarray)  # differences are dear if A is dense
        self.rollout = Rollout(
            problem.belief.model,
            problem.belief.x,
            problem.steady,
            problem.Q,
            problem.R,
            problem.dt,
            exact,
        )

    @cached_property
    def rivals(self) -> list[Rival]:
        return self._rivals.all(self.samples)

    @cached_property
    def idle(self) -> float:
        """What the short rollout costs without feedback."""
        return self.rollout.cost(0 * self.problem.B.T, self.short)

    def on_the_model(self, law: Rival | None, waited: int) -> Rival:
        """Return `law`, unless there is none or a rival costs clearly less.

        The frozen problem has an infinite horizon, so it stabilises every mode at any price. That
        is wasted if the inputs barely reach a mode and the nonlinearity would have held it.
        """
        if law and self._is_plainly_sound(law):
            return law
        rival, least = self._cheapest(self.rivals)
        if law is None or least == math.inf:
            return law if law and self.few else rival
        # A schedule takes a Riccati gain for each step, which isn't worth it on a hopeless law.
        cost = self.rollout.cost
        hopeful = self.few or cost(law.K, self.short, tuning.HOPELESS * least) < math.inf
        gain = (hopeful and law.schedule) or law.K
        bound = self.margin * least if self.few else min(self.margin * least, self.idle)
        if hopeful and cost(gain, self.short, bound) < math.inf:
            return law
        # What the law spends now may pay later, once the modes left by its rival have grown. But
        # the user's run may be short. So it must pay at the rival's later rate of cost, within the
        # short rollout or a share of the time that has passed.
        payback = max(sum(self.short), tuning.PAYBACK_SHARE * waited)
        later = min(cost(rival.K, self.long), cost(0 * law.K, self.long))
        allowed = self.margin * payback * later / sum(self.long)
        if cost(gain, self.long, allowed if allowed < math.inf else self._promise(law)) < math.inf:
            return law
        return rival

    def _is_plainly_sound(self, law: Rival) -> bool:
        """Say whether the law is worth keeping, without a look at all its rivals."""
        cost = self.rollout.cost
        if not self.few:
            # It keeps its promise, and pays for growth no more than the present error would cost.
            bound = min(self._promise(law), self.staying if self.growth else math.inf)
            return cost(law.K, self.short, min(bound, self.idle)) < math.inf
        # It brings the state to rest, and so wins a run that is long enough.
        gain = law.schedule or law.K
        if (first := cost(gain, self.short)) == math.inf:
            return False
        settles = (
            first < self._promise(law) or cost(gain, self.long, tuning.MARGIN * first) < math.inf
        )
        return settles and cost(0 * law.K, self.long, first / tuning.SETTLED_MARGIN) == math.inf

    def _promise(self, law: Rival) -> float:
        """Return the most that the law may cost by its Riccati value eᵀPe, with the margin."""
        e = self.problem.error
        return 0.0 if law.P is None else self.margin * float(e @ (law.P @ e))

    def on_the_posterior(self, law: Rival) -> Rival:
        """Return `law`, unless it is strong and loses to the best mild one on some drawn models.

        It loses on a draw if it costs clearly more there, and the draw differs from the mean model:
        either the law costs far more on it, or the mild one far less.
        """
        posterior, effort = self.problem.belief.posterior, self._effort(law)
        if posterior is None or effort <= tuning.HIGH_EFFORT * self.size:
            return law
        gain, short, far = (self.few and law.schedule) or law.K, self.short, tuning.FAR
        on_mean = self.rollout.cost(gain, short)
        if effort <= far * tuning.HIGH_EFFORT * self.size and on_mean <= far * self.staying:
            return law  # it is only just strong, and for a short time
        mild = [r for r in self.rivals if self._effort(r) <= tuning.HIGH_EFFORT * self.size]
        (safe, safe_on_mean), lost = self._cheapest(mild), 0
        for coefficients in _draws(posterior):
            drawn = replace(self.rollout, model=self.rollout.model.with_coefficients(coefficients))
            cost = drawn.cost(gain, short)
            bound = (
                cost / self.margin
                if cost > far * on_mean
                else min(cost / self.margin, safe_on_mean / far)
            )
            lost += cost == math.inf or drawn.cost(safe.K, short, bound) < math.inf
            if lost > tuning.LOST_DRAWS:
                return safe
        return law

    def _cheapest(self, laws: list[Rival]) -> tuple[Rival, float]:
        """Return the law of least cost, with a penalty on its horizon, and that cost.

        If all blow up, the answer is the law that needs no model.
        """
        best, least = laws[0], math.inf
        for law in laws:
            cost, last = self.rollout.costs(law.K, self.short, least)
            transient = max(cost - last * len(self.short), 0)
            cost += tuning.LOOKAHEAD_PENALTY * law.horizon * transient if cost < math.inf else 0
            if cost < least or (least == math.inf and law.name == MODEL_FREE):
                best, least = law, cost
        return best, least

    def _effort(self, law: Rival) -> float:
        """Return what the law's first input costs, with the error that it makes in a step."""
        problem = self.problem
        v = law.K @ problem.error
        moved = self.samples * problem.dt * problem.B @ v
        return v @ problem.R @ v + moved @ (problem.Q @ moved)


def _draws(posterior: Posterior) -> Array:
    """Return coefficients in pairs either side of the mean, from the same random numbers always."""
    std = np.where(posterior.std > 0, posterior.std, 1)
    values, vectors = np.linalg.eigh(posterior.covariance / std / std[:, None])
    normal = np.random.default_rng(0).standard_normal((tuning.DRAWS // 2, len(std)))
    changes = posterior.std * (normal @ (vectors * np.sqrt(values.clip(0)) @ vectors.T))
    return posterior.predictive_mean + np.vstack([changes, -changes])

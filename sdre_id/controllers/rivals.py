"""The laws that may act in place of the design's, from the most far-sighted to none at all."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import checks
from ..checks import Array
from ..models import zeros
from ..optimal import FAILED_TRIAL, Rosenbrock, condensed_gains
from ..riccati import HorizonGain, finite_horizon_gains, zero_order_hold
from . import tuning
from .design import FrozenProblem, GainSchedule, held_gain
from .model_free import integrator_gain

SAMPLED, FINITE = "the sampled-data gain", "a finite-horizon gain"
MODEL_FREE, WEAKER, IDLE = "the LQR of x' = Bu", "a weakened short-horizon gain", "no feedback"


@dataclass
class Rival:
    """The law v = −K e, with K of shape (m, n), and its value eᵀPe if that is known.

    K is the `share` of the optimal gain over `horizon` steps of so many `samples`. A horizon of 0
    is infinite. The design's own law has a `schedule` too, which gives its gain at later states.
    """

    name: str
    K: Array
    P: Array | None = None
    horizon: int = 0
    samples: int = 1
    share: float = 1.0
    schedule: GainSchedule | None = None


class Rivals:
    """The optimal gains of a frozen problem when each input is held, for any horizon.

    Those of a finite horizon exist without stabilisability, and give up on modes that the inputs
    barely reach. A small system gets them all by doubling, on the exactly sampled model
    e⁺ = A e + B v, and a large one by `condensed_gains`.
    """

    def __init__(self, problem: FrozenProblem) -> None:
        self.problem = problem
        self._gains: list[HorizonGain] = []
        if len(problem.B) <= tuning.DENSE_UP_TO:
            self.A, self.B = zero_order_hold(checks.dense(problem.A), problem.B, problem.dt)
            self.Q, self.R = problem.dt * checks.dense(problem.Q), problem.dt * problem.R
            self._gains = list(finite_horizon_gains(self.A, self.B, self.Q, self.R))

    def sampled(self) -> Rival | None:
        """Return the gain of the infinite horizon, if there is one and the system is small."""
        last = self._gains[-1] if self._gains else None
        return Rival(SAMPLED, last.K, last.P) if last and last.converged else None

    def finite(self, horizons: Sequence[int], samples: int) -> list[Rival]:
        """Return the gains of these horizons, which are powers of 2. If they overflow, none."""
        problem, found = self.problem, []
        if self._gains:
            for horizon in horizons:
                gain = self._gains[min((horizon * samples).bit_length(), len(self._gains)) - 1]
                found.append(Rival(FINITE, gain.K, gain.P, horizon, samples))
            return found
        with contextlib.suppress(*FAILED_TRIAL):
            gains = condensed_gains(
                problem.A, problem.B, problem.Q, problem.R, samples * problem.dt, horizons
            )
            found = [
                Rival(FINITE, K, None, N, samples) for K, N in zip(gains, horizons, strict=True)
            ]
        return found

    def all(self, samples: int) -> list[Rival]:
        """Return the gains for ever shorter horizons, the model-free one, weaker ones, and none."""
        finite = self.finite(tuning.HORIZONS, samples)
        weaker = [_weakened(law, share) for law in finite[:1] for share in tuning.WEAKER]
        B, Q, R, dt = self.problem.B, self.problem.Q, self.problem.R, self.problem.dt
        free = held_gain(zeros(len(B)), B, integrator_gain(B, Q, R), dt)
        return [*finite[::-1], Rival(MODEL_FREE, free), *weaker, Rival(IDLE, 0 * free)]

    def like(self, law: Rival) -> Rival | None:
        """Return the law of the same horizon and share as one for another frozen problem."""
        if law.name in (MODEL_FREE, IDLE):
            return law
        found = self.finite([law.horizon], law.samples) if law.horizon else [self.sampled()]
        return _weakened(found[0], law.share) if found and found[0] else None


def _weakened(law: Rival, share: float) -> Rival:
    return law if share == 1 else replace(law, name=WEAKER, K=share * law.K, P=None, share=share)


def samples_per_step(problem: FrozenProblem, growth: float) -> int:
    """Return how many samples a step of a rollout spans, so that it is a fraction of the response.

    An input held for that time h moves the state by G = h φ(hA) B. We double h until the loop gain
    √tr(R⁻¹GᵀQG) is `RESPONSE_PER_STEP`, or stops rising, or until a mode with this `growth` in each
    sample would grow too much in a step.
    """
    samples, last = 1, 0.0
    while 2 * samples * growth <= tuning.GROWTH_PER_STEP:
        G = Rosenbrock(problem.A, samples * problem.dt).change(problem.B)
        squared = np.trace(np.linalg.solve(problem.R, G.T @ (problem.Q @ G)))
        if not 2 * last < squared < tuning.RESPONSE_PER_STEP**2:
            break
        samples, last = 2 * samples, squared
    return samples

"""What a controller does while the Riccati law asks for more than the limits allow."""

import contextlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..checks import Array
from ..optimal import Horizon, Plan
from ..optimal.quadratic import FAILED_TRIAL

NO_PLAN = "No plan within the limits was found, so the Riccati input was clipped."
TOO_TIGHT = (
    "The inputs are at their limits and the state isn't nearing its aim; the limits may be too "
    "tight to stabilise the plant."
)
CLIPPING_FAILS = f'{TOO_TIGHT} Or clipping is to blame: try saturation="predictive".'

PATIENCE = 10.0
TIME_CONSTANTS = 4.0
SHORTEST, LONGEST = 8.0, 2000.0
"""The range of a horizon in steps, unless the model is too wild even for the shortest."""


@dataclass
class Progress:
    """Watches the Riccati value while the limits act.

    `least` is its lowest level, reached `waited` steps ago. `grace` counts down the steps inside
    the limits after which the watch ends; an oscillation passes through them in each period.
    """

    least: float = np.inf
    waited: int = 0
    grace: float = 0.0

    def stalled(self, value: float, patience: float) -> bool:
        """Note a step at the limits. Say if the value has soared, or not fallen in a while."""
        self.waited, self.grace = self.waited + 1, patience
        if value < 0.99 * self.least:
            self.least, self.waited = value, 0
        return self.waited >= patience or value > 3 * self.least

    def free(self) -> None:
        """Note a step inside the limits."""
        self.grace -= 1
        if self.grace < 0:
            self.least = np.inf


class Saturation:
    """Finds an input within the limits, by a plan (`"predictive"`) or by `"clip"`.

    Attributes:
        plan: The latest step's `Plan`, or None if it needed none.
    """

    def __init__(self, method: str) -> None:
        self.method = method
        self.reset()

    def reset(self) -> None:
        """Forget every step."""
        self.plan: Plan | None = None
        self._longest, self._progress = LONGEST, Progress()

    def watch_afresh(self) -> None:
        """Note a new target, from which the distance may jump."""
        self._progress = Progress()

    def free(self) -> None:
        """Note a step whose Riccati input was inside the limits."""
        self.plan, self._longest = None, LONGEST
        self._progress.free()

    def input(self, asked: Array, x: Array, horizon: Horizon, events: list[str]) -> Array:
        """Return the input, shape (m,), in place of `asked` at x. Add sentences to `events`."""
        u, steady, R = asked.clip(*horizon.limits), horizon.steady, horizon.R
        e, allowed, wanted = x - steady.x, u - steady.u, asked - steady.u
        effort = allowed @ R @ allowed
        running = e @ (horizon.Q @ e) + effort
        value = float(running * horizon.dt if horizon.P is None else e @ (horizon.P @ e))
        # The Riccati value falls at the rate of the running cost, so their ratio is a time.
        settling = max(value / running / horizon.dt, 0.0) if running else 0.0
        stalled = self._progress.stalled(value, max(PATIENCE, settling))
        least = self._progress.least
        if self.method == "predictive":
            # Braking with a fraction of the force takes the square root of that ratio longer.
            delay = (wanted @ R @ wanted / effort) ** 0.25 if effort else 1.0
            steps = max(TIME_CONSTANTS * settling * delay, SHORTEST)
            self.plan = self._planned(x, horizon, min(steps, self._longest))
            if self.plan is None:
                events.append(NO_PLAN)
            else:
                u = self.plan.inputs[0].copy()
                stalled = stalled and (horizon.P is None or self.plan.value > 0.9 * least)
        if stalled:
            events.append(TOO_TIGHT if self.method == "predictive" else CLIPPING_FAILS)
        return u

    def _planned(self, x: Array, horizon: Horizon, steps: float) -> Plan | None:
        """Return the best plan, over a shorter horizon if the model is too wild for this one."""
        last = self.plan
        self._longest = min(1.05 * self._longest, LONGEST)
        while True:
            with contextlib.suppress(*FAILED_TRIAL), np.errstate(all="ignore"):
                guess = horizon.clipped(x, steps) if last is None else last.shifted(steps)
                return horizon.solve(x, guess)
            if last is None and steps <= 1:
                return None
            if last is None:
                steps = self._longest = max(steps / 2, 1.0)
            last = None

    def state(self) -> dict[str, Any]:
        """Return the memory, for `restore`."""
        plan = self.plan and asdict(self.plan)
        return {"plan": plan, "longest": self._longest, "progress": asdict(self._progress)}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from a `state`."""
        self.plan = state["plan"] and Plan(**state["plan"])
        self._longest, self._progress = state["longest"], Progress(**state["progress"])

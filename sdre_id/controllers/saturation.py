"""What a controller does while the Riccati law asks for more than the limits allow."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..checks import Array
from ..optimal import Horizon, Plan

NO_PLAN = "No plan within the limits was found, so the Riccati input was clipped."
TOO_TIGHT = (
    "The inputs are at their limits and the state isn't nearing its aim; the limits may be too "
    "tight to stabilise the plant."
)

TIME_CONSTANTS = 4.0
LONGEST = 2000.0
PATIENCE = 10


class Saturation:
    """Finds an input within the limits, by a plan (`"predictive"`) or by `"clip"`.

    Attributes:
        plan: The latest step's `Plan`, or None if it needed none.
    """

    def __init__(self, method: str) -> None:
        self.method = method
        self.reset()

    def reset(self) -> None:
        """End a spell at the limits."""
        self.plan: Plan | None = None
        self._longest = LONGEST
        self._least, self._waited = np.inf, 0

    def input(self, asked: Array, x: Array, horizon: Horizon, events: list[str]) -> Array:
        """Return the input, shape (m,), in place of `asked` at x. Add sentences to `events`."""
        clipped = asked.clip(*horizon.limits)
        e, v, wanted = x - horizon.steady.x, clipped - horizon.steady.u, asked - horizon.steady.u
        running = e @ (horizon.Q @ e) + v @ horizon.R @ v
        value = running if horizon.P is None else e @ (horizon.P @ e)
        # The Riccati value falls at the rate of the running cost, so their ratio is a time.
        steps = 1.0 if horizon.P is None or not running else value / running / horizon.dt
        self._waited = 0 if value < 0.99 * self._least else self._waited + 1
        self._least = self._least if self._waited else value
        if self._waited >= PATIENCE:
            events.append(TOO_TIGHT)
        if self.method == "clip":
            return clipped

        effort = v @ horizon.R @ v
        excess = np.sqrt(wanted @ horizon.R @ wanted / effort) if effort else 1.0
        steps = max(TIME_CONSTANTS * steps * np.sqrt(excess), 8)
        self.plan = self._planned(x, clipped, horizon, steps)
        if self.plan is None:
            events.append(NO_PLAN)
            return clipped
        return self.plan.inputs[0].copy()

    def _planned(self, x: Array, u: Array, horizon: Horizon, steps: float) -> Plan | None:
        """Return the best plan, over a shorter horizon if the model is too wild for this one."""
        last = self.plan
        steps = min(steps, self._longest)
        while True:
            guess = Plan.resting(x, u, steps) if last is None else last.shifted(steps)
            try:
                with np.errstate(all="ignore"):
                    plan = horizon.solve(x, guess)
            except np.linalg.LinAlgError:
                if steps <= 1:
                    return None
                last, steps = None, max(steps / 3, 1)
                self._longest = steps
            else:
                self._longest = min(1.05 * self._longest, LONGEST)
                return plan

    def state(self) -> dict[str, Any]:
        """Return the memory, for `restore`."""
        plan = self.plan and asdict(self.plan)
        return {
            "plan": plan,
            "longest": self._longest,
            "least": self._least,
            "waited": self._waited,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from a `state`."""
        self.plan = state["plan"] and Plan(**state["plan"])
        self._longest, self._least, self._waited = state["longest"], state["least"], state["waited"]

"""The default identifier: a streaming weak form."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..linalg import single_thread
from ..models import Library
from . import priors, watch
from .equation import Equation
from .evidence import Evidence
from .fit import fit
from .posterior import SUPPORT, Posterior
from .selection import Selection
from .stretch import Stretch, Transition

LONGEST = 64
"""Transitions that are kept as frames. Older ones live on only as evidence."""

ROUNDS = 3
"""Rounds of one fit. The next fit goes on from there."""

CHECK_EVERY = 4
"""Transitions whose predictions are checked together; twice as many while learning rests."""

SILENCE = 1e-7
"""A state below this part of the largest that was learnt from is taken to say nothing."""

WILD = 100.0
"""Nothing is learnt from a jump to or from so many times that size, and the other end's."""

CERTAIN = 1e-5
"""Learning rests when no term is less certain than this part of the largest term."""


_PROGRESS = ("joined", "fitted", "checked", "eager", "certain", "theta", "usual")


class WeakFormIdentifier:
    """Learns μ in x' = Σ_j μ_j F_j(x, u) + Bu from transitions, on any plant and under noise.

    It keeps the latest stretch of transitions, and fits the weak form to it anew each time that it
    has doubled. A full stretch is folded into a memory of fixed size. In between, it only
    checks the predictions. A miss starts a new stretch, and if that contradicts the memory, the
    plant has changed and only a loose prior is left of the memory.

    Args:
        library: The candidate terms.
        B: The inputs whose gain is known: an (n, m) array or a function of x.
        prior: An earlier posterior, or means and deviations by name: `{"y_xx": (1, 0.5)}`.
        signs: +1 or −1 by name, for coefficients whose sign is known.

    Attributes:
        posterior: The belief after the latest fit.
        usable: Whether its mean is fit to control with.
        events: Sentences about the latest update. Usually empty.
    """

    def __init__(
        self,
        library: Library,
        B: Any = None,
        *,
        prior: priors.Prior = None,
        signs: Mapping[str, float] | None = None,
    ) -> None:
        self.library = library
        self._equation = Equation(library, B)
        self._selection = Selection(library, prior, signs)
        self._nothing = Evidence.none(len(self._equation.free))
        self.reset()

    @property
    def tentative(self) -> bool:
        """Whether the model rests on so few transitions that a bold input is not to be trusted."""
        early = not self._memory.from_data and len(self._stretch) < 2 * CHECK_EVERY
        return early and not self._settled and self.library.grid is not None

    def reset(self) -> None:
        """Go back to the prior."""
        self._memory, self._latest = self._selection.prior, self._nothing
        self._stretch: list[Transition] = []
        self._joined = False
        self._fitted = self._checked = 0  # transitions of the stretch that have been through each
        self._eager = True
        self._theta: Array | None = None
        self._usual: Array | None = None
        self.events: list[str] = []
        self._publish()

    def interrupt(self) -> None:
        """Note that the next transition doesn't start where the last one ended."""
        self._joined = False

    def update(self, x: Array, u: Array, x_next: Array, dt: float) -> None:
        """Learn that holding u, of shape (m,), for dt took x to x_next, both of shape (n,)."""
        self.events = []
        sizes, usual = (np.abs(x).max(), np.abs(x_next).max()), self._speed * dt
        if not len(self._equation.free) or sizes[1] <= SILENCE * usual + 1e-100:
            self.interrupt()
            return
        if max(sizes) > WILD * max(min(sizes), usual) and usual:
            self.events.append(f"A state of size {max(sizes):.3g} was taken for a glitch.")
            self.interrupt()
            return
        start = self._stretch[-1][2] if self._joined and self._stretch else np.array(x, float)
        self._stretch.append((start, np.array(u, float), np.array(x_next, float), float(dt)))
        self._joined = True
        count = len(self._stretch)
        due = count >= LONGEST or (self._eager and count >= self._next_fit())
        if not due and count < self._checked + CHECK_EVERY * (1 + self._certain):
            return
        try:
            with single_thread(self.library.states), np.errstate(over="raise", invalid="raise"):
                self._learn(due)
        except Exception as error:
            del self._stretch[self._fitted :]  # or the same frames would fail every later fit
            self._checked, self._joined = self._fitted, False
            if not isinstance(error, FloatingPointError | np.linalg.LinAlgError):
                raise
            self.events.append(f"The latest transitions were left out of the fit ({error}).")

    def state(self) -> dict[str, Any]:
        """Return all that was learnt, for `restore`."""
        stretch = asdict(Stretch.of(self._stretch)) if self._stretch else None
        evidence = {"memory": asdict(self._memory), "latest": asdict(self._latest)}
        progress = {name: copy.copy(getattr(self, f"_{name}")) for name in _PROGRESS}
        return evidence | {"stretch": stretch, "progress": progress}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from the `state` of an identifier with the same settings."""
        state = copy.deepcopy(state)
        for name in "memory", "latest":
            checks.array(f"The saved {name}", state[name]["rows"], self._nothing.rows.shape)
        self._memory, self._latest = Evidence(**state["memory"]), Evidence(**state["latest"])
        self._stretch = Stretch(**state["stretch"]).transitions() if state["stretch"] else []
        self.events = []
        self._publish()
        for name in _PROGRESS:
            setattr(self, f"_{name}", state["progress"][name])

    def _next_fit(self) -> int:
        if not self.usable and not self._memory.from_data:
            return self._fitted + 1 + self._fitted // 8
        return self._fitted + max(self._fitted // (1 if self._settled else 2), 1)

    def _learn(self, due: bool) -> None:
        miss = self._first_miss()
        if miss is not None:
            after = self._stretch[miss + 1 :]  # the miss itself may straddle the change
            del self._stretch[miss:]
            self._close()
            self._stretch, self._eager, self._usual, self._certain = after, True, None, False
            due = bool(after)
        self._checked = len(self._stretch)
        if self._certain or self._checked >= LONGEST:
            self._close()
            self._eager = not self.usable
        elif due:
            self._fit()

    def _first_miss(self) -> int | None:
        if self._usual is None or self._theta is None:
            return None
        fresh = Stretch.of(self._stretch[self._checked :])
        model = self.posterior.mean, self._theta
        miss = watch.first_miss(self._equation, fresh, *model, self._usual)
        return None if miss is None else self._checked + miss

    def _close(self) -> None:
        """Fold the stretch into the memory."""
        if len(self._stretch) > self._fitted and not self._certain:
            self._fit()
        if self._fitted:
            self._memory, self._latest = self._memory + self._latest, self._nothing
        self._stretch, self._fitted, self._checked = [], 0, 0

    def _fit(self) -> None:
        stretch, before = Stretch.of(self._stretch), self.posterior
        found = fit(self._equation, stretch, self._memory, self._theta, ROUNDS)
        changed = found and found[0].contradicts(self._memory)
        if found and changed:
            found = fit(self._equation, stretch, self._nothing, found[1], ROUNDS)
        self._fitted = len(stretch)
        if found is None:
            return
        self._latest, self._theta = found
        if changed:
            self._memory = self._selection.after_change(before)
        self._publish()
        if changed:
            self.events.append(_describe(before, self.posterior))
        self._usual = None
        # A model that is still in doubt misses for that reason, which says nothing of the plant.
        if self._certain or (self._settled and len(stretch) >= CHECK_EVERY):
            self._usual = watch.usual(self._equation, stretch, self.posterior.mean, self._theta)

    def _publish(self) -> None:
        evidence, free = self._memory + self._latest, self._equation.free
        self.posterior = posterior = self._selection.posterior(evidence)
        mean, std, sizes = posterior.mean[free], posterior.std[free], evidence.sizes[:-1]
        self._speed = evidence.sizes[-1]
        precise = (
            sizes.all() and (std * sizes < CERTAIN * np.abs(mean * sizes).max(initial=0)).all()
        )
        # After a miss, or with a prior, the memory's certainty is what the new stretch must test.
        self._certain = bool(precise and not (self._eager and self._memory.rows.any()))
        driven = self._equation.fixed is not None or not self.library.input_terms
        driven = driven or bool(posterior.mean[self.library.input_terms].any())
        complete = mean.any() or not len(free)
        self.usable: bool = bool(complete and driven and self._selection.well_posed(posterior))
        self._settled = self.usable and bool((np.abs(mean) >= SUPPORT * std)[mean != 0].all())


def _describe(before: Posterior, after: Posterior) -> str:
    j = int(np.argmax(np.abs(after.mean - before.mean) / (before.std + after.std + 1e-300)))
    return (
        f"The data contradict the earlier model, so learning starts again: {after.names[j]} was "
        f"{before.mean[j]:.4g}, and is now {after.mean[j]:.4g}. Either the plant has changed, or "
        "the library lacks a term."
    )

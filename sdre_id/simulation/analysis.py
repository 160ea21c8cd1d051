"""Where along a trajectory the frozen pair (A(x), B(x)) can be stabilised."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..models import Model
from ..riccati import stabilisability
from .result import Result

ROUNDING = 1e-10
"""A margin of this size, relative to the entries of A and B, counts as zero."""
MOST_SPANS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Margins:
    """The margins of stabilisability at k states. Print it for a summary.

    Attributes:
        values: The margins, shape (k,). They are infinite where A(x) is stable.
        lost: Where no gain stabilises the pair, as booleans of shape (k,).
        weak: Where the margin is small or lost, likewise. Gains are large there.
        times: The states' times, shape (k,), or None if they didn't come from a run.
    """

    values: Array
    lost: Array
    weak: Array
    times: Array | None

    def __repr__(self) -> str:
        if np.isinf(self.values).all():
            return "A(x) is stable at every state, so the pair is stabilisable."
        worst = int(self.values.argmin())
        lines = [f"The least margin is {self.values[worst]:.3g}, at {self._span(worst, worst)}."]
        for word, where in {"weak": self.weak, "lost": self.lost}.items():
            edges = np.flatnonzero(np.diff(where, prepend=False, append=False)).reshape(-1, 2)
            spans = [self._span(first, end - 1) for first, end in edges[:MOST_SPANS]]
            spans += [f"and {len(edges) - MOST_SPANS} more"] * (len(edges) > MOST_SPANS)
            found = f"{word} at {', '.join(spans)}" if spans else f"never {word}"
            lines.append(f"Stabilisability is {found}.")
        return "\n".join(lines)

    def _span(self, first: int, last: int) -> str:
        label, at = ("state", range(last + 1)) if self.times is None else ("t =", self.times)
        return f"{label} {at[first]:g}" + (f" to {at[last]:g}" if last > first else "")


def stabilisability_along(model: Model, run: Result | ArrayLike, *, weak: float = 0.1) -> Margins:
    """Return min σ_min([A(x) − λI, B(x)]) over A(x)'s eigenvalues with Re λ ≥ 0, for each state.

    Args:
        model: The `Model`, with n states. Each margin takes a dense eigendecomposition.
        run: A `Result`, or states of shape (k, n).
        weak: A margin is weak below this fraction of the largest finite one, the origin's included.
    """
    if not isinstance(model, Model):
        raise InputError(f"model is {model!r}; pass a Model, such as problem.model.")
    weak = checks.positive("weak", weak, zero=True)
    states = model.space.trajectory(run.states if isinstance(run, Result) else run, "run")
    model = model.sized(states.shape[1]).controlled()
    values, lost = np.empty(len(states) + 1), np.empty(len(states) + 1, bool)
    for k, x in enumerate([0 * states[0], *states]):
        A, B = model.matrices(x)
        values[k] = stabilisability(A, B)
        lost[k] = values[k] <= ROUNDING * max(np.abs(checks.dense(A)).max(), np.abs(B).max())
    small = values < weak * values.max(initial=0, where=np.isfinite(values))
    times = run.times.copy() if isinstance(run, Result) else None
    return Margins(values[1:], lost[1:], (small | lost)[1:], times)

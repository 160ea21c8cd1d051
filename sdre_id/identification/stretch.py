"""A bounded run of transitions, and the rules that integrate over each of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..checks import Array

Transition = tuple[Array, Array, Array, float]
"""x, u, x_next and dt."""


@dataclass(frozen=True)
class Stretch:
    """T transitions: holding `inputs[k]` for `steps[k]` took frame `starts[k]` to the next frame.

    `frames` has shape (any, n), `inputs` (T, m), and `starts` and `steps` (T,). Two successive
    transitions that don't share a frame have a gap between them.
    """

    frames: Array
    starts: Array
    inputs: Array
    steps: Array

    @classmethod
    def of(cls, transitions: Sequence[Transition]) -> "Stretch":
        """Return the stretch of these transitions. Where two meet, they hold one array object."""
        frames: list[Array] = []
        starts = []
        for x, _, x_next, _ in transitions:
            if not frames or frames[-1] is not x:
                frames.append(x)
            starts.append(len(frames) - 1)
            frames.append(x_next)
        _, inputs, _, steps = zip(*transitions, strict=True)
        return cls(np.array(frames), np.array(starts), np.array(inputs), np.array(steps))

    def transitions(self) -> list[Transition]:
        """Return the list that `of` takes."""
        frames = list(self.frames)
        parts = zip(self.starts, self.inputs, self.steps.tolist(), strict=True)
        return [(frames[start], u, frames[start + 1], dt) for start, u, dt in parts]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, part: slice) -> "Stretch":
        starts = self.starts[part]
        frames = self.frames[starts[0] : starts[-1] + 2]
        return Stretch(frames, starts - starts[0], self.inputs[part], self.steps[part])

    def rules(self, left: Array, right: Array, kinks: Array | float = 0.0) -> Array:
        """Return four sums over each transition, shape (4, ..., T, q), of a quantity g(t).

        `left` and `right`, of shape (..., T, q), hold g at the two ends. The sums are

        0. the change, g₁ − g₀;
        1. the trapezoid rule for the integral, Δt (g₀ + g₁)/2;
        2. the tilt Δt (g₁ − g₀)/2, which turns the trapezoid rule into implicit Euler's;
        3. the bend −Δt³ g''/12, which makes the trapezoid rule accurate to fourth order.

        `kinks`, of shape (..., T − 1, q), are the jumps of g' that a new input causes between two
        transitions. They must not be taken for curvature.
        """
        dt, joined = self.steps[:, None], np.diff(self.starts)[:, None] == 1
        sums = np.zeros((4, *left.shape))
        change, trapezoid, tilt, bend = sums
        np.subtract(right, left, out=change)
        np.multiply(dt / 2, left + right, out=trapezoid)
        np.multiply(dt / 2, change, out=tilt)
        if joined.any():  # g'' is known where two transitions meet; each takes the mean of its ends
            curvature = np.diff(change / dt, axis=-2) - kinks
            curvature *= 2 * joined / (dt[1:] + dt[:-1])
            ends = np.zeros_like(dt)
            for side in slice(1, None), slice(None, -1):
                bend[..., side, :] += curvature
                ends[side] += joined
            bend *= -(dt**3) / 12 / np.maximum(ends, 1)
        return sums

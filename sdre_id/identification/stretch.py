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

    def rules(self) -> tuple[Array, Array, Array]:
        """Return the weights of four sums of a quantity g(t) over each transition:

        0. the change, g₁ − g₀;
        1. the trapezoid rule for the integral, Δt (g₀ + g₁)/2;
        2. the tilt Δt (g₁ − g₀)/2, which turns the trapezoid rule into implicit Euler's;
        3. the bend −Δt³ g''/12, which makes the trapezoid rule accurate to fourth order.

        The first two results, (4, T, T), weigh g at each transition's start and at its end. The
        third, (4, T, T − 1), weighs the jumps of g' that a new input causes between transitions,
        so that they aren't taken for curvature.
        """
        T, dt, joined = len(self), self.steps, np.diff(self.starts) == 1
        # g'' is known where two transitions meet, and each takes the mean over its ends.
        ends = (np.eye(T, T - 1) + np.eye(T, T - 1, -1)) * joined
        bend = ends / np.maximum(ends.sum(axis=1, keepdims=True), 1)
        bend *= -(dt[:, None] ** 3) / 12 * 2 / (dt[1:] + dt[:-1])
        end, kink = np.zeros((4, T, T)), np.zeros((4, T, T - 1))
        end[0], end[1:3], kink[3] = np.eye(T), np.diag(dt / 2), -bend
        end[3, :, 1:] = bend / dt[1:]
        end[3, :, :-1] -= bend / dt[:-1]
        return end * np.array([-1, 1, -1, -1])[:, None, None], end, kink

    def by_frame(self, start: Array, end: Array) -> Array:
        """Return each frame's weight, (..., frames), given those of the T starts and T ends."""
        weights = np.zeros((*start.shape[:-1], len(self.frames)))
        weights[..., self.starts] = start
        weights[..., self.starts + 1] += end
        return weights

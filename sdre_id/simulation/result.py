"""What a closed-loop run produced, as a file, a figure and a summary."""

from dataclasses import fields
from typing import Any, Self

from .. import storage
from ..errors import StorageError
from .trajectory import Trajectory

FORMAT_VERSION = 2
MOST_EVENT_LINES = 8


class Result(Trajectory):
    """A `Trajectory` that prints as a summary, draws itself and can be saved."""

    def save(self, path: storage.PathLike) -> None:
        """Write the result to a versioned .npz file."""
        content = {item.name: getattr(self, item.name) for item in fields(self)}
        storage.save(path, "result", FORMAT_VERSION, content)

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        """Read a file that `save` wrote."""
        content = storage.load(path, "result", FORMAT_VERSION)
        try:
            content["events"] = [tuple(event) for event in content["events"]]
            return cls(**content)
        except (KeyError, TypeError) as error:
            raise StorageError(f"{path} is damaged ({error}). Pass a file from `save`.") from error

    def plot(self, *others: "Result", **options: Any) -> Any:
        """Return a Matplotlib figure of this run, beside any `others`. See `plots.overview`."""
        from .plots import overview

        return overview([self, *others], **options)

    def animate(self, *others: "Result", **options: Any) -> Any:
        """Return a Matplotlib animation of the states. See `plots.animate`."""
        from .plots import animate

        return animate([self, *others], **options)

    def __repr__(self) -> str:
        steps = len(self.inputs)
        lines = [
            f"{self.problem}, {self.controller}: cost {self.cost:.6g} "
            f"over {steps} steps to t = {self.times[-1]:g}, plant: {self.plant}"
        ]
        if self.failure:
            lines.append(f"  Ended early. {self.failure}")
        if self.state_limits is not None:
            passed = f"passed by up to {self.violation:.3g}" if self.violation else "kept"
            lines.append(f"  The state limits were {passed}.")
        if self.means is not None and self.stds is not None:
            width = max(4, *map(len, self.terms))
            lines.append(f"  {'term':<{width}} {'true':>10} {'identified':>13} {'std':>9}")
            for j, term in enumerate(self.terms):
                true = (
                    "" if self.true_coefficients is None else f"{self.true_coefficients[-1, j]:g}"
                )
                mean, std = self.means[-1, j], self.stds[-1, j]
                lines.append(f"  {term:<{width}} {true:>10} {mean:>13.6g} {std:>9.2g}")
        return "\n".join(lines + self._event_lines())

    def _event_lines(self) -> list[str]:
        steps: dict[str, list[int]] = {}
        for step, sentence in self.events:
            steps.setdefault(sentence, []).append(step)
        lines = [
            f"  Step {at[0]}: {text}"
            if len(at) == 1
            else f"  {len(at)} steps from {at[0]} to {at[-1]}: {text}"
            for text, at in steps.items()
        ]
        if (excess := len(lines) - MOST_EVENT_LINES) > 0:
            lines[MOST_EVENT_LINES - 2 : -1] = [f"  ... and {excess + 1} more in .events"]
        return lines

"""What the textbook problems share."""

from typing import Any

from .problem import Problem, accurate_plant


def continuous(name: str, *system: Any, **settings: Any) -> Problem:
    """Return `Problem(*system, **settings)` on a plant that is integrated accurately.

    An implicit Euler step would damp an oscillator or a chaotic system on its own.
    `problem.replace(make_plant=None)` gives that step instead.
    """
    return Problem(*system, **settings, make_plant=accurate_plant, name=name)

"""What the textbook problems share."""

from typing import Any

from ..plants import AccuratePlant, Plant
from .problem import Problem


def continuous(name: str, *system: Any, **settings: Any) -> Problem:
    """Return `Problem(*system, **settings)` on a plant that is integrated accurately.

    An implicit Euler step would damp an oscillator or a chaotic system on its own.
    `problem.replace(make_plant=None)` gives that step instead.
    """
    return Problem(*system, **settings, make_plant=_accurate, name=name)


def _accurate(problem: Problem) -> Plant:
    return AccuratePlant(problem.model, problem.dt)

"""What the textbook problems share."""

from ..plants import AccuratePlant, Plant
from .problem import Problem


def continuous_plant(problem: Problem) -> Plant:
    """Return the problem's model, integrated accurately over each step with the input held.

    An implicit Euler step would damp an oscillator or a chaotic system on its own.
    `problem.replace(make_plant=None)` gives that step instead.
    """
    return AccuratePlant(problem.model, problem.dt)

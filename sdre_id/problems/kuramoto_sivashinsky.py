"""The Kuramoto-Sivashinsky benchmark of the HypeRL paper, as its authors' code defines it.

That code gives its profiles by the index j of 64 nodes. On other grids j is a real number.
"""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..models import Grid, Library, LibraryModel, Source
from ..plants.spectral import SpectralPlant
from .problem import Problem
from .published import SEVEN_TERMS

LENGTH, DT, STEPS, SETTLING_STEPS = 22, 0.2, 999, 500
MU_RANGE = (-0.25, 0.25)
COEFFICIENTS = {"y_xx": -1.0, "y*y_x": -1.0, "y_xxxx": -1.0}


def kuramoto_sivashinsky(points: int = 64, *, mu: float = 0.1, seed: int = 0) -> Problem:
    """y_t = −y y_x − y_xx − y_xxxx + μ cos(4πj/63) + Σ u_i ψ_i on a periodic domain of length 22.

    Eight Gaussian actuators ψ_i take inputs in [−1, 1]. μ is the coefficient of "forcing". The
    start is where 100 time units without control take a noisy step, whose noise `seed` draws.

    The benchmark's return is −Σ (mean y² + 0.1 mean u²) over `states[:-1]` and `inputs`. That is
    −cost / dt, but for the first state in place of the last.
    """
    library, B = equation(points)
    coefficients = COEFFICIENTS | {"forcing": checks.number("mu", mu)}
    plant = SpectralPlant(library.model(coefficients, B), DT)
    x = noisy_step(np.random.default_rng(checks.count("seed", seed, 0)), 1, len(B))[0]
    for _ in range(SETTLING_STEPS):
        x = plant(x, np.zeros(8))
    return Problem(
        library,
        coefficients,
        B=B,
        x0=x,
        Q=1 / len(B),
        R=0.1 / 8,
        dt=DT,
        t_end=STEPS * DT,
        limits=(-1, 1),
        ranges={"forcing": MU_RANGE},
        make_plant=_plant,
        name="Kuramoto-Sivashinsky",
    )


def equation(points: int = 64, profile: Any = None) -> tuple[Library, Array]:
    """Return the library, whose "forcing" is `profile` if given, and B of shape (points, 8)."""
    grid = Grid((0, LENGTH), points=checks.count("points", points, 32), boundary="periodic")
    j = _index(grid.size)
    forcing = Source("forcing", np.cos(4 * np.pi * j / 63) if profile is None else profile)
    B = np.exp(-0.5 * ((j[:, None] - np.arange(4, 64, 8)) / 0.8) ** 2)
    return Library([*SEVEN_TERMS, "y_xxxx", forcing], grid=grid, order="spectral"), B


def noisy_step(rng: np.random.Generator, count: int, points: int = 64) -> Array:
    """Return 0.5 on 4 ≤ j < 44 and 0 elsewhere, plus U(0, 0.1), with shape (count, points)."""
    j = _index(points)
    return 0.5 * ((j >= 4) & (j < 44)) + rng.uniform(0, 0.1, (count, points))


def _plant(problem: Problem) -> SpectralPlant:
    assert isinstance(problem.model, LibraryModel)
    return SpectralPlant(problem.model, problem.dt)


def _index(points: int) -> Array:
    return np.arange(points) * 64 / points

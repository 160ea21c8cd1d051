"""Print the tables on input limits: Kuramoto-Sivashinsky, and the three published problems.

    python benchmarks/limits.py [--episodes 11]

Needs slycot, for the time of `control.care`.
"""

import argparse
import time
from collections.abc import Iterator

import control
import numpy as np
from threadpoolctl import threadpool_limits
from timing import best_time, duration, table

from sdre_id import (
    OnlineRLController,
    Problem,
    Result,
    SDREController,
    open_loop_optimum,
    problems,
    simulate,
)


class AuthorsPlant:
    """Kuramoto-Sivashinsky by Crank-Nicolson and Adams-Bashforth 2, as HypeRL's authors step it."""

    SUBSTEPS = 30

    def __init__(self, problem: Problem) -> None:
        self.B, self.source, self.h = problem.B, problem.model.c, problem.dt / self.SUBSTEPS
        k = 2 * np.pi * np.fft.rfftfreq(len(self.B), problem.grid.axes[0].spacing)
        k[-1] = 0
        self.slope, self.half = -0.5j * k, self.h / 2 * (k**2 - k**4)

    def __call__(self, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        v, forcing = np.fft.rfft(x), np.fft.rfft(self.source + self.B @ u)
        now = self.slope * np.fft.rfft(x**2)
        for _ in range(self.SUBSTEPS):
            before, now = now, self.slope * np.fft.rfft(np.fft.irfft(v) ** 2)
            explicit = self.h * (1.5 * now - 0.5 * before + forcing)
            v = ((1 + self.half) * v + explicit) / (1 - self.half)
        return np.fft.irfft(v)


def episode(mu: float, seed: int, plant: type | None, **options: object) -> tuple[Result, float]:
    """Return a first episode with every coefficient unknown, and its seconds with the plant's."""
    problem = problems.kuramoto_sivashinsky(mu=mu, seed=seed)
    problem = problem if plant is None else problem.replace(make_plant=plant)
    start = time.perf_counter()
    controller = OnlineRLController(
        problem.library, problem.B, Q=1 / 64, R=0.1 / 8, dt=0.2, limits=(-1, 1), **options
    )
    return simulate(problem, controller, progress=False), time.perf_counter() - start


def score(result: Result) -> float:
    """Return the benchmark's return, whose rewards are taken before each action."""
    return -float(np.sum(result.states[:-1] ** 2) / 64 + 0.1 * np.sum(result.inputs**2) / 8)


def kuramoto_sivashinsky(episodes: int) -> None:
    mus = np.linspace(-0.25, 0.25, episodes)
    settings = {
        "predictive": (None, {}),
        "predictive, the authors' integrator": (AuthorsPlant, {}),
        "clip": (None, {"saturation": "clip"}),
    }
    runs = {
        name: [episode(mu, seed, plant, **options) for seed, mu in enumerate(mus)]
        for name, (plant, options) in settings.items()
    }
    scores = {name: np.array([score(run) for run, _ in rows]) for name, rows in runs.items()}
    table(
        f"Kuramoto-Sivashinsky: first-episode returns, {episodes} values of μ from −0.25 to 0.25",
        ["saturation", "mean", "worst", "μ = −0.25", "μ = 0.25"],
        [
            [name, *(f"{v:.1f}" for v in (s.mean(), s.min(), *s[[0, -1]]))]
            for name, s in scores.items()
        ],
    )

    problem = problems.kuramoto_sivashinsky()
    A, B = problem.model.matrices(problem.x0)
    with threadpool_limits(1):
        care = best_time(lambda: control.care(A, B, np.eye(64) / 64, np.eye(8) / 80), repeats=100)
    steps = np.array([run.step_seconds for run, _ in runs["predictive"]])
    whole = np.array([seconds for _, seconds in runs["predictive"]])
    rows = {
        "999 `control.care` calls": 999 * care,
        "mean episode, controller alone": steps.sum(axis=1).mean(),
        "mean episode, with the plant": whole.mean(),
        "slowest episode, with the plant": whole.max(),
    }
    table(
        "Kuramoto-Sivashinsky: the time of an episode",
        ["", "time", "times faster than the first row"],
        [[name, duration(seconds), 999 * care / seconds] for name, seconds in rows.items()],
    )
    table(
        "Kuramoto-Sivashinsky: the time of a step",
        ["`control.care`", "mean step", "median step", "worst step"],
        [map(duration, (care, steps.mean(), np.median(steps), steps.max()))],
    )


def published() -> Iterator[list[str]]:
    """Yield costs without limits, and with limits at half the peak of the SDRE input."""
    for make in (problems.allen_cahn, problems.burgers, problems.kdv):
        free = make()
        half = np.abs(simulate(free, SDREController.from_problem(free)).inputs).max() / 2
        for problem in (free, free.replace(limits=(-half, half))):
            start = time.perf_counter()
            best = open_loop_optimum(problem)
            seconds = time.perf_counter() - start
            excess = [
                simulate(problem, kind.from_problem(problem, saturation=how)).cost / best.cost - 1
                for kind in (SDREController, OnlineRLController)
                for how in ("predictive", "clip")
            ]
            limits = "none" if problem is free else f"±{half:.3g}"
            cells = [problem.name, limits, f"{best.cost:.6g}", duration(seconds)]
            yield cells + [f"{share:+.2%}" for share in excess]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=11, help="values of μ")
    episodes = parser.parse_args().episodes
    header = ["problem", "limits", "optimum", "its time"]
    header += ["SDRE", "SDRE, clipped", "online", "online, clipped"]
    table("Cost above the open-loop optimum", header, published())
    kuramoto_sivashinsky(episodes)


if __name__ == "__main__":
    main()

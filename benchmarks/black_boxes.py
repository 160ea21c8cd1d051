"""Online identification on plants four times finer than the model: cost, errors and coverage.

Usage: python benchmarks/black_boxes.py [noise seeds, default 100]

Costs come from closed loops. For the coverage, the clean run's states are replayed with fresh
noise for each seed, since integrating the fine plant takes most of the time.
"""

import sys

import numpy as np
from timing import table

from sdre_id import Grid, Library, OnlineRLController, Problem, SDREController, problems, simulate
from sdre_id.identification import WeakFormIdentifier

NOISE = 0.01  # of the first state's root mean square


def fisher(points: int = 81) -> Problem:
    grid = Grid((0, 2), points=points)
    return Problem(
        Library(problems.SEVEN_TERMS, grid=grid),
        {"y_xx": 0.1, "y_x": -0.5, "y": 3, "y^2": -3},
        B=1.0 * (np.abs(grid.nodes[:, None] - [0.45, 1.35]) < 0.2501),
        x0=lambda x: 0.8 * np.sin(np.pi * x / 2) ** 2,
        R=0.01,
        dt=0.02,
        t_end=1.5,
        name="Fisher-KPP with drift",
    )


def nagumo(points: int = 101) -> Problem:
    grid = Grid((0, 4), points=points, boundary="neumann")
    box, bell = np.abs(grid.nodes - 1) < 0.5001, np.exp(-4 * (grid.nodes - 3) ** 2)
    return Problem(
        Library(problems.SEVEN_TERMS, grid=grid),
        {"y_xx": 0.2, "y": -1, "y^2": 5, "y^3": -4},
        B=np.column_stack([box, bell]),
        x0=lambda x: 0.5 + 0.4 * np.cos(np.pi * x / 2),
        R=0.01,
        dt=0.02,
        t_end=1.2,
        name="Nagumo, insulated",
    )


def black_box(make, **options) -> Problem:
    """Return the problem on a finer plant, whose actuators are drawn anew on its own grid."""
    problem = make()
    return problem.black_box(B=make(4 * problem.grid.axes[0].points - 3).B, **options)


def closed_loop(problem: Problem):
    """Return the learning run, and its extra cost over the known model's in per cent."""
    learnt = simulate(problem, OnlineRLController.from_problem(problem), progress=False)
    known = simulate(problem, SDREController.from_problem(problem), progress=False)
    return learnt, 100 * (learnt.cost / known.cost - 1)


def replay(problem: Problem, run, seed: int):
    size = NOISE * np.sqrt(np.mean(problem.x0**2))
    states = run.states + size * np.random.default_rng(seed).normal(size=run.states.shape)
    identifier = WeakFormIdentifier(problem.library, problem.B)
    for x, u, x_next in zip(states, run.inputs, states[1:], strict=False):
        identifier.update(x, u, x_next, problem.dt)
    return identifier.posterior.mean, identifier.posterior.std


def row(make, seeds: int) -> list:
    problem = black_box(make)
    truth, names = problem.model.coefficients, np.array(problem.library.names)
    clean, clean_cost = closed_loop(problem)
    _, noisy_cost = closed_loop(black_box(make, sensor_noise=NOISE))
    error, present = np.abs(clean.means[-1] - truth), truth != 0
    means, stds = np.array([replay(problem, clean, s) for s in range(seeds)]).transpose(1, 0, 2)
    misses = np.abs(np.vstack([means, clean.means[-1]]) - truth)
    allowed = 4 * np.vstack([stds, clean.stds[-1]]) + 0.03 * np.abs(truth) + 0.01
    decided = (np.abs(means) > 1.96 * stds).mean(axis=0)
    return [
        problem.name,
        f"{clean_cost:+.1f}%",
        f"{noisy_cost:+.1f}%",
        f"{(error[present] / np.abs(truth[present])).max():.2%}",
        error[~present].max(),
        f"{(misses[:-1] < 1.96 * stds).mean(axis=0).min():.0%}",
        (misses / allowed).max(),
        ", ".join(names[present & (decided < 0.95)]) or "none",
    ]


def change() -> list:
    problem = black_box(problems.burgers, changes={10 * 0.025: {"y*y_x": 1.5}})
    run = simulate(problem, OnlineRLController.from_problem(problem), progress=False)
    estimates = run.means[:, problem.library.index("y*y_x")]
    return [np.flatnonzero(np.abs(estimates / 1.5 - 1) > 0.05)[-1] + 1 - 10, f"{estimates[-1]:.4f}"]


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    header = [
        "Plant",
        "Extra cost, clean",
        "Extra cost, 1% noise",
        "Worst true term, clean",
        "Largest absent term, clean",
        f"Lowest coverage, {seeds} seeds",
        "Worst error / (4 std + 3% + 0.01)",
        "True terms that noise leaves open",
    ]
    makers = problems.allen_cahn, problems.burgers, problems.kdv, fisher, nagumo
    table("Black boxes", header, (row(make, seeds) for make in makers))
    header = ["Steps until within 5%", "Last estimate"]
    table("Burgers' y*y_x jumps from 1 to 1.5 at step 10", header, [change()])

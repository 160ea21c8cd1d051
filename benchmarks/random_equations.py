"""Learn and control random equations from the seven-term library, on which nothing was fitted.

python benchmarks/random_equations.py [--count 100] [--seed 0]
"""

import argparse

import numpy as np
from timing import table

from sdre_id import Grid, Library, OnlineRLController, Problem, SDREController, problems, simulate


def draw(random: np.random.Generator) -> Problem:
    """Return a problem with random terms, boundary, length, grid, actuators, start and R."""
    length = random.choice([1, 3, 10])
    boundary = str(random.choice(["dirichlet", "neumann", "periodic"]))
    grid = Grid((0, length), points=random.integers(50, 150), boundary=boundary)
    low, high = [0, -0.5, -1, -1, -3, -1, -1e-3], [1, 0.5, 3, 1, -0.5, 1, 1e-3]
    mu = random.uniform(low, high) * (random.random(7) < [1, 0.5, 1, 0.5, 0.5, 0.5, 0.25])
    mu[0] = 10 ** random.uniform(-1.7, -0.5)
    z, inputs = grid.nodes / length, random.integers(2, 4)
    centres = (np.arange(inputs) + random.uniform(0.3, 0.7, inputs)) / inputs
    wave = random.uniform(0.3, 1) + 0.4 * np.sin(2 * np.pi * z + random.uniform(0, 6))
    return Problem(
        Library(problems.SEVEN_TERMS, grid=grid),
        mu * length ** np.array([2, 1, 0, 0, 0, 1, 3]),
        B=np.exp(-100 * (z[:, None] - centres) ** 2),
        x0=np.sin(np.pi * z) ** 2 * wave,
        R=length * 10 ** random.uniform(-3, -1),
        dt=0.01,
        t_end=0.5,
        make_plant=problems.implicit_euler_plant,
    )


def measure(problem: Problem, seen: Problem) -> tuple[float, float]:
    """Return the extra cost of learning on `seen`, and the worst error over its allowance."""
    known = simulate(problem, SDREController.from_problem(problem))
    learnt = simulate(seen, OnlineRLController.from_problem(seen))
    truth = problem.model.coefficients
    allowance = 4 * learnt.stds[-1] + 0.03 * np.abs(truth) + 0.01
    return learnt.cost / known.cost - 1, (np.abs(learnt.means[-1] - truth) / allowance).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    drawn = [draw(random) for _ in range(arguments.count)]
    plants = {
        "Implicit Euler": [measure(p, p) for p in drawn],
        "Black box, 1% noise": [
            measure(p.black_box(), p.black_box(sensor_noise=0.01, seed=seed))
            for seed, p in enumerate(drawn)
        ],
    }
    rows = []
    for name, runs in plants.items():
        extra, errors = np.transpose(runs)
        costs = (f"{share:+.1%}" for share in np.quantile(extra, [0.5, 0.9, 1]))
        rows.append([name, *costs, f"{errors.max():.2f}"])
    header = ["Plant", "Median extra cost", "90th percentile", "Worst"]
    table("Random equations", [*header, "Worst error / (4 std + 3% + 0.01)"], rows)


if __name__ == "__main__":
    main()

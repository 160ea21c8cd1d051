"""When is a hypernetwork worth having? The study of docs/hyperl.md, on a Duffing oscillator.

Usage: python benchmarks/hypernetworks.py    (needs the torch extra)

The runs go to runs/duffing, and so does the picture. Repeat the command to resume.
"""

from itertools import product
from pathlib import Path

import numpy as np
from timing import table

from sdre_id import Library, OnlineRLController, SDREController, Term
from sdre_id.envs import Task
from sdre_id.hyperl import AGENTS, evaluate, figures, train

FOLDER = Path("runs/duffing")
R, LIMIT, WEAKEST_INPUT = 0.1, 5.0, 0.5

SHARED = {
    "episodes": 1000,
    "updates": 10,
    "batch": 128,
    "groups": 128,
    "lookahead": 1,
    "discount": 0.95,
    "tau": 0.03,
    "smoothing": 0.0,
    "evaluations": 100,
}
SIZES = {
    "small": {"hidden": 64, "generated": 64, "blocks": 0, "rank": 3},
    "large": {"hidden": 256, "generated": 64, "blocks": 1, "rank": None},
}
RATES = [(3e-4, 1e-3), (1e-3, 3e-3), (3e-3, 1e-2)]
TUNING_SEEDS, SEEDS = (100, 101), range(5)
TUNING, INSIDE, OUTSIDE = 11, 12, 13  # the seeds of three sets of episodes
EPISODES = 200


class Duffing(Task):
    """q'' = a q + d q' − q³ + b u from a random start, at a cost of q² + q'² + R u²."""

    name, shape, steps, dt = "duffing", (2,), 40, 0.1
    limits = np.array([[-LIMIT], [LIMIT]])
    ranges = {"a": (-3, 3), "d": (-1, 1), "b": (-2, 2)}  # noqa: RUF012

    def draw(self, rng, count, *, evaluation=False, outside=False):
        """Draw μ uniformly: within the ranges, or outside them and within 1.5 times them.

        No law can steer a plant whose b is near zero, so those are left out.
        """
        high = np.array([high for _, high in self.ranges.values()])
        mu = np.empty((0, 3))
        while len(mu) < count:
            new = rng.uniform(-high, high, (count, 3)) * (1.5 if outside else 1)
            wanted = (np.abs(new) > high).any(axis=1) == outside
            mu = np.vstack([mu, new[wanted & (np.abs(new[:, 2]) >= WEAKEST_INPUT)]])
        return mu[:count]

    def start(self, rng, mu):
        return rng.uniform(-1, 1, (len(mu), 2))

    def plant(self, mu):
        a, d, b = mu.T

        def rate(x, u):
            q, v = x.T
            return np.column_stack([v, a * q + d * v - q * q * q + b * u[:, 0]])

        def step(x, u, h=self.dt / 4):
            for _ in range(4):  # the classical Runge-Kutta method
                k1 = rate(x, u)
                k2 = rate(x + h / 2 * k1, u)
                k3 = rate(x + h / 2 * k2, u)
                x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + rate(x + h * k3, u))
            return x

        return step

    def costs(self, k, x, u, x_next):
        return self.dt * np.vecdot(x_next, x_next), self.dt * R * np.vecdot(u, u)


TASK = Duffing()
LIBRARY = Library(
    [
        Term("velocity", A=[[0, 1], [0, 0]]),
        Term("a", A=[[0, 0], [1, 0]]),
        Term("d", A=[[0, 0], [0, 1]]),
        Term("cubic", A=lambda x: [[0, 0], [x[0] ** 2, 0]]),
        Term("b", B=[[0], [1]]),
    ],
    states=2,
    known={"velocity": 1},
)
OPTIONS = {"Q": 1, "R": R, "dt": TASK.dt, "limits": (-LIMIT, LIMIT)}


def draw(seed):
    return TASK.draw(np.random.default_rng([seed, 1]), EPISODES, outside=seed == OUTSIDE)


def trained(agent, size, rates, seed):
    folder = FOLDER / f"{agent}-{size}-{rates[0]:g}-{seed}"
    settings = SHARED | SIZES[size] | {"plain_rates": rates, "hyper_rates": rates}
    return train(TASK, agent, seed=seed, folder=folder, progress=False, **settings)


def policy_costs(runs, seed):
    """Return each run's cost in each episode, shape (runs, episodes)."""
    return np.array([-evaluate(run.policy, TASK, draw(seed), seed=seed).returns for run in runs])


def controller_costs(make, seed):
    """Return the costs of a new controller `make(mu)` in each episode, shape (1, episodes)."""
    mu = draw(seed)
    controllers = [make(dict(zip(TASK.ranges, row, strict=True))) for row in mu]

    def law(k, states):
        return np.array([each.step(x) for each, x in zip(controllers, states, strict=True)])

    return -TASK.run(law, mu, seed=seed).returns[None]


def tune():
    """Try the same candidates for every agent, and return each agent's best."""
    scores = {agent: {} for agent in AGENTS}

    def rows():
        for size, rates in product(SIZES, RATES):
            for agent in AGENTS:
                runs = [trained(agent, size, rates, seed) for seed in TUNING_SEEDS]
                scores[agent][size, rates] = policy_costs(runs, TUNING).mean()
            costs = (f"{scores[agent][size, rates]:#.4g}" for agent in AGENTS)
            yield size, "{:g}, {:g}".format(*rates), *costs

    table("Tuning: mean cost", ["networks", "rates", *AGENTS.values()], rows())
    return {agent: min(costs, key=costs.get) for agent, costs in scores.items()}


def compare(runs, title, seed):
    def known(mu):
        return SDREController(LIBRARY.model(mu | {"cubic": -1}), **OPTIONS)

    reference = controller_costs(known, seed)
    costs = {
        "no control": -TASK.run(TASK.baseline, draw(seed), seed=seed).returns[None],
        "SDRE, told the equation": reference,
        "online controller": controller_costs(
            lambda mu: OnlineRLController(LIBRARY, **OPTIONS), seed
        ),
    } | {AGENTS[agent]: policy_costs(group, seed) for agent, group in runs.items()}

    positive = draw(seed)[:, 2] > 0

    def row(name, J):
        each = ", ".join(f"{mean:.4g}" for mean in J.mean(axis=1).round(2)) if len(J) > 1 else ""
        means = J.mean(), J[:, positive].mean(), J[:, ~positive].mean()
        return name, *means, each, *np.quantile(J / reference, [0.5, 0.99])

    header = ["", "mean cost", "b > 0", "b < 0", "each seed", "median ratio", "99th percentile"]
    table(title, header, (row(name, J) for name, J in costs.items()))


if __name__ == "__main__":
    best = tune()
    runs = {agent: [trained(agent, *best[agent], seed) for seed in SEEDS] for agent in AGENTS}
    figures.curves([run.history for group in runs.values() for run in group], FOLDER / "curves.png")
    compare(runs, "Inside the training range", INSIDE)
    compare(runs, "Outside the training range", OUTSIDE)

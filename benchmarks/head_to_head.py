"""Six controllers on Allen-Cahn and Kuramoto-Sivashinsky: the tables of docs/head-to-head.md.

Usage: python benchmarks/head_to_head.py    (needs the torch extra)
"""

from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from timing import duration, table

from sdre_id import (
    Library,
    LQRController,
    OnlineRLController,
    SDREController,
    Sensor,
    hyperl,
    problems,
    sweep,
)

NOISE = 0.01  # of the first state's root mean square


class Benchmark(NamedTuple):
    name: str  # of the problem and of its shipped policy
    inside: tuple[float, ...]  # values of μ, one for each seed
    outside: tuple[float, ...]
    missing: tuple[str, ...]  # true terms to take from the learners' library, one at a time


BENCHMARKS = [
    Benchmark("allen_cahn", (9.5, 11, 12.5), (16, 18, 20), ("y^3", "y")),
    Benchmark("kuramoto_sivashinsky", (-0.21, 0.06, 0.16), (-0.3, 0.3, 0.35), ("y*y_x", "forcing")),
]


def make_problem(name, values, noise, seed):
    if name == "allen_cahn":
        problem = problems.allen_cahn()
        coefficients = problem.coefficients | {"y": values[seed]}
        problem = problem.replace(coefficients=coefficients, limits=(-4, 4))  # the policy's limits
    else:
        problem = problems.kuramoto_sivashinsky(mu=values[seed], seed=seed).replace(t_end=60)
    sensor = Sensor(noise=noise * np.sqrt(np.mean(problem.x0**2)), seed=seed)
    return problem.replace(sensor=sensor if noise else None)


def learner(make, without, problem, **options):
    full = problem.library
    kept = [term for term in full.terms if term.name != without]
    library = Library(kept, grid=full.grid, order=full.order)
    settings = {"Q": problem.Q, "R": problem.R, "dt": problem.dt, "limits": problem.limits}
    return make(library, problem.B, **settings, **options)


def learners(without=None):
    published = partial(learner, OnlineRLController.as_published, without, saturation="clip")
    return {"as published": published, "default": partial(learner, OnlineRLController, without)}


def mean_cost(trials):
    failed = sum(trial.cost is None for trial in trials)
    return f"{failed} failed" if failed else f"{fmean(trial.cost for trial in trials):#.4g}"


def report(benchmark):
    policy = hyperl.pretrained(benchmark.name)
    everyone = {
        "no control": None,
        "LQR": partial(LQRController.from_problem, saturation="clip"),
        "SDRE": SDREController,
        **learners(),
        "HypeRL": lambda problem: policy.controller(problem.coefficients),
    }
    cases = {
        "inside": (benchmark.inside, 0, everyone),
        "inside, noise": (benchmark.inside, NOISE, everyone),
        "outside": (benchmark.outside, 0, everyone),
        "outside, noise": (benchmark.outside, NOISE, everyone),
    }
    for term in benchmark.missing:
        cases[f"inside, library lacks `{term}`"] = (benchmark.inside, 0, learners(term))
    found = {}

    def rows():
        for label, (values, noise, controllers) in cases.items():
            make = partial(make_problem, benchmark.name, values, noise)
            runs = found[label] = sweep(make, controllers, {"seed": range(len(values))})
            costs = {name: mean_cost(runs.select(name).trials) for name in controllers}
            yield [label, *(costs.get(name, "") for name in everyone)]

    table(f"{benchmark.name}: mean cost", ["μ", *everyone], rows())
    trials = [found["inside"].select(name).trials for name in everyone]
    samples = [f"{max(t.samples for t in some):,}" for some in trials]
    seconds = [duration(fmean(t.step_seconds for t in some)) for some in trials]
    effort = [["plant samples", *samples], ["time for a step", *seconds]]
    table(f"{benchmark.name}: effort", ["", *everyone], effort)


if __name__ == "__main__":
    for benchmark in BENCHMARKS:
        report(benchmark)

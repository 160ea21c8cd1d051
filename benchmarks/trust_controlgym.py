"""The default controllers on controlgym's PDEs, where the frozen Riccati law does harm.

pip install --no-deps controlgym
python benchmarks/trust_controlgym.py [--other]

The controller sees the whole state, and has fourth-order stencils and Q = R = 1. `--other` takes
other sizes and starts, and compares with a proportional law that is tuned with hindsight.
"""

import sys
from types import SimpleNamespace

import controlgym
import numpy as np
from scipy import sparse
from timing import table

from sdre_id import Grid, Library, OnlineRLController, SDREController, Term

# The least cost known for each default environment and seed 0: that of a proportional law tuned
# with hindsight, of an open-loop optimisation, or of the environment's own LQR.
BEST = {
    "ginzburg_landau": 4366,
    "kuramoto_sivashinsky": 18743,
    "allen_cahn": 8120,
    "fisher": 10911,
    "cahn_hilliard": 5072,
    "burgers": 125,
    "wave": 230,
}
OTHER = [
    (11, {"n_state": 96}),
    (12, {"n_state": 160, "n_action": 5, "control_sup_width": 0.15}),
]


def equation(env):
    """Return the library, its true coefficients and B."""
    fields = 2 if env.id == "wave" else 1
    grid = Grid((0, env.domain_length), points=env.n_state // fields, boundary="periodic")
    if env.id == "wave":  # its actions are impulses
        library = Library.from_equations("y_tt = c2*y_xx", grid=grid, order=4)
        return library, {"c2": env.wave_speed**2}, env.control_sup / env.sample_time
    terms = {}
    match env.id:
        case "ginzburg_landau":
            mu = {"y_xx": 1, "y": 1, "y^3": -1}
        case "kuramoto_sivashinsky":
            mu = {"y_xx": -1, "y_xxxx": -1, "y*y_x": -1}
        case "allen_cahn":
            rate = env.potential_constant
            mu = {"y_xx": env.diffusivity_constant**2, "y": rate, "y^3": -rate}
        case "fisher":
            rate = env.reaction_constant
            mu = {"y_xx": env.diffusivity_constant, "y": rate, "y^2": -rate}
        case "burgers":
            mu = {"y_xx": env.diffusivity_constant, "y*y_x": -1}
        case _:
            D = Library(["y_xx"], grid=grid, order=4).model([1]).A(0 * grid.nodes)
            terms = {"(y^3)_xx": Term("(y^3)_xx", A=lambda y: D @ sparse.diags_array(y**2))}
            rate, tension = env.diffusivity_constant, env.surface_tension_constant
            mu = {"y_xx": -rate, "y_xxxx": -rate * tension, "(y^3)_xx": rate}
    return Library([terms.get(name, name) for name in mu], grid=grid, order=4), mu, env.control_sup


def cost(env, seed, law):
    x, total = env.reset(seed=seed)[1]["state"], 0.0
    # Drawing the process noise, which is zero, takes longer than the step.
    env.rng = SimpleNamespace(multivariate_normal=lambda mean, covariance: mean)
    for _ in range(80 if env.id == "kuramoto_sivashinsky" else env.n_steps):
        u = law(x)
        total += x @ x + u @ u
        with np.errstate(all="ignore"):
            x = env.step(u)[-1]["state"]
        if not np.abs(x).max() < 1e6:
            return np.inf
    return float(total)


def costs(env, seed):
    """Return the costs without control, with the known model and with learning."""
    (library, mu, B), options = equation(env), {"Q": 1, "R": 1, "dt": env.sample_time}
    known = SDREController(library.model(mu, B), **options)
    learning = OnlineRLController(library, B, **options)
    laws = lambda x: np.zeros(env.n_action), known.step, learning.step
    return [cost(env, seed, law) for law in laws]


def proportional(env, seed):
    B = env.control_sup
    gains = 2.0 ** np.arange(-5, 2) / np.linalg.norm(B[:, 0])
    return min(cost(env, seed, lambda x, k=k: -k * B.T @ x) for k in gains)


def rows(cases):
    ratios = []
    for label, env, seed, best in cases:
        free, *ours = costs(env, seed)
        ratios.append(np.divide(ours, best))
        cells = [f"{J:,.0f} ({J / best - 1:+.0%})" for J in ours]
        yield [label, free, float(best), *cells]
    yield [
        "Geometric mean",
        "",
        "",
        *(f"{r - 1:+.0%}" for r in np.exp(np.log(ratios).mean(axis=0))),
    ]


def other_cases():
    for name in BEST:
        for seed, options in OTHER:
            env = controlgym.make(name, **options)
            label = f"`{name}`, {env.n_state} states, {env.n_action} inputs"
            yield label, env, seed, proportional(env, seed)


if __name__ == "__main__":
    other = "--other" in sys.argv
    default = ((f"`{name}`", controlgym.make(name), 0, best) for name, best in BEST.items())
    header = ["Plant", "No control", "Proportional" if other else "Best known", "Known", "Learning"]
    table("Costs on controlgym", header, rows(other_cases() if other else default))

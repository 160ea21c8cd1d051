"""Learning typed equations, on plants that share no code with the package.

Usage: python benchmarks/typed_equations.py [case ...] [--first-seed 100] [--runs 10]

Each seed draws other parameters as well as other noise. A PDE runs in finite volumes that are five
times finer than the model's grid. The extra cost is against the known model, with the same noise.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint
from scipy.linalg import expm
from scipy.optimize import approx_fprime
from timing import table

from sdre_id import Boundary, Grid, Library, OnlineRLController, SDREController, identify, problems

FINER = 5


class Outcome(NamedTuple):
    """The extra cost, the worst relative error, and the worst error over 4 std + 3%."""

    extra_cost: float
    error: float
    miss: float


def judged(extra_cost, posterior, truth, names):
    true = posterior.library.vector(truth)
    errors = np.abs(posterior.mean - true)
    error = max(abs(posterior[name] / truth[name] - 1) for name in names)
    return Outcome(extra_cost, error, (errors / (4 * posterior.std + 0.03 * abs(true))).max())


def divergence(flux, h, left=0.0, right=0.0):
    """Return d(flux)/dx at the nodes, from the fluxes between them and through the ends."""
    cells = np.r_[h / 2, np.full(len(flux) - 1, h), h / 2]
    return np.diff(np.r_[left, flux, right]) / cells


def two_fields(rates, dt):
    """Return the step of two fields, which the integrator takes node by node to see a band."""

    def interleaved(z, _, u):
        return np.column_stack(rates(z[::2], z[1::2], u)).ravel()

    def step(x, u):
        z = odeint(interleaved, x.T.ravel(), [0, dt], (u,), ml=3, mu=3, rtol=1e-8, mxstep=9999)
        return z[-1].reshape(-1, 2).T

    return step


def closed_loops(library, truth, B, plant, x0, see, noise, steps, seed, prior=None, **options):
    """Return the learner's extra cost and its posterior."""
    learner = OnlineRLController(library, B, prior=prior, **options)
    costs = []
    for controller in learner, SDREController(library.model(truth, B), **options):
        random, x, cost = np.random.default_rng([seed, 1]), x0, 0.0
        for _ in range(steps):
            u = controller.step(see(x) + noise * random.normal(size=library.states))
            x = plant(x, u)
            cost += options["Q"] @ (see(x) - options.get("target", 0)) ** 2 + options["R"] * u @ u
        costs.append(cost)
    return costs[0] / costs[1] - 1, learner.posterior


def drawn(seed, **typical):
    random = np.random.default_rng(seed)
    return {name: value * random.uniform(0.7, 1.3) for name, value in typical.items()}


def coarse(x):
    return x[:, ::FINER].ravel()


def fitzhugh_nagumo(seed, steps=120):
    """Noise of 0.01. The error is that of the first field's diffusion."""
    truth = drawn(seed, Dv=0.02, Dw=0.006, e=0.35, g=0.2)
    Dv, Dw, e, g = truth.values()
    z, h = np.linspace(0, 1, 40 * FINER + 1, retstep=True)
    shapes = np.exp(-((np.subtract.outer(z, [0.12, 0.48, 0.83]) / 0.13) ** 2))

    def rates(v, w, u):
        v_t = divergence(Dv * np.diff(v) / h, h) + v - v**3 - w + shapes @ u
        return v_t, divergence(Dw * np.diff(w) / h, h) + e * v - g * w

    grid = Grid((0, 1), points=41, boundary="neumann")
    text = "v_t = Dv*v_xx + v - v^3 - w; w_t = Dw*w_xx + e*v - g*w"
    x0 = np.array([np.cos(np.pi * z) + 0.5 * np.cos(3 * np.pi * z) + 0.2, 0.3 * np.cos(np.pi * z)])
    setting = Library.from_equations(text, grid=grid), truth, {"v": shapes[::FINER]}
    plant = two_fields(rates, 0.05), x0, coarse, 0.01, steps, seed
    cost = {"Q": np.tile(grid.weights, 2), "R": 0.02, "dt": 0.05}
    return judged(*closed_loops(*setting, *plant, **cost), truth, ["Dv"])


def reactor(seed, steps=150):
    """Noise of 0.005 and 0.5 K, from Da = 0.2 ± 0.05 and g = 23 ± 3. The error is of both."""
    random = np.random.default_rng(seed)
    truth = {"Da": random.uniform(0.165, 0.19), "g": random.uniform(24, 25)}
    z, h = np.linspace(0, 1, 30 * FINER + 1, retstep=True)

    def transport(y, feed):
        return divergence(np.diff(y) / (5 * h) - (y[1:] + y[:-1]) / 2, h, -feed, -y[-1])

    def rates(c, T, u, Da=truth["Da"], g=truth["g"]):
        r = Da * c * np.exp(g * (1 - 400 / T))
        return transport(c, 1) - r, transport(T, 400) + 200 * r - 2.5 * (T - 400 - u[0])

    def free_rate(x, kinetics):
        return np.ravel(rates(*x.reshape(2, -1), [0], *kinetics))

    # There are several steady states. Newton's method follows that of the built-in problem.
    fields = problems.tubular_reactor().target.reshape(2, -1)
    steady = np.ravel([np.interp(z, z[::FINER], field) for field in fields])
    for kinetics in np.linspace([0.17, 25], [*truth.values()], 5).repeat(4, axis=0):
        jacobian = approx_fprime(steady, free_rate, 1e-6, kinetics)
        steady -= np.linalg.solve(jacobian, free_rate(steady, kinetics))
    steady = steady.reshape(2, -1)
    assert np.abs(rates(*steady, [0])).max() < 1e-4
    grid = Grid((0, 1), points=31, boundary="neumann")
    library = Library.from_equations(
        """r = Da*c*exp(g*(1 - 400/T))
        c_t = c_xx/5 - c_x - r
        T_t = T_xx/5 - T_x + 200*r - 2.5*(T - 400 - u)""",
        grid=grid,
        boundary={
            name: (Boundary("robin", transfer=5, value=feed), "neumann")
            for name, feed in (("c", 1), ("T", 400))
        },
    )
    noise, prior = np.repeat([0.005, 0.5], 31), {"Da": (0.2, 0.05), "g": (23, 3)}
    plant = two_fields(rates, 0.02), steady - [[0], [10]], coarse, noise, steps, seed, prior
    cost = {"Q": np.repeat([1 / 0.05**2, 1 / 5**2], 31) / 31, "R": 0.01, "dt": 0.02}
    goal = {"target": coarse(steady), "limits": (-15, 15)}
    return judged(*closed_loops(library, truth, None, *plant, **cost, **goal), truth, truth)


def string(seed, steps=200):
    """Sixteen exact modes, with noise of 0.01. The error is that of c²."""
    truth = drawn(seed, c2=3.0, d=0.06)
    grid, k = Grid((0, 1), points=31), np.pi * np.arange(1, 17)
    z = (np.arange(1000) + 0.5) / 1000

    def shapes(z):
        return np.exp(-((np.subtract.outer(z, [0.27, 0.64]) / 0.1) ** 2))

    system = np.zeros((34, 34))
    system[:16, 16:32], system[16:32, 16:32] = np.eye(16), -truth["d"] * np.eye(16)
    system[16:32, :16] = np.diag(-truth["c2"] * k**2)
    system[16:32, 32:] = 2 * np.sin(np.outer(k, z)) @ shapes(z) / len(z)
    step, modes = expm(0.01 * system)[:32], np.sin(np.outer(grid.nodes, k))
    library = Library.from_equations("y_tt = c2*y_xx - d*y_t", grid=grid)
    x0 = np.r_[1, -0.3, 0.2, np.zeros(29)]
    plant = lambda x, u: step @ np.r_[x, u], x0, lambda x: (x.reshape(2, -1) @ modes.T).ravel()
    cost = {"Q": np.tile(grid.weights, 2), "R": 0.01, "dt": 0.01}
    B = {"y_t": shapes(grid.nodes)}
    return judged(
        *closed_loops(library, truth, B, *plant, 0.01, steps, seed, **cost), truth, ["c2"]
    )


def rod(seed, steps=400):
    """A recording with noise of 0.1 K. The error is that of k, but for a tenth at each end."""
    random = np.random.default_rng(seed)
    level, swing, phase = random.uniform([35, 0.2, 0], [60, 0.35, 2 * np.pi])
    z, h = np.linspace(0, 0.25, 40 * FINER + 1, retstep=True)

    def k(z):
        return level * (1 + swing * np.sin(25 * z + phase))

    heaters = 0.08 * np.exp(-((np.subtract.outer(z, [0.03, 0.09, 0.16, 0.22]) / 0.02) ** 2))
    A = np.array([divergence(k(z[1:] - h / 2) * np.diff(T) / h, h) for T in np.eye(len(z))]).T
    system = np.block([[(A - 8e3 * np.eye(len(z))) / 3.5e6, heaters], [np.zeros((4, len(z) + 4))]])
    step, rises = expm(5 * system)[: len(z)], [np.zeros(len(z))]
    inputs = random.uniform(0, 30, (steps // 10, 4)).repeat(10, axis=0)
    for u in inputs:
        rises.append(step @ np.r_[rises[-1], u])
    T = 293 + coarse(np.array(rises)).reshape(-1, 41) + 0.1 * random.normal(size=(steps + 1, 41))
    grid = Grid((0, 0.25), points=41, boundary="neumann")
    text = "T_t = ((k*T_x)_x - h*(T - 293))/3.5e6"
    library = Library.from_equations(text, grid=grid, varying={"k": 8})
    posterior = identify(library, T, dt=5, inputs=inputs, B=heaters[::FINER])
    (mean, std), true = posterior.profile("k"), k(grid.nodes)
    misses = np.abs(np.r_[mean - true, posterior["h"] - 8e3])
    allowed = 4 * np.r_[std, posterior.std[-1]] + 0.03 * np.r_[true, 8e3]
    return Outcome(np.nan, np.abs(mean / true - 1)[4:-4].max(), (misses / allowed).max())


def cart_pole(seed, steps=250):
    """A plain function, with noise of 0.002 and guesses up to 60% off. The error is of M and l."""
    truth = drawn(seed, M=1.0, m=0.3, l=0.5)

    def f(x, u, theta):
        M, m, length = theta
        sin, cos = np.sin(x[2]), np.cos(x[2])
        mass = [[M + m, m * length * cos], [cos, length]]
        p, angle = np.linalg.solve(mass, [u[0] + m * length * sin * x[3] ** 2, 9.81 * sin])
        return np.array([x[1], p, x[3], angle])

    def plant(x, u):
        return odeint(lambda x, _: f(x, u, truth.values()), x, [0, 0.01], rtol=1e-10)[-1]

    factors = np.random.default_rng([seed, 2]).uniform(0.6, 1.6, 3)
    prior = {k: (c * v, 0.5 * c * v) for (k, v), c in zip(truth.items(), factors, strict=True)}
    library = Library.from_function(f, states=4, parameters=list(truth))
    run = plant, np.array([0, 0, 0.3, 0]), np.copy, 0.002, steps, seed, prior
    cost = {"Q": np.array([10, 1, 10, 1]), "R": 0.1, "dt": 0.01}
    return judged(*closed_loops(library, truth, None, *run, **cost), truth, ["M", "l"])


def schroedinger(seed):
    """A recording of the two-soliton, with 1% noise. The error is absolute, of all four."""
    grid = Grid((-12, 12), points=256, boundary="periodic")
    x, t = grid.nodes, np.pi / 400 * np.arange(201)[:, None]
    h = 4 * np.exp(0.5j * t) * (np.cosh(3 * x) + 3 * np.exp(4j * t) * np.cosh(x))
    h /= np.cosh(4 * x) + 4 * np.cosh(2 * x) + 3 * np.cos(4 * t)  # Satsuma and Yajima, 1974
    states = np.hstack([h.real, h.imag])
    states += 0.01 * states.std() * np.random.default_rng(seed).normal(size=states.shape)
    text = "p_t = -a*q_xx - b*(p^2 + q^2)*q; q_t = c*p_xx + d*(p^2 + q^2)*p"
    library = Library.from_equations(text, grid=grid, order="spectral")
    posterior = identify(library, states, dt=np.pi / 400)
    truth = {"a": 0.5, "b": 1, "c": 0.5, "d": 1}
    error = np.abs(posterior.mean - library.vector(truth)).max()
    return judged(np.nan, posterior, truth, truth)._replace(error=error)


CASES = {f.__name__: f for f in (fitzhugh_nagumo, reactor, string, cart_pole, rod, schroedinger)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--runs", type=int, default=10)
    given, rows = parser.parse_args(), []
    for name in given.cases:
        seeds = range(given.first_seed, given.first_seed + given.runs)
        costs, errors, misses = np.transpose([CASES[name](seed) for seed in seeds])
        extra = "" if np.isnan(costs).all() else f"{np.median(costs):+.1%}, {costs.max():+.1%}"
        error = f"{np.median(errors):.2%}, {errors.max():.2%}"
        rows.append([name, extra, error, f"{misses.max():.2f}"])
    heads = "Extra cost: median, worst", "Error: median, worst", "Worst error / (4 std + 3%)"
    table("Typed equations", ["Case", *heads], rows)

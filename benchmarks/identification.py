"""`identify` beside PySINDy's weak form on periodic recordings, and the time of an online update.

Usage: SDRE_ID_TEST_DATA=folder python benchmarks/identification.py    (needs pysindy)

The folder holds the Burgers and KdV recordings of PDE-FIND and the Allen-Cahn recording of Raissi,
Perdikaris and Karniadakis. Without it, only Kuramoto-Sivashinsky runs, which is made here.

We choose among eight terms. PySINDy, with 500 windows, builds the smallest library of its own that
holds those (19 columns), and is then told the true terms and only fits them.
"""

import os
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pysindy
from scipy.io import loadmat
from threadpoolctl import threadpool_limits
from timing import best_time, duration, table

from sdre_id import Grid, Library, OnlineRLController, identify, problems, simulate
from sdre_id.identification import WeakFormIdentifier
from sdre_id.plants.spectral import SpectralPlant

# Our names for the candidate terms, and PySINDy's.
TERMS = {
    "y": "x0",
    "y^2": "x0^2",
    "y^3": "x0^3",
    "y_x": "x0_1",
    "y*y_x": "x0x0_1",
    "y_xx": "x0_11",
    "y_xxx": "x0_111",
    "y_xxxx": "x0_1111",
}
PUBLIC = {
    "pdefind_burgers": ("usol", "t", {"y*y_x": -1, "y_xx": 0.1}),
    "pdefind_kdv": ("usol", "t", {"y*y_x": -6, "y_xxx": -1}),
    "pinns_AC": ("uu", "tt", {"y": 5, "y^3": -5, "y_xx": 1e-4}),
}
DRAWS = {0: 1, 0.01: 10, 0.1: 3}


def periodic(length: float, points: int) -> Library:
    grid = Grid((0, length), points=points, boundary="periodic")
    return Library(list(TERMS), grid=grid, order="spectral")


def recordings():
    """Yield a name, the library, the states, dt and the true coefficients."""
    if folder := os.environ.get("SDRE_ID_TEST_DATA"):
        for name, (field, times, truth) in PUBLIC.items():
            file = loadmat(Path(folder, f"{name}.mat"))
            h, dt = (np.diff(file[axis].ravel())[0] for axis in ("x", times))
            states = file[field].real.T
            yield name, periodic(h * states.shape[1], states.shape[1]), states, dt, truth
    library, truth = periodic(32 * np.pi, 1024), {"y*y_x": -1, "y_xx": -1, "y_xxxx": -1}
    plant, x = SpectralPlant(library.model(truth), 0.02), library.grid.nodes / 16
    states = [np.cos(x) * (1 + np.sin(x))]
    for _ in range(5000):
        states.append(plant(states[-1], np.zeros(0)))
    yield "Kuramoto-Sivashinsky", library, np.array(states[::20]), 0.4, truth


def pysindy_windows(library: Library, frames: int, dt: float):
    mesh = np.stack(np.meshgrid(library.grid.nodes, dt * np.arange(frames), indexing="ij"), -1)
    np.random.seed(0)  # noqa: NPY002  (PySINDy places its windows with the global generator)
    return pysindy.WeakPDELibrary(
        function_library=pysindy.PolynomialLibrary(3, include_bias=False),
        derivative_order=4,
        spatiotemporal_grid=mesh,
        K=500,
    )


def pysindy_fit(windows, states, names) -> np.ndarray:
    field = states.T[..., None]
    columns = np.asarray(windows.fit_transform([field])[0])
    chosen = [windows.get_feature_names().index(TERMS[name]) for name in names]
    return np.linalg.lstsq(columns[:, chosen], windows.convert_u_dot_integral(field).ravel())[0]


def compare(name, library, states, dt, truth, ratios):
    values = np.array(list(truth.values()))
    with threadpool_limits(1):
        start = time.perf_counter()
        windows = pysindy_windows(library, len(states), dt)
        setup = time.perf_counter() - start
    for level, draws in DRAWS.items():
        errors, seconds, right = [], [], 0
        for seed in range(draws):
            noise = level * states.std() * np.random.default_rng(seed).normal(size=states.shape)
            noisy, times = states + noise, [time.perf_counter()]
            posterior = identify(library, noisy, dt=dt)
            times.append(time.perf_counter())
            with threadpool_limits(1):
                theirs = pysindy_fit(windows, noisy, truth)
            seconds.append(np.diff([*times, time.perf_counter() + setup]))
            estimates = np.array([[posterior[term] for term in truth], theirs])
            errors.append(np.abs(estimates / values - 1).max(axis=1))
            right += set(posterior.active) == set(truth)
        (our_error, their_error), their_time = np.median(errors, axis=0), np.min(seconds, axis=0)[1]
        our_time = best_time(lambda noisy=noisy: identify(library, noisy, dt=dt), repeats=3)
        ratios.setdefault(level, []).append((their_error / our_error, their_time / our_time))
        figures = f"{our_error:.1e}", f"{their_error:.1e}", duration(our_time), duration(their_time)
        yield name, f"{level:.0%}", f"{right} of {draws}", *figures


def update_time(problem) -> str:
    run = simulate(problem, OnlineRLController.from_problem(problem), progress=False)
    seen = run.states[:-1] if run.measurements is None else run.measurements
    identifier = WeakFormIdentifier(problem.library, problem.B)

    def learn():
        identifier.reset()
        for x, u, x_next in zip(seen, run.inputs, seen[1:], strict=False):
            identifier.update(x, u, x_next, problem.dt)

    return duration(best_time(learn) / (len(seen) - 1))


if __name__ == "__main__":
    ratios = {}
    table(
        "Recordings: the worst relative error of a coefficient, as the median over the draws",
        ["Recording", "Noise", "Exactly the true terms", "Error", "PySINDy's", "Time", "PySINDy's"],
        (row for recording in recordings() for row in compare(*recording, ratios)),
    )
    table(
        "Our advantage, as a geometric mean over the recordings",
        ["Noise", "Times as accurate", "Times as fast"],
        ((f"{k:.0%}", *map(geometric_mean, zip(*v, strict=True))) for k, v in ratios.items()),
    )
    table(
        "Mean time of an online update",
        ["Problem", "Exact plant", "Finer plant with 1% noise"],
        (
            (p.name, update_time(p), update_time(p.black_box(refine=2, sensor_noise=0.01)))
            for p in (problems.allen_cahn(), problems.burgers(), problems.kdv())
        ),
    )

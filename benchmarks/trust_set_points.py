"""The set-point cases of `trust.py`. Each target is a steady state of the plant in the end."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator
from trust_cases import Case, log_uniform, pendulum, sign
from trust_plants import Linear, Mesh


def slab(random: Generator, source: bool = False, overload: bool = False) -> Case:
    """Return a slab with cooled ends and one heater. A load arrives when it is at its target.

    With `source` the library has the load's profile. An `overload` takes more than the heater
    has, and goes again 120 steps before the end, so an integrator that winds up is still off.
    """
    mesh = Mesh(0.2, random.integers(31, 52), "dirichlet")
    truth = {"y_xx": random.uniform(0.7e-5, 2e-5), "y": -random.uniform(1e-4, 4e-4)}
    A = truth["y_xx"] * mesh.derivative(2) + truth["y"] * np.eye(len(mesh.z))
    B = 1e-3 * mesh.bumps(random.uniform(0.35, 0.65, 1), random.uniform(0.1, 0.2))
    held, arrives = random.uniform(20, 40), random.integers(80, 200)
    if overload:
        load, goes = -random.uniform(90, 150), arrives + random.integers(40, 100)
    else:
        load, goes = sign(random) * random.uniform(0.2, 0.6) * held, np.inf
    return Case(
        plant=Linear(A, np.c_[B, B]),
        x0=np.zeros(len(A)),
        seen=mesh.seen,
        terms=["y_xx", "y", *[{"name": "load", "values": B[mesh.seen, 0]}] * source],
        truth=truth,
        B=B[mesh.seen],
        mesh=mesh,
        Q=mesh.weights,
        R=log_uniform(random, 3e-5, 1e-3),
        dt=60.0,
        steps=int(goes + 120 if overload else arrives + 200),
        options={"target": np.linalg.solve(A, -held * B[:, 0])[mesh.seen], "limits": (0, 100)},
        load=lambda step: [load * (arrives <= step < goes)],
        noise=log_uniform(random, 0.02, 0.1),
    )


def heater(random: Generator) -> Case:
    """Return a first-order heater, seen through a sensor that lags and rounds."""
    slowness, rise, lag = random.uniform([100, 0.5, 5], [200, 0.9, 30])
    loss, gain = 1 / slowness, rise / slowness
    return Case(
        plant=Linear([[-loss, 0], [1 / lag, -1 / lag]], [[gain], [0]]),
        x0=np.zeros(2),
        seen=[1],
        terms=[{"name": "loss", "A": [[-1]]}, {"name": "gain", "B": [[1]]}],
        truth={"loss": loss, "gain": gain},
        Q=np.ones(1),
        R=log_uniform(random, 0.03, 0.3),
        dt=float(random.choice([2, 3, 4])),
        steps=600,
        options={"target": random.uniform(15, 35, 1), "limits": (0, 100)},
        noise=random.uniform(0.05, 0.15),
        resolution=float(random.choice([0.1, 0.25, 0.32])),
    )


def rod(random: Generator, thermocouples: bool = False) -> Case:
    """Return an insulated steel rod in kelvin, with four heaters that act a sample late.

    It loses heat to a room at 293 K, and a few watts more to a sink that the model lacks.
    """
    mesh, capacity = Mesh(0.2, 41, "neumann"), 72  # J/K
    loss, sink = random.uniform(1.5e-3, 3e-3), random.uniform(2, 6)
    truth = {"y_xx": random.uniform(1e-5, 1.6e-5), "y": -loss, "room": 293 * loss}
    A = truth["y_xx"] * mesh.derivative(2) - loss * np.eye(len(mesh.z))
    B = mesh.bumps((np.arange(4) + random.uniform(0.4, 0.6, 4)) / 4, 0.1)
    B /= capacity * B.mean(axis=0)
    uniform = truth["room"] - sink / capacity
    held = sink / 4 + random.uniform(0.7, 1.5, 4)
    count = random.integers(5, 10)
    places = ((np.arange(count) + 0.5) * mesh.points / count).astype(int)
    return Case(
        plant=Linear(A, np.c_[B, np.ones(len(A))]),
        x0=np.full(len(A), 293.0),
        seen=mesh.seen,
        terms=["y_xx", "y", {"name": "room", "values": np.ones(mesh.points)}],
        truth=truth,
        B=B[mesh.seen],
        mesh=mesh,
        Q=mesh.weights,
        R=log_uniform(random, 0.01, 0.1),
        dt=5.0,
        steps=250,
        options={"target": np.linalg.solve(A, -B @ held - uniform)[mesh.seen], "limits": (0, 40)},
        delay=1,
        load=lambda step: [uniform],
        thermocouples=places if thermocouples else None,
        noise=log_uniform(random, 0.05, 0.2),
    )


def leaning(random: Generator) -> Case:
    """Return a pendulum that is to be held away from upright."""
    case, target = pendulum(random), np.array([sign(random) * random.uniform(0.3, 0.8), 0])
    return replace(case, dt=0.02, steps=500, options={"target": target}, noise=0.005)


def wrong(random: Generator, draw: Callable[[Generator], Case]) -> Case:
    """Return a case whose known model has every coefficient and a known B 20% off, either way."""
    case = draw(random)
    truth = {name: value * (1 + 0.2 * sign(random)) for name, value in case.truth.items()}
    B = None if case.B is None else case.B * (1 + 0.2 * sign(random))
    return replace(case, truth=truth, B=B)


BOTH_CONTROLLERS = {
    "load": slab,
    "load-source": partial(slab, source=True),
    "overload": partial(slab, overload=True),
    "heater": heater,
    "rod": rod,
}
KNOWN_MODEL_ONLY = {
    "thermocouples": partial(rod, thermocouples=True),
    "wrong-slab": partial(wrong, draw=slab),
    "wrong-heater": partial(wrong, draw=heater),
    "wrong-pendulum": partial(wrong, draw=leaning),
}
SET_POINTS = BOTH_CONTROLLERS | KNOWN_MODEL_ONLY

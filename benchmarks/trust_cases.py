"""Randomly drawn control problems for `trust.py`: a plant, and what a controller is told of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag
from trust_plants import Linear, Mesh, Ode, Pde

SEVEN_TERMS = ["y_xx", "y_x", "y", "y^2", "y^3", "y*y_x", "y_xxx"]


@dataclass(frozen=True, kw_only=True)
class Case:
    """A plant, its cost, and the plain data from which its controllers are made.

    Attributes:
        plant, x0: `plant(x, u, dt)`, and its first state.
        seen: Which of the plant's states are the controller's. The cost weighs those.
        terms: The library: strings, and the arguments of a `Term` or a `Source` as dicts.
        truth, known: The coefficients that only the known model has, and those that both have.
        B: The inputs of known gain, on the controller's states.
        mesh: For a PDE whose library is on a grid.
        Q, R: The diagonal of Q, and a number.
        options: What else the controller is told: `target`, `limits`, `delay`.
        delay: How many samples late an input acts.
        load: A function of the step. It gives the plant's further inputs, which nobody is told.
        thermocouples: Which of the controller's states are measured, if not all.
        noise, resolution: The deviation of the sensor's white noise, and its rounding step.
    """

    plant: Any
    x0: np.ndarray
    seen: Any = field(default_factory=lambda: slice(None))
    terms: list[str | dict[str, Any]]
    truth: dict[str, float]
    known: dict[str, float] = field(default_factory=dict)
    B: np.ndarray | None = None
    mesh: Mesh | None = None
    Q: np.ndarray
    R: float
    dt: float
    steps: int
    options: dict[str, Any] = field(default_factory=dict)
    delay: int = 0
    load: Callable[[int], list[float]] = lambda step: []
    thermocouples: np.ndarray | None = None
    noise: float = 0.0
    resolution: float = 0.0

    @property
    def size(self) -> float:
        """The root mean square of the first state."""
        return float(np.sqrt(np.mean(self.x0[self.seen] ** 2)))

    def noisy(self, share: float) -> "Case":
        return replace(self, noise=share * self.size)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def sign(random: Generator) -> float:
    return float(random.choice([-1, 1]))


def pde(random: Generator, mu: dict[str, float], boundary: str = "", signed: bool = True) -> Case:
    """Return a case of the equation that has the coefficients `mu` when its length is 1."""
    boundary = boundary or str(random.choice(["dirichlet", "neumann", "periodic"]))
    mesh = Mesh(float(random.choice([1, 2, 5])), random.integers(41, 82), boundary)
    mu = {name: value * mesh.length ** name.count("x") for name, value in mu.items()}
    inputs = random.integers(1, 4)
    centres = (np.arange(inputs) + random.uniform(0.3, 0.7, inputs)) / inputs
    B = mesh.bumps(centres, random.uniform(0.1, 0.2))

    angles = np.pi * np.outer(mesh.z, [1, 2, 3])
    modes = {
        "dirichlet": np.sin(angles),
        "neumann": np.cos(angles),
        "periodic": np.sin(2 * angles + random.uniform(0, 2 * np.pi, 3)),
    }[boundary]
    shape = modes @ [1, random.uniform(-0.5, 0.5), random.uniform(-0.3, 0.3)]
    if boundary != "dirichlet":
        shape += random.uniform(0, 1)
    shape = sign(random) * shape if signed else shape**2
    dt = float(random.choice([0.005, 0.01, 0.02]))
    return Case(
        plant=Pde(mesh, mu, B),
        x0=random.uniform(0.4, 1) * shape / abs(shape).max(),
        seen=mesh.seen,
        terms=SEVEN_TERMS,
        truth=mu,
        B=B[mesh.seen],
        mesh=mesh,
        Q=mesh.weights,
        R=mesh.length * log_uniform(random, 1e-3, 0.05),
        dt=dt,
        steps={0.005: 150, 0.01: 100, 0.02: 75}[dt],
    )


def reaction(random: Generator, drift: float = 0) -> Case:
    mu = {"y_xx": log_uniform(random, 0.03, 0.3), "y": random.uniform(-1, 3)}
    mu |= {"y^2": random.uniform(-1, 1), "y^3": -random.uniform(0.5, 3)}
    return pde(random, mu | {"y_x": drift * sign(random) * random.uniform(0.3, 1)})


def fisher(random: Generator) -> Case:
    growth, drift = random.uniform(2, 4), -random.uniform(0.1, 0.35)
    mu = {"y_xx": log_uniform(random, 0.02, 0.06), "y_x": drift, "y": growth, "y^2": -growth}
    return pde(random, mu, signed=False)


def allen_cahn(random: Generator) -> Case:
    growth = random.uniform(3, 12)
    return pde(random, {"y_xx": log_uniform(random, 0.2, 1), "y": growth, "y^3": -growth})


def burgers(random: Generator) -> Case:
    return pde(random, {"y_xx": log_uniform(random, 0.01, 0.05), "y*y_x": -random.uniform(0.3, 1)})


def dispersive(random: Generator) -> Case:
    mu = {"y_xx": log_uniform(random, 0.005, 0.03), "y_xxx": -log_uniform(random, 5e-4, 4e-3)}
    return pde(random, mu | {"y*y_x": -random.uniform(0.3, 1)}, "periodic")


def mechanical(acceleration: Callable[..., float], entries: dict[str, Any], **case: Any) -> Case:
    """Return a case of q'' = acceleration(q, q', u), whose input gain is called "gain".

    `entries` has each term's part of the second row of A(x): two numbers, or a function of q.
    """

    def matrix(row: Any) -> Any:
        return (lambda x: np.array([[0, 0], row(x[0])])) if callable(row) else [[0, 0], row]

    terms = [{"name": name, "A": matrix(row)} for name, row in entries.items()]
    return Case(
        plant=Ode(lambda x, u: [x[1], acceleration(x[0], x[1], u[0])]),
        terms=[{"name": "speed", "A": [[0, 1], [0, 0]]}, *terms, {"name": "gain", "B": [[0], [1]]}],
        known={"speed": 1},
        **{"Q": np.ones(2)} | case,
    )


def settings(random: Generator, size: float) -> dict[str, Any]:
    """Return a start of about that size, R and dt for a mechanical case of four time units."""
    x0 = size * np.array([sign(random) * random.uniform(0.5, 1.2), random.uniform(-0.5, 0.5)])
    dt = float(random.choice([0.01, 0.02, 0.04]))
    return {"x0": x0, "R": log_uniform(random, 0.03, 1), "dt": dt, "steps": round(4 / dt)}


def upright(gravity: float, friction: float, gain: float, **case: Any) -> Case:
    return mechanical(
        lambda q, v, u: gravity * np.sin(q) - friction * v + gain * u,
        {"gravity": lambda q: [np.sinc(q / np.pi), 0], "friction": [0, -1]},
        truth={"gravity": gravity, "friction": friction, "gain": gain},
        **case,
    )


def textbook_pendulum(random: Generator) -> Case:
    """Return the case of `problems.pendulum()`. Nothing is drawn."""
    return upright(9.81, 0.5, 2, x0=np.array([1.0, 0]), R=0.1, dt=0.01, steps=500)


def pendulum(random: Generator) -> Case:
    return upright(*random.uniform([5, 0.1, 1], [15, 1, 4]), **settings(random, 1))


def duffing(random: Generator) -> Case:
    spring, cubic, friction, gain = random.uniform([-1, 0.5, 0.05, 0.5], [2, 2, 0.5, 2])
    return mechanical(
        lambda q, v, u: spring * q - cubic * q**3 - friction * v + gain * u,
        {"spring": [1, 0], "cubic": lambda q: [-(q**2), 0], "friction": [0, -1]},
        truth={"spring": spring, "cubic": cubic, "friction": friction, "gain": gain},
        **settings(random, 1.5),
    )


def van_der_pol(random: Generator) -> Case:
    spring, mu, gain = random.uniform([0.5, 0.5, 0.5], [3, 2, 2])
    return mechanical(
        lambda q, v, u: mu * (1 - q**2) * v - spring * q + gain * u,
        {"spring": [-1, 0], "growth": [0, 1], "damping": lambda q: [0, -(q**2)]},
        truth={"spring": spring, "growth": mu, "damping": mu, "gain": gain},
        **settings(random, 1.5),
    )


def motor(random: Generator) -> Case:
    friction, gain = random.uniform([2, 5], [8, 15])
    return mechanical(
        lambda q, v, u: gain * u - friction * v,
        {"friction": [0, -1]},
        truth={"friction": friction, "gain": gain},
        Q=np.array([log_uniform(random, 10, 100), 1]),
        **settings(random, 1) | {"R": log_uniform(random, 0.5, 3), "dt": 0.02, "steps": 200},
    )


def cubic(random: Generator) -> Case:
    """Return x' = 2x − x³ + u at dt = 0.1, which is over in a few samples."""
    return Case(
        plant=Ode(lambda x, u: [2 * x[0] - x[0] ** 3 + u[0]]),
        x0=np.array([sign(random) * random.uniform(0.5, 2)]),
        terms=[{"name": "x", "A": [[1]]}, {"name": "x^3", "A": lambda x: [[x[0] ** 2]]}],
        truth={"x": 2, "x^3": -1},
        B=np.ones((1, 1)),
        Q=np.ones(1),
        R=log_uniform(random, 0.1, 1),
        dt=0.1,
        steps=50,
    )


def string(random: Generator) -> Case:
    """Return y_tt = c y_xx − d y_t + Bu with pinned ends and little damping, as plain states."""
    c, d = random.uniform(2, 6), log_uniform(random, 0.02, 0.2)
    mesh = Mesh(1, random.integers(21, 32), "dirichlet")
    fine, n = len(mesh.z), len(mesh.seen)
    B = mesh.bumps(random.uniform([0.15, 0.55], [0.3, 0.7]), 0.1)
    B = np.r_[0 * B, B]
    A = np.kron([[0, 1], [0, -d]], np.eye(fine)) + np.kron([[0, 0], [c, 0]], mesh.derivative(2))
    shape = np.sin(np.pi * np.outer(mesh.z, [1, 2, 3, 4])) @ np.r_[1, random.uniform(-0.3, 0.3, 3)]
    seen = np.r_[mesh.seen, fine + mesh.seen]
    curvature = (n + 1) ** 2 * np.diff(np.eye(n + 2), 2, axis=0)[:, 1:-1]
    return Case(
        plant=Linear(A, B),
        x0=np.r_[shape, 0 * shape],
        seen=seen,
        terms=[
            {"name": "speed", "A": np.kron([[0, 1], [0, 0]], np.eye(n))},
            {"name": "tension", "A": np.kron([[0, 0], [1, 0]], curvature)},
            {"name": "damping", "A": np.kron([[0, 0], [0, -1]], np.eye(n))},
        ],
        truth={"tension": c, "damping": d},
        known={"speed": 1},
        B=B[seen],
        Q=np.kron([10, 0.1], mesh.weights),
        R=log_uniform(random, 1e-3, 1e-2),
        dt=0.01,
        steps=100,
    )


def linear(random: Generator, kind: str, reach: float) -> Case:
    """Return a linear plant of 1 to 8 states whose largest dt·|λ| is `reach`.

    A "stable" one has real modes and pairs that decay, an "unstable" one has one or two of those
    growing, and an "oscillatory" one has pairs with at most 5% of damping.
    """
    n, blocks = random.integers(1 + (kind == "oscillatory"), 9), []
    growing = random.integers(1, 3) if kind == "unstable" else 0
    while left := n - sum(map(len, blocks)):
        modulus = log_uniform(random, 0.1, 1)
        damping = random.uniform(0, 0.05) if kind == "oscillatory" else random.uniform(0.1, 0.9)
        real = 1 if len(blocks) < growing else -1
        if left > 1 and (kind == "oscillatory" or random.random() < 0.5):
            real, imaginary = real * damping, np.sqrt(1 - damping**2)
            blocks.append(modulus * np.array([[real, imaginary], [-imaginary, real]]))
        else:
            blocks.append([[real * modulus]])
    basis = np.linalg.qr(random.normal(size=(n, n)))[0] @ np.diag(random.uniform(0.5, 2, n))
    basis = basis @ np.linalg.qr(random.normal(size=(n, n)))[0]
    A = basis @ block_diag(*blocks) @ np.linalg.inv(basis)
    dt = log_uniform(random, 0.01, 1)
    A *= reach / dt / abs(np.linalg.eigvals(A)).max()
    B = random.normal(size=(n, random.integers(1, min(n, 3) + 1)))
    return Case(
        plant=Linear(A, B),
        x0=random.normal(size=n),
        terms=[{"name": "A", "A": A}],
        truth={"A": 1},
        B=B,
        Q=np.ones(n),
        R=log_uniform(random, 1e-4, 1),
        dt=dt,
        steps=100,
    )


PDES = {
    "reaction": reaction,
    "drift": partial(reaction, drift=0.5),
    "fisher": fisher,
    "allen-cahn": allen_cahn,
    "burgers": burgers,
    "dispersive": dispersive,
}
ODES = {"pendulum": pendulum, "duffing": duffing, "van-der-pol": van_der_pol, "motor": motor}
EQUATIONS = PDES | ODES | {"textbook-pendulum": textbook_pendulum, "cubic": cubic, "string": string}

"""The plants of `trust.py`. They use NumPy and SciPy alone, and no code of the package.

`plant(x, u, dt)` is the state dt later, with u held.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import expm

# Fourth-order central differences at the offsets -3 to 3, by the order of the derivative.
STENCILS = {
    1: np.array([0, 1, -8, 0, 8, -1, 0]) / 12,
    2: np.array([0, -1, 16, -30, 16, -1, 0]) / 12,
    3: np.array([1, -8, 13, 0, -13, 8, -1]) / 8,
}


class Mesh:
    """The plant's nodes, twice as dense as those of a controller's grid of `points` points.

    Attributes:
        z: The nodes as fractions of the length, without Dirichlet ends.
        seen: Which of them the controller's grid has.
        weights: The quadrature weights of those.
    """

    def __init__(self, length: float, points: int, boundary: str) -> None:
        self.length, self.points, self.boundary = length, int(points), boundary
        self.cells = 2 * (points - (boundary != "periodic"))
        self.index = np.arange(boundary == "dirichlet", self.cells + (boundary == "neumann"))
        self.z, self.seen = self.index / self.cells, np.flatnonzero(self.index % 2 == 0)
        self.weights = np.full(len(self.seen), 2 * length / self.cells)
        if boundary == "neumann":
            self.weights[[0, -1]] /= 2

    def derivative(self, order: int) -> np.ndarray:
        """Return the matrix of a derivative. Beyond an end, y is periodic, odd or even."""
        D = np.zeros((len(self.z), self.cells + 1))
        for offset, weight in enumerate(STENCILS[order], -3):
            at = self.index + offset
            if self.boundary == "periodic":
                inside = at % self.cells
            else:
                inside = self.cells - abs(self.cells - abs(at))
            odd = (inside != at) & (self.boundary == "dirichlet")
            D[np.arange(len(at)), inside] += np.where(odd, -weight, weight)
        return D[:, self.index] * (self.cells / self.length) ** order

    def bumps(self, centres: np.ndarray, width: float) -> np.ndarray:
        """Return a Gaussian column for each centre. Both are fractions of the length."""
        distance = abs(self.z[:, None] - centres)
        if self.boundary == "periodic":
            distance = np.minimum(distance, 1 - distance)
        return np.exp(-((distance / width) ** 2))


class Linear:
    """x' = Ax + Bu, solved exactly."""

    def __init__(self, A: np.ndarray, B: np.ndarray) -> None:
        self.A, self.B = np.array(A, float), np.array(B, float)
        self.sampled = cache(self._sampled)

    def _sampled(self, dt: float) -> list[np.ndarray]:
        n, m = self.B.shape
        both = expm(dt * np.r_[np.c_[self.A, self.B], np.zeros((m, n + m))])
        return np.hsplit(both[:n], [n])

    def __call__(self, x: np.ndarray, u: np.ndarray, dt: float) -> np.ndarray:
        Ad, Bd = self.sampled(dt)
        return Ad @ x + Bd @ u


class Ode:
    """x' = f(x, u), by the classical Runge-Kutta method."""

    def __init__(self, f: Callable[[np.ndarray, np.ndarray], list[float]]) -> None:
        self.f = lambda x, u: np.array(f(x, u))

    def __call__(self, x: np.ndarray, u: np.ndarray, dt: float) -> np.ndarray:
        count = substeps(x, dt)
        h = dt / count
        for _ in range(count):
            a = self.f(x, u)
            b = self.f(x + h / 2 * a, u)
            c = self.f(x + h / 2 * b, u)
            x = x + h / 6 * (a + 2 * (b + c) + self.f(x + h * c, u))
        return x

    def semi_implicit(self, x: np.ndarray, u: np.ndarray, dt: float) -> np.ndarray:
        """Take one Euler step that moves the speed first, and the position with the new speed."""
        x = x.copy()
        for i in reversed(range(len(x))):
            x[i] += dt * self.f(x, u)[i]
        return x


class Pde:
    """y_t = Ly + N(y) + Bu, by the fourth-order exponential method of Cox and Matthews.

    `mu` has the coefficients of the seven-term library. L holds its linear derivatives.
    """

    def __init__(self, mesh: Mesh, mu: dict[str, float], B: np.ndarray) -> None:
        self.L = sum(mu.get("y_" + "x" * k, 0) * mesh.derivative(k) for k in STENCILS)
        self.reaction = [mu.get(name, 0) for name in ("y", "y^2", "y^3")]
        self.advection = mu["y*y_x"] * mesh.derivative(1) if "y*y_x" in mu else None
        self.B, self.rates, self.modes = B, *np.linalg.eig(self.L)
        self.inverse = np.linalg.inv(self.modes)
        self.stages = cache(self._stages)
        self.resolvent = cache(lambda dt: self._function(1 / (1 - dt * self.rates)))

    def N(self, y: np.ndarray) -> np.ndarray:
        a, b, c = self.reaction
        rate = a + y * (b + c * y)
        return y * (rate if self.advection is None else rate + self.advection @ y)

    def _function(self, values: np.ndarray) -> np.ndarray:
        """Return the function of L that has these values at its eigenvalues."""
        return ((self.modes * values) @ self.inverse).real.copy()

    def _stages(self, h: float) -> list[np.ndarray]:
        # The weights cancel near z = 0, so each is its mean over a circle (Kassam and Trefethen).
        z = h * self.rates[:, None] + np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)
        e = np.exp(z)
        weights = [
            np.exp(z / 2),
            h * (np.exp(z / 2) - 1) / z,
            h * (e * (4 - 3 * z + z**2) - 4 - z) / z**3,
            2 * h * (e * (z - 2) + 2 + z) / z**3,
            h * (e * (4 - z) - 4 - 3 * z - z**2) / z**3,
        ]
        return [self._function(weight.mean(axis=1)) for weight in weights]

    def __call__(self, y: np.ndarray, u: np.ndarray, dt: float) -> np.ndarray:
        count, forcing = substeps(y, dt), self.B @ u
        half, gain, first, middle, last = self.stages(dt / count)
        for _ in range(count):
            free, Ny = half @ y, self.N(y) + forcing
            a = free + gain @ Ny
            Na = self.N(a) + forcing
            Nb = self.N(free + gain @ Na) + forcing
            Nc = self.N(half @ a + gain @ (2 * Nb - Ny)) + forcing
            y = half @ free + first @ Ny + middle @ (Na + Nb) + last @ Nc
        return y

    def semi_implicit(self, y: np.ndarray, u: np.ndarray, dt: float) -> np.ndarray:
        """Take one Euler step that is implicit in L alone."""
        return self.resolvent(dt) @ (y + dt * (self.N(y) + self.B @ u))


def substeps(x: np.ndarray, dt: float) -> int:
    """Return the power of two that keeps a substep below 0.02, or less where x³ is stiff."""
    needed = dt / 0.02 * max(1, abs(x).max() ** 2 / 2)
    return 2 ** int(np.ceil(np.log2(np.clip(needed, 1, 256))))

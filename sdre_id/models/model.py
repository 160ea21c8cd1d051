"""A system x' = A(x) x + B(x) u + c."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError
from .colouring import banded_differences
from .grid import Grid
from .space import Space


class Model(Space):
    """The system x' = A(x) x + B(x) u + c, with n states and m inputs.

    Args:
        A: An (n, n) array, dense or sparse, or a function of x that returns one.
        B: An (n, m) array, or a function of x that returns one. A vector is a single input.
        c: A constant vector of shape (n,).
        jacobian: A function of x that returns ∂(A(x) x)/∂x, shape (n, n). Without it, the
            Jacobian comes from central differences, at the price of 2n calls of A unless both
            are sparse.
        states: n, if no array shows it.
        grid: The grid that the states sit on, if any.
        name: What error messages call this model.
    """

    def __init__(
        self,
        A: Any = None,
        B: Any = None,
        *,
        c: ArrayLike | None = None,
        jacobian: Callable[[Array], Any] | None = None,
        states: int | None = None,
        grid: Grid | None = None,
        name: str = "the model",
    ) -> None:
        super().__init__(states, grid)
        if jacobian is not None and not callable(jacobian):
            raise InputError(f"jacobian of {name} is {jacobian!r}; pass a function of x.")
        self.name, self._jacobian = name, jacobian
        self._A, self._B = A, B
        if A is not None and not callable(A):
            self._A = checks.square(f"A of {name}", A, self.states)
            self.states = self._A.shape[0]
        if B is not None and not callable(B):
            self._B = self.input_matrix(B, f"B of {name}")
            self.states = len(self._B)
        self._c = None if c is None else self.field(c, f"c of {name}")

    def A(self, x: ArrayLike) -> Matrix:
        """Return A(x), shape (n, n): a SciPy CSR array or a NumPy array."""
        A = self._state_part(self.state(x))
        return A.tocsr(copy=True) if sparse.issparse(A) else A.copy()

    def B(self, x: ArrayLike) -> Array:
        """Return B(x), shape (n, m)."""
        return self._input_part(self.state(x)).copy()

    @property
    def c(self) -> Array | None:
        """The constant term, shape (n,), or None if there is none."""
        return self._c

    @property
    def inputs(self) -> int:
        """The number of inputs m. Where B is a function, `states` must be known."""
        if not callable(self._B):
            return 0 if self._B is None else self._B.shape[1]
        if self.states is None:
            raise InputError(f"{self.name} is made of functions alone; pass states= to Model.")
        # Any state shows the shape. This one avoids the usual singular points, such as 0 and 1.
        return self._input_part(np.linspace(0.3, 0.4, self.states)).shape[1]

    def sized(self, states: int) -> "Model":
        """Return this model with `states` filled in, if its functions left that open."""
        if self.states is not None:
            return self
        other = copy.copy(self)
        other.states = states
        return other

    def controlled(self) -> "Model":
        """Return this model, after a check that it has an input."""
        if not self.inputs:
            raise InputError("B is missing, so the system has no input; pass B, of shape (n, m).")
        return self

    def input(self, u: ArrayLike, states: int, name: str = "u") -> Array:
        """Return a checked copy of one input, shape (m,), for a state of that length."""
        return checks.vector(name, u, self.sized(states).inputs)

    @property
    def depends_on_state(self) -> bool:
        """Whether the Jacobian can be other than zero."""
        return self._A is not None or callable(self._B)

    def matrices(self, x: Array) -> tuple[Matrix, Array]:
        """Return A(x) and B(x) for a checked state. Don't write to them."""
        return self._state_part(x), self._input_part(x)

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return x', shape (n,), for x of shape (n,) and u of shape (m,). No u means zero."""
        x = np.asarray(x, dtype=float)
        rate = np.zeros(len(x)) if self._A is None else self._state_part(x) @ x
        if u is not None and self._B is not None:
            rate += self._input_part(x) @ u
        return rate if self._c is None else rate + self._c

    def _rates(self, x: Array, u: Array | None) -> Array:
        """Return `f` of a term for states (..., n), and inputs (..., m), (m,) or None."""
        states, rates = x.reshape(-1, x.shape[-1]), np.zeros(x.shape)
        rows = rates.reshape(states.shape)
        if callable(self._A):
            for row, state in zip(rows, states, strict=True):
                row += self._state_part(state) @ state
        elif self._A is not None:
            rows += (self._A @ states.T).T
        if u is not None and callable(self._B):
            inputs = np.broadcast_to(u, (*x.shape[:-1], u.shape[-1])).reshape(-1, u.shape[-1])
            for row, state, held in zip(rows, states, inputs, strict=True):
                row += self._input_part(state) @ held
        elif u is not None and self._B is not None:
            rates += u @ self._B.T
        return rates if self._c is None else rates + self._c

    def jacobian(self, x: ArrayLike, u: ArrayLike | None = None, *, exact: bool = True) -> Matrix:
        """Return ∂x'/∂x, shape (n, n).

        With `exact=False`, A(x) stands in wherever the Jacobian would take differences. That is
        cheap, and close enough for a preconditioner.
        """
        x = np.asarray(x, dtype=float)
        if self._jacobian is not None:
            result = checks.square(f"jacobian(x) of {self.name}", self._jacobian(x.copy()), len(x))
        elif exact and callable(self._A):
            result = differences(self.f, x, like=self._state_part(x))
        else:
            result = self._state_part(x)
        if exact and u is not None and callable(self._B):
            result = result + differences(lambda x: self._input_part(x) @ u, x, like=zeros(len(x)))
        return result

    def _state_part(self, x: Array) -> Matrix:
        if callable(self._A):
            return checks.square(f"A(x) of {self.name}", self._A(x.copy()), len(x))
        return zeros(len(x)) if self._A is None else self._A

    def _input_part(self, x: Array) -> Array:
        if callable(self._B):
            return self.input_matrix(self._B(x.copy()), f"B(x) of {self.name}", len(x))
        return np.zeros((len(x), 0)) if self._B is None else self._B


def zeros(n: int) -> Matrix:
    """Return the n × n zero matrix: dense while that is the faster form, and sparse beyond."""
    return np.zeros((n, n)) if n <= 32 else sparse.dia_array((n, n))


def differences(function: Callable[[Array], Array], x: Array, *, like: Matrix = None) -> Matrix:
    """Return the Jacobian of `function` at x, shape (n, n), by central differences.

    If it turns out to have the sparse pattern of the matrix `like`, a few differences give it.
    """
    n = len(x)
    steps = 6e-6 * np.maximum(np.abs(x), _least_scale(function, x))
    if like is not None and (J := banded_differences(function, x, steps, like)) is not None:
        return J
    checks.memory(f"A Jacobian of {n} states by differences", 24 * n**2, "Pass jacobian=")
    changes = [function(x + step) - function(x - step) for step in np.diag(steps)]
    return np.array(changes).T / (2 * steps)


def _least_scale(function: Callable[[Array], Array], x: Array) -> float:
    """Return the size below which a state's steps stop shrinking with it.

    Near the origin, rounding in a constant part would swamp steps that follow the state. But a
    state may also be small in its units alone, and then `function` bends within a larger step.
    """
    own, scale = 1e-2 * np.abs(x).max(), 1e-3
    while 0 < 1e3 * own < scale:
        step = 6e-6 * scale * np.linspace(0.5, 1, len(x))
        far, near = function(x + step), function(x + step / 2)
        change = far - function(x - step)
        bend = np.abs(change - 2 * (near - function(x - step / 2))).max()
        if bend <= 1e-7 * np.abs(change).max() + 1e-14 * np.abs(far).max() or scale < 1e-12:
            break
        scale /= 100
    return max(own, scale)

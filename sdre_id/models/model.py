"""A system x' = f(x, u, θ) = A(x) x + B(x) u + c."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError
from .grid import Grid
from .jacobians import differences, zeros
from .space import Space

NO_TIME = (
    "For a term in t, use Library.from_equations, or pass a known signal as an input, or time as "
    "a state of rate 1. "
)


class Model:
    """The system x' = f(x, u, θ) = A(x) x + B(x) u + c, with n states, m inputs and p parameters.

    A model that is given by its matrices has no parameters. `Library.model` makes one that has.

    Args:
        A: An (n, n) array, dense or sparse, or a function of x that returns one.
        B: An (n, m) array, or a function of x that returns one. A vector is a single input.
        c: A constant vector of shape (n,).
        jacobian: A function of x that returns ∂(A(x) x)/∂x, shape (n, n). Without it, the
            Jacobian comes from central differences, at the price of 2n calls of A unless both
            are sparse.
        states: n, if no array shows it, or the states' names.
        grid: The grid that the states sit on, if any.
        name: What error messages call this model.

    Attributes:
        space: The `Space` of the states.
        parameters: The p names of θ.
        coefficients: The values θ, shape (p,).
        depends_on_time: Whether f has a term in t. Then all else holds at `time`.
        time: 0, unless `at` set it. An integrator's step starts there.
        input_names: The names of the first inputs, if the user chose some.
    """

    parameters: tuple[str, ...] = ()
    coefficients: Array = np.zeros(0)
    depends_on_time = False
    time: Any = 0.0
    input_names: tuple[str, ...] = ()

    def __init__(
        self,
        A: Any = None,
        B: Any = None,
        *,
        c: ArrayLike | None = None,
        jacobian: Callable[[Array], Any] | None = None,
        states: Any = None,
        grid: Grid | None = None,
        name: str = "the model",
    ) -> None:
        self._place(Space.of(states, grid))
        if jacobian is not None and not callable(jacobian):
            raise InputError(f"jacobian of {name} is {jacobian!r}; pass a function of x.")
        for label, part in ("A", A), ("B", B), ("jacobian", jacobian):
            if callable(part):
                _check_signature(label, name, part)
        self.name, self._A, self._B, self._given_jacobian = name, A, B, jacobian
        if A is not None and not callable(A):
            A = self.space.table(A, f"A of {name}", "index", "columns")
            self._A = checks.square(f"A of {name}", A, self.states)
            self._place(self.space if self.states else Space.of(self._A.shape[0]))
        if B is not None and not callable(B):
            self._B = self.space.input_matrix(B, f"B of {name}")
            self._place(self.space if self.states else Space.of(len(self._B)))
        self._c = None if c is None else self.space.initial(c, f"c of {name}")

    def _place(self, space: Space) -> None:
        self.space, self.grid = space, space.grid
        self.states: int | None = space.size

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return x', shape (..., n), for x of shape (..., n) and u (..., m). No u means zero."""
        return self._f(*arguments(self.space, x, u))

    def A(self, x: ArrayLike) -> Matrix:
        """Return A(x), shape (n, n): a SciPy CSR array or a NumPy array."""
        A = self._state_part(self.space.state(x))
        return A.tocsr(copy=True) if sparse.issparse(A) else A.copy()

    def B(self, x: ArrayLike) -> Array:
        """Return B(x), shape (n, m)."""
        return self._input_part(self.space.state(x)).copy()

    @property
    def c(self) -> Array | None:
        """The constant term, shape (n,), or None if there is none."""
        return self._c

    def matrices(self, x: Array) -> tuple[Matrix, Array]:
        """Return A(x) and B(x) for a checked state. Don't write to them."""
        return self._state_part(x), self._input_part(x)

    def forcing(self, x: Array, u: Array) -> Array:
        """Return B(x) u, shape (..., n), for x of shape (..., n) and u (..., m)."""
        x = arguments(self.space, x, u)[0]
        return np.zeros(x.shape) + self._forcing(x, np.asarray(u, dtype=float))

    def jacobian(self, x: ArrayLike, u: ArrayLike | None = None, *, exact: bool = True) -> Matrix:
        """Return ∂f/∂x, shape (n, n).

        With `exact=False`, A(x) stands in wherever the Jacobian would take differences. That is
        cheap, and close enough for a preconditioner.
        """
        return self._jacobian(*arguments(self.space, x, u), exact)

    def parameter_jacobian(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return ∂f/∂θ, shape (..., n, p), for x of shape (..., n) and u (..., m)."""
        return np.zeros((*arguments(self.space, x, u)[0].shape, 0))

    def with_coefficients(self, coefficients: Array) -> Self:
        """Return this model at other, checked values θ of shape (p,)."""
        return self

    def at(self, t: ArrayLike) -> Self:
        """Return the autonomous model that holds at time t: this one, if no term is in t.

        For f and ∂f/∂θ of a batch of shape (..., n), t may have the shape (...).
        """
        return self

    @property
    def inputs(self) -> int:
        """The number of inputs m. Where B is a function, `states` must be known."""
        if not callable(self._B):
            return 0 if self._B is None else self._B.shape[1]
        if self.states is None:
            raise InputError(f"{self.name} is made of functions alone; pass states= to Model.")
        return self._input_part(generic_state(self.states)).shape[1]

    @property
    def constant_B(self) -> Array | None:
        """B, shape (n, m), or None if it depends on x. Don't write to it."""
        return None if callable(self._B) else self._input_part(np.zeros(self.states or 0))

    @property
    def depends_on_state(self) -> bool:
        """Whether the Jacobian can be other than zero."""
        return self._A is not None or callable(self._B)

    def sized(self, states: int) -> "Model":
        """Return this model with `states` filled in, if its functions left that open."""
        if self.states is not None:
            return self
        other = copy.copy(self)
        other._place(Space.of(states))
        return other

    def controlled(self) -> "Model":
        """Return this model, after a check that it has an input."""
        if not self.inputs:
            raise InputError("B is missing, so the system has no input; pass B, of shape (n, m).")
        return self

    def input(self, u: ArrayLike, states: int, name: str = "u") -> Array:
        """Return a checked copy of one input, shape (m,), for a state of that length."""
        return checks.vector(name, u, self.sized(states).inputs)

    # Other kinds of model replace the methods below, which take float arrays.

    def _f(self, x: Array, u: Array | None) -> Array:
        if self._A is None:
            rate = np.zeros(x.shape)
        elif x.ndim == 1:
            rate = self._state_part(x) @ x
        elif callable(self._A):
            rate = by_row(lambda x: self._state_part(x).dot(x), x)
        else:
            rate = (self._A @ x.reshape(-1, x.shape[-1]).T).T.reshape(x.shape)
        if u is not None and self._B is not None:
            rate += self._forcing(x, u)
        return rate if self._c is None else rate + self._c

    def _forcing(self, x: Array, u: Array) -> Array:
        if x.ndim == 1:
            return self._input_part(x) @ u
        B = self.constant_B
        return by_row(lambda x, u: self._input_part(x).dot(u), x, u) if B is None else u @ B.T

    def _jacobian(self, x: Array, u: Array | None, exact: bool) -> Matrix:
        if (given := self._given_jacobian) is not None:
            result = checks.square(f"jacobian(x) of {self.name}", given(x.copy()), len(x))
        elif exact and callable(self._A):
            result = differences(lambda x: self._f(x, None), x, like=self._state_part(x))
        else:
            result = self._state_part(x)
        if exact and u is not None and callable(self._B):
            result = result + differences(lambda x: self._forcing(x, u), x, like=zeros(len(x)))
        return result

    def _state_part(self, x: Array) -> Matrix:
        if callable(self._A):
            return checks.square(f"A(x) of {self.name}", self._A(x.copy()), len(x))
        return zeros(len(x)) if self._A is None else self._A

    def _input_part(self, x: Array) -> Array:
        if callable(self._B):
            return self.space.input_matrix(self._B(x.copy()), f"B(x) of {self.name}", len(x))
        return np.zeros((len(x), 0)) if self._B is None else self._B


def arguments(space: Space, x: Any, u: Any) -> tuple[Array, Array | None]:
    """Return x and u as float arrays, with x repeated for each input where those are more."""
    x = np.asarray(x if type(x) is np.ndarray else space.ordered(x, "x"), dtype=float)
    if (
        u is not None
        and (u := np.asarray(u, dtype=float)).ndim > 1
        and u.shape[:-1] != x.shape[:-1]
    ):
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, (*u.shape[:-1], 1)))
    return x, u


def by_row(function: Callable[..., Array], x: Array, *u: Array) -> Array:
    """Apply a function of one state, and perhaps one input, to each in a batch of shape (..., n).

    In a batch, a state that isn't finite gives NaN, so that it doesn't stop the others.
    """
    if x.ndim == 1:
        return function(x, *u)
    shapes = ((v, (*x.shape[:-1], v.shape[-1])) for v in u)
    arrays = [x, *(v if v.shape == shape else np.broadcast_to(v, shape) for v, shape in shapes)]
    result, finite = np.full(x.shape, np.nan), np.isfinite(x).all(axis=-1)
    if rows := list(map(function, *(array[finite] for array in arrays))):
        result[finite] = rows
    return result


def generic_state(n: int) -> Array:
    """Return a state at which to try a function, away from the usual singular points 0 and 1."""
    return np.linspace(0.3, 0.4, n)


def _check_signature(label: str, name: str, function: Callable[..., Any]) -> None:
    try:
        signature = inspect.signature(function)
        signature.bind("x")
    except ValueError:  # a compiled function may not show its signature
        return
    except TypeError:
        names = list(signature.parameters)
        raise InputError(
            f"{label} of {name} takes ({', '.join(names)}); pass a function of the state x alone. "
            + NO_TIME * ("t" in names or "time" in names)
            + "An input goes with B, as B(x) u. Any other argument needs a value, as a default or "
            "through functools.partial."
        ) from None

"""What a library needs of the right-hand side f(x, u, θ, t) that it evaluates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..checks import Array, Matrix
from .profiles import Profile
from .space import Space


class System(ABC):
    """f = A(x) x + B(x) u + c, as string terms, typed equations or a function give it.

    The other methods take what `prepare` makes of θ and t. Rates and columns take batches, of
    shape (..., n) and (..., m), and matrices take one state.

    Attributes:
        space: The `Space` of the n states.
        terms: For each of the p entries of θ, what a `Term` declares.
        inputs: The number of inputs m that act here; 0 if none do.
        input_names: Their names, if they have some.
        varying: The coefficients that are functions of position, each a `Profile`.
        B_varies, depends_on_time: Whether B depends on x, and f on t.
    """

    space: Space
    terms: Sequence[Any]
    inputs: int
    input_names: tuple[str, ...] = ()
    varying: Mapping[str, Profile] = {}
    B_varies, depends_on_time = True, False

    @abstractmethod
    def prepare(self, theta: Array, t: Any) -> Any:
        """Return all that follows from θ, shape (p,), and from one time or a batch's times."""

    @abstractmethod
    def rate(self, prepared: Any, x: Array, u: Array | None) -> Array:
        """Return f, shape (..., n), as a new array."""

    @abstractmethod
    def columns(self, prepared: Any, x: Array, u: Array | None) -> Array:
        """Return ∂f/∂θ, shape (..., p, n)."""

    @abstractmethod
    def jacobian(self, prepared: Any, x: Array, u: Array | None) -> Matrix:
        """Return ∂f/∂x."""

    @abstractmethod
    def matrix(self, prepared: Any, x: Array) -> Matrix:
        """Return A(x)."""

    @abstractmethod
    def input_matrix(self, prepared: Any, x: Array) -> Array:
        """Return B(x), shape (n, `inputs`)."""

    @abstractmethod
    def constant(self, prepared: Any) -> Array | None:
        """Return c, or None if there is none."""

    def on(self, space: Space, order: int | str) -> "System":
        """Return this system in a finer space, or with stencils of another order."""
        return self

    def driven(self, B: Array) -> "System":
        """Return this system with the A(x) that suits further inputs B u."""
        return self

    def lines(self) -> list[str]:
        """Return the equations as text, if the system can state them."""
        return []

    def describe(self, latex: bool) -> str | None:
        """Return the equations and A(x) as text or as LaTeX, if the system can state them."""
        return None

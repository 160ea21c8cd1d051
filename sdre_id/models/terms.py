"""The terms of an equation: a user's own, fixed profiles, and those named by a string."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..checks import Array, Matrix
from ..errors import InputError
from .grid import Grid
from .model import Model
from .space import Space
from .stencils import Orders, derivative

MAX_POWER = 20
_SPELLINGS = str.maketrans({"²": "^2", "³": "^3", "⁴": "^4", "·": "*", "{": "", "}": ""})


@dataclass(frozen=True)
class StencilTerm:
    """The term y^`power` · D y, factorised as A(x) = diag(x^`power`) D.

    D is the sum of the derivatives in `derivative`, each given by its order along every axis.
    So `"y^3"` has power 2 and derivative ((0,),), and the 2-D Laplacian has ((2, 0), (0, 2)).
    It declares what a `Term` does.
    """

    name: str
    power: int
    derivative: tuple[Orders, ...]
    central = True

    @property
    def order(self) -> int:
        """The order of D."""
        return sum(self.derivative[0])

    @property
    def degree(self) -> int:
        """The power of y in the whole term."""
        return self.power + 1

    @property
    def dissipation(self) -> int:
        """−1 for y, +1 for y_xx, −1 for y_xxxx, and 0 for a nonlinear term or an odd derivative."""
        if self.power or np.mod(self.derivative, 2).any():
            return 0
        return 1 if self.order % 4 else -1

    def refined(self, space: Space, fine: Space) -> "StencilTerm":
        """Return this term, which holds on any grid."""
        return self


class Term:
    """A term A(x) x + B(x) u, which enters the equation times its coefficient.

    Args:
        name: What the coefficient is called.
        A: An (n, n) array, dense or sparse, or a function of x that returns one.
        B: An (n, m) array or such a function, for an input whose gain is a coefficient.
        jacobian: A function of x that returns ∂(A(x) x)/∂x. It saves time on large systems.

    Attributes:
        order: The order of its derivative in space, and 0 if it declares none.
        degree: The power of the state in it, and None if it declares none.
        dissipation: The sign of a coefficient with which it damps every wave, and otherwise 0.
        central: Whether the library's central or Fourier stencils evaluate it.
    """

    order, dissipation, central = 0, 0, False
    degree: int | None = None

    def __init__(
        self,
        name: str,
        A: Any = None,
        B: Any = None,
        *,
        jacobian: Callable[[Array], Any] | None = None,
    ) -> None:
        if A is None and B is None:
            raise InputError(f"The term {name!r} is empty; pass A=, B= or both.")
        self._define(name, A=A, B=B, jacobian=jacobian)

    def _define(self, name: str, **parts: Any) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A term's name is {name!r}; pass text, such as 'gravity'.")
        self.name = name.strip()
        self.parts = {
            key: part if callable(part) else copy.deepcopy(part)
            for key, part in parts.items()
            if part is not None
        }

    def model(self, space: Space) -> Model:
        """Return the system that has only this term, with coefficient 1, in a `Space`."""
        return Model(**self.parts, states=space, name=repr(self.name))

    def refined(self, space: Space, fine: Space) -> "Term | StencilTerm":
        """Return this term in the finer space. Only profiles can move there, by interpolation."""
        if self.parts.keys() != {"B"} or callable(self.parts["B"]):
            raise InputError(
                f"The term {self.name!r} is tied to {space.size} states and can't move to a "
                "finer grid; pass refine=1, or a plant of your own."
            )
        B = space.input_matrix(self.parts["B"])
        return Term(self.name, B=space.interpolate(B, fine, degree=1))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Source(Term):
    """A fixed profile `values`, shape (n,) or on a grid one number, as a part of c."""

    degree = 0

    def __init__(self, name: str, values: ArrayLike) -> None:
        if values is None or callable(values):
            raise InputError(f"values of {name!r} is {values!r}; pass one number for each state.")
        self._define(name, c=values)

    def refined(self, space: Space, fine: Space) -> "Source":
        profile = space.initial(self.parts["c"], self.name)
        return Source(self.name, space.interpolate(profile, fine, degree=1))


class UpwindTerm(Term):
    """The term μ yᵖ y_x, differenced towards where the flow comes from.

    A one-sided difference is the central one plus or minus (h/2) y_xx. The side depends on the
    sign of μ yᵖ, and `sign` is that of μ. Fixing it keeps the equation linear in μ.
    """

    order = 1

    def __init__(self, term: StencilTerm, grid: Grid, sign: float) -> None:
        self.term, self.name, self.degree = term, term.name, term.degree
        self.parts = {}
        self._grid, self._sign = grid, sign

    def model(self, space: Space) -> Model:
        return _Upwind(self.term, self._grid, self._sign, space)

    def refined(self, space: Space, fine: Space) -> StencilTerm:
        """Return the central term, which the finer library's `upwind=` turns upwind again."""
        return self.term


class _Upwind(Model):
    """x' = xᵖ (D₁x + g₁ + G₁u) + |xᵖ| (D₂x + g₂ + G₂u), where D₂ is the numerical diffusion.

    The ends' values give g and their inputs G. Those inputs come first, and any others don't act.
    """

    def __init__(self, term: StencilTerm, grid: Grid, sign: float, space: Space) -> None:
        orders, self._power = term.derivative[0], term.power
        half = sign * grid.axes[orders.index(1)].spacing / 2
        first, second = (derivative(grid, tuple(k * order for order in orders)) for k in (1, 2))
        self._central, self._diffusion = first.matrix, half * second.matrix
        sides = np.array([first.ends, half * second.ends])
        self._g, self._G = (sides @ part for part in grid.end_values())
        parts: dict[str, Any] = {"states": space, "name": repr(term.name)}
        if term.power:
            B = self._input_matrix if self._G.any() else None
            super().__init__(self._matrix, B, jacobian=self._slopes, **parts)
        else:  # the speed is constant, so plain arrays do
            G, g = (part.sum(axis=0) if part.any() else None for part in (self._G, self._g))
            super().__init__(self._central + self._diffusion, G, c=g, **parts)

    def _forcing(self, x: Array, u: Array) -> Array:
        return super()._forcing(x, u[..., : self._G.shape[-1]])

    def _transport(self, x: Array) -> Matrix:
        speed = x[:, None] ** self._power
        return self._central * speed + self._diffusion * np.abs(speed)

    def _matrix(self, x: Array) -> Matrix:
        if not self._g.any():
            return self._transport(x)
        g = self._g[0] + np.sign(x) ** self._power * self._g[1]
        return self._transport(x) + sparse.diags_array(x ** (self._power - 1) * g)

    def _input_matrix(self, x: Array) -> Array:
        speed = x[:, None] ** self._power
        return self._G[0] * speed + self._G[1] * np.abs(speed)

    def _slopes(self, x: Array) -> Matrix:
        power, g = self._power, self._g
        slope = self._central @ x + g[0] + np.sign(x) ** power * (self._diffusion @ x + g[1])
        return self._transport(x) + sparse.diags_array(power * x ** (power - 1) * slope)


def parse(text: str, dimension: int) -> StencilTerm:
    """Read a name such as `"y^2*y_x"`: a power of y times one derivative up to the fourth."""
    power = 0
    derivatives: list[tuple[Orders, ...]] = []
    spelling = re.sub(r"\s*(\^|\*\*)\s*", "^", text.translate(_SPELLINGS).lower())
    for factor in re.split(r"\s*\*\s*|\s+", spelling.strip()):
        if match := re.fullmatch(r"y(?:\^([1-9]\d?))?", factor):
            power += int(match[1] or 1)
        elif factor == "laplacian":
            derivatives.append(((2,),) if dimension == 1 else ((2, 0), (0, 2)))
        elif dimension == 1 and re.fullmatch(r"y_x{1,4}", factor):
            derivatives.append(((factor.count("x"),),))
        elif dimension == 2 and re.fullmatch(r"y_(x[12]){1,4}", factor):
            derivatives.append(((factor.count("1"), factor.count("2")),))
        else:
            break
    else:
        if len(derivatives) == 1 and power <= MAX_POWER:
            return StencilTerm(text.strip(), power, derivatives[0])
        if not derivatives and power <= MAX_POWER:
            return StencilTerm(text.strip(), power - 1, ((0,) * dimension,))
    examples = "'y*y_x' or 'y_xxxx'" if dimension == 1 else "'y*y_x1', 'y_x2x2' or 'laplacian'"
    raise InputError(
        f"The term {text!r} is unknown. Write a power of y (up to {MAX_POWER}) times at most one "
        f"derivative up to the fourth, such as 'y^3', {examples}, or pass a Term or a Source. "
        "A constant is Source('name', 1)."
    )

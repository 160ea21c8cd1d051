"""The terms of an equation: a user's own, fixed profiles, and those named by a string."""

import contextlib
import copy
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array
from ..errors import InputError
from .grammar import MAX_DERIVATIVE, MAX_POWER, Node, orders, parse
from .model import Model
from .space import Space
from .stencils import Orders


@dataclass(frozen=True)
class Parameter:
    """A parameter of typed equations or of a function. It declares what a `Term` does, of ∂f/∂θ.

    The user has said that it is there, so it is `required`.
    """

    name: str
    linear: bool
    carries_input: bool
    order: int = 0
    dissipation: int = 0
    central: bool = True
    degree: int | None = None
    required = True


@dataclass(frozen=True)
class StencilTerm:
    """The term y^`power` · D y, factorised as A(x) = diag(x^`power`) D.

    D is the sum of the derivatives in `derivative`, each given by its order along every axis.
    So `"y^3"` has power 2 and derivative ((0,),), and the 2-D Laplacian has ((2, 0), (0, 2)).
    `upwind` is the coefficient's sign if D is differenced upwind. It declares what a `Term` does.
    """

    name: str
    power: int
    derivative: tuple[Orders, ...]
    upwind: int = 0
    linear, required = True, False

    @property
    def central(self) -> bool:
        """Whether D is a central or a Fourier derivative."""
        return not self.upwind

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
        linear: Whether f is linear in its coefficient, together with the other linear ones.
        required: Whether it is surely in the equation. If not, it is a candidate.
    """

    order, dissipation, central, linear, required = 0, 0, False, True, False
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
        self._parts = {
            key: part if callable(part) else copy.deepcopy(part)
            for key, part in parts.items()
            if part is not None
        }

    def model(self, library: Any) -> Model:
        """Return the system that has only this term, with coefficient 1, on a library's states."""
        return Model(**self._parts, states=library.space, name=repr(self.name))

    def refined(self, space: Space, fine: Space) -> "Term":
        """Return this term in the finer space. Only profiles can move there, by interpolation."""
        if self._parts.keys() != {"B"} or callable(self._parts["B"]):
            raise InputError(
                f"The term {self.name!r} is tied to {space.size} states and can't move to a "
                "finer grid; pass refine=1, or a plant of your own."
            )
        B = space.input_matrix(self._parts["B"])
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
        profile = space.initial(self._parts["c"], self.name)
        return Source(self.name, space.interpolate(profile, fine, degree=1))


def name_list(what: str, names: Any) -> list[str]:
    """Return one name, or a list of different ones, as a list."""
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    named = all(isinstance(name, str) for name in listed)
    if not named or isinstance(names, set) or len(set(listed)) < len(listed):
        raise InputError(f"{what} is {names!r}; pass a list of different names.")
    return listed


@lru_cache(maxsize=256)
def string_term(text: str, dimension: int) -> StencilTerm:
    """Read a name such as `"y^2*y_x"`: a power of y times one derivative up to the fourth."""
    with contextlib.suppress(InputError):
        product = parse(re.sub(r"(?<=[\w}])\s+(?=\w)", "*", text.lower()), "sum")
        factors = _factors(product, dimension)
        y = ((0,) * dimension,)
        *powers, last = sorted(factors, key=lambda factor: factor != y)
        if last and set(powers) <= {y} and factors.count(y) <= MAX_POWER:
            return StencilTerm(text.strip(), len(powers), last)
    examples = "'y*y_x' or 'y_xxxx'" if dimension == 1 else "'y*y_x1', 'y_x2x2' or 'laplacian'"
    raise InputError(
        f"The term {text!r} is unknown. Write a power of y (up to {MAX_POWER}) times at most one "
        f"derivative up to the fourth, such as 'y^3', {examples}, or pass a Term or a Source. "
        "A constant is Source('name', 1). For any other term, use Library.from_equations."
    )


def _factors(node: Node, dimension: int) -> list[tuple[Orders, ...]]:
    """Return the derivative in each factor of a product, and () for a factor of another kind."""
    if node.kind == "product":
        return [factor for part in node.parts for factor in _factors(part, dimension)]
    if node.kind == "power":
        base, exponent = node.parts
        whole = base.kind == "name" and re.fullmatch(r"[1-9]\d?", exponent.word)
        return _factors(base, dimension) * int(exponent.word) if whole else [()]
    if node.kind == "name" and node.word == "laplacian":
        return [((2,),) if dimension == 1 else ((2, 0), (0, 2))]
    match = re.fullmatch(r"y(?:_(.+))?", node.word) if node.kind == "name" else None
    counts = match and orders(match[1] or "", dimension)
    return [(counts,) if counts and sum(counts) <= MAX_DERIVATIVE else ()]

"""The terms of an equation: a user's own, fixed profiles, and those named by a string."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array
from ..errors import InputError
from .model import Model
from .space import Space
from .stencils import Orders

MAX_POWER = 20
_SPELLINGS = str.maketrans({"²": "^2", "³": "^3", "⁴": "^4", "·": "*", "{": "", "}": ""})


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

"""The terms of an equation: a user's own, fixed profiles, and those named by a string."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ..checks import Array
from ..errors import InputError
from .model import Model
from .space import Space
from .stencils import Orders


class Term:
    """A term A(x) x + B(x) u, which enters the equation times its coefficient.

    Args:
        name: What the coefficient is called.
        A: An (n, n) array, dense or sparse, or a function of x that returns one.
        B: An (n, m) array or such a function, for an input whose gain is a coefficient.
        jacobian: A function of x that returns ∂(A(x) x)/∂x. It saves time on large systems.
    """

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
        """Return the system that has only this term, with coefficient 1."""
        return Model(**self.parts, states=space.states, grid=space.grid, name=f"{self.name!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Source(Term):
    """A fixed profile `values`, shape (n,) or on a grid one number, as a part of c."""

    def __init__(self, name: str, values: ArrayLike) -> None:
        if values is None or callable(values):
            raise InputError(f"values of {name!r} is {values!r}; pass one number for each state.")
        self._define(name, c=values)


@dataclass(frozen=True)
class StencilTerm:
    """The term y^`power` · D y, factorised as A(x) = diag(x^`power`) D.

    D is the sum of the derivatives in `derivative`, each given by its order along every axis.
    So `"y^3"` has power 2 and derivative ((0,),), and the 2-D Laplacian has ((2, 0), (0, 2)).
    """

    name: str
    power: int
    derivative: tuple[Orders, ...]


MAX_POWER = 20
_SPELLINGS = str.maketrans({"²": "^2", "³": "^3", "⁴": "^4", "·": "*", "{": "", "}": ""})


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

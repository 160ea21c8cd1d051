"""The condition at one end of an axis."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from .. import checks
from ..errors import InputError

KINDS = ("dirichlet", "neumann", "robin", "periodic")


@dataclass(frozen=True)
class Boundary:
    """The condition at one end, with v = `value` + u[`input`] and n pointing outwards.

    | `kind` | Condition |
    |---|---|
    | `"dirichlet"` | y = v |
    | `"neumann"` | ∂y/∂n = v |
    | `"robin"` | ∂y/∂n = −`transfer` · (y − v), such as heat lost to air at temperature v |
    | `"periodic"` | the end joins the other one |

    `value` and `transfer` are numbers. `input` is the index of the input that acts here, if any.
    """

    kind: str
    _: KW_ONLY
    value: float = 0.0
    transfer: float = 0.0
    input: int | None = None

    def __post_init__(self) -> None:
        vars(self).update(  # the class is frozen
            kind=checks.choice("boundary", self.kind, KINDS),
            value=checks.number("the boundary's value", self.value),
            transfer=checks.number("the boundary's transfer", self.transfer),
            input=None if self.input is None else checks.count("input", self.input, 0),
        )
        if (self.kind == "robin") != (self.transfer != 0):
            raise InputError(
                f"transfer is {self.transfer:g} at a {self.kind} end; only a Robin end has one, "
                "and it needs one: pass Boundary('robin', transfer=h)."
            )
        if self.kind == "periodic" and not self.homogeneous:
            raise InputError(f"{self} has a value or an input; leave both out at a periodic end.")

    @property
    def homogeneous(self) -> bool:
        """Whether v is always zero."""
        return self.value == 0 and self.input is None


def pair(name: str, value: Any) -> tuple[Any, Any]:
    """Return the two items of a list or tuple. Anything else serves for both."""
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise InputError(f"{name} is {value!r}; pass one value, or a pair.")
    return value[0], value[1]


def ends(boundary: Any) -> tuple[Boundary, Boundary]:
    """Return the conditions at both ends from a name, a `Boundary` or a pair of these."""
    low, high = (e if isinstance(e, Boundary) else Boundary(e) for e in pair("boundary", boundary))
    if (low.kind == "periodic") != (high.kind == "periodic"):
        raise InputError(f"boundary is {boundary!r}; make both ends periodic, or neither.")
    return low, high

"""Typed equations. Only `Library.from_equations` imports this package, since it loads SymPy."""

from collections.abc import Mapping
from typing import Any

from ..system import System
from .ordinary import Ordinary
from .partial import Partial
from .reading import Equations


def system(text: Any, order: int | str, known: Mapping[str, Any], **options: Any) -> System:
    """Return the system that the text states."""
    equations = Equations(text, known=known, **options)
    return Partial(equations, order) if equations.space.axes else Ordinary(equations)

"""One time step of x' = f(x, u) with the input held."""

from .accurate import accurate_step
from .implicit_euler import ImplicitStep, implicit_euler

__all__ = ["ImplicitStep", "accurate_step", "implicit_euler"]

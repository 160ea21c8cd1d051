"""The cost, input limits, steady states and optimal inputs."""

from .cost import Cost
from .limits import input_limits

__all__ = ["Cost", "input_limits"]

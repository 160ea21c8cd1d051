"""The cost, input limits, steady states and optimal inputs."""

from .adjoint import Shooting, Trajectory
from .cost import Cost
from .limits import Limits, input_limits, open_limits
from .predictive import Horizon, Plan
from .steady import SteadyState, error_matrix, steady_state

__all__ = [
    "Cost",
    "Horizon",
    "Limits",
    "Plan",
    "Shooting",
    "SteadyState",
    "Trajectory",
    "error_matrix",
    "input_limits",
    "open_limits",
    "steady_state",
]

"""The cost, input limits, steady states and optimal inputs."""

from .adjoint import Policy, Shooting, Trajectory
from .cost import Cost
from .limits import Limits, input_limits, open_limits
from .linearisation import error_matrix
from .predictive import Horizon, Plan
from .quadratic import FAILED_TRIAL
from .steady import SteadyState, steady_state

__all__ = [
    "FAILED_TRIAL",
    "Cost",
    "Horizon",
    "Limits",
    "Plan",
    "Policy",
    "Shooting",
    "SteadyState",
    "Trajectory",
    "error_matrix",
    "input_limits",
    "open_limits",
    "steady_state",
]

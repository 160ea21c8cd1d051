"""The cost, input limits, steady states and optimal inputs."""

from .adjoint import Policy, Shooting, Trajectory
from .condensed import condensed_gains
from .cost import Cost
from .limits import Limits, idle_input, input_limits, open_limits
from .linearisation import error_matrix, growth_rate
from .predictive import Horizon, Plan
from .quadratic import FAILED_TRIAL
from .rollout import Rollout
from .rosenbrock import Rosenbrock
from .steady import SteadyState, steady_state

__all__ = [
    "FAILED_TRIAL",
    "Cost",
    "Horizon",
    "Limits",
    "Plan",
    "Policy",
    "Rollout",
    "Rosenbrock",
    "Shooting",
    "SteadyState",
    "Trajectory",
    "condensed_gains",
    "error_matrix",
    "growth_rate",
    "idle_input",
    "input_limits",
    "open_limits",
    "steady_state",
]

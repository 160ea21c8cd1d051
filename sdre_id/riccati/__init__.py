"""The algebraic Riccati equation AᵀP + PA − PBR⁻¹BᵀP + Q = 0 and its gain K = R⁻¹BᵀP."""

from .care import CareSolution, solve_care
from .common import Gain
from .margin import stabilisability
from .solver import GainSolver, lqr_gain
from .weights import input_weight, state_weight

__all__ = [
    "CareSolution",
    "Gain",
    "GainSolver",
    "input_weight",
    "lqr_gain",
    "solve_care",
    "stabilisability",
    "state_weight",
]

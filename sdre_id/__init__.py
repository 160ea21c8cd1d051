"""Control a nonlinear system with SDRE feedback while learning its equation."""

from . import problems
from .controllers import LQRController, NoControl, OnlineRLController, SDREController
from .errors import SdreIdError, SimulationError
from .identification import BayesianRegression, Posterior, identify
from .integrators import implicit_euler
from .models import Boundary, Grid, Library, Model, Source, Term
from .plants import Sensor
from .problems import Problem
from .riccati import lqr_gain, solve_care
from .simulation import Result, simulate

__all__ = [
    "BayesianRegression",
    "Boundary",
    "Grid",
    "LQRController",
    "Library",
    "Model",
    "NoControl",
    "OnlineRLController",
    "Posterior",
    "Problem",
    "Result",
    "SDREController",
    "SdreIdError",
    "Sensor",
    "SimulationError",
    "Source",
    "Term",
    "identify",
    "implicit_euler",
    "lqr_gain",
    "problems",
    "simulate",
    "solve_care",
]

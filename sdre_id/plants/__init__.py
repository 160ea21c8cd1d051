"""What gets controlled. A plant is any function `plant(x, u)` that returns the next state."""

from .black_box import BlackBox
from .delayed import Delayed
from .navier_stokes import CavityPlant
from .sensor import Sensor
from .simulated import AccuratePlant, ImplicitEulerPlant, Plant
from .spectral import SpectralPlant

__all__ = [
    "AccuratePlant",
    "BlackBox",
    "CavityPlant",
    "Delayed",
    "ImplicitEulerPlant",
    "Plant",
    "Sensor",
    "SpectralPlant",
]

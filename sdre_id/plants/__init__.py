"""What gets controlled. A plant is any function `plant(x, u)` that returns the next state."""

from .black_box import BlackBox
from .sensor import Sensor
from .simulated import AccuratePlant, ImplicitEulerPlant, Plant

__all__ = ["AccuratePlant", "BlackBox", "ImplicitEulerPlant", "Plant", "Sensor"]

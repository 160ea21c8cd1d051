"""Feedback laws. A controller is any object with `step(x, t=None)` and `reset()`."""

from .baselines import LQRController, NoControl
from .online import OnlineRLController
from .sdre import SDREController

__all__ = ["LQRController", "NoControl", "OnlineRLController", "SDREController"]

"""Feedback laws. A controller is any object with `step(x, t=None)` and `reset()`."""

from .baselines import LQRController, NoControl
from .observer import SDREObserver
from .online import OnlineRLController
from .open_loop import OpenLoop, open_loop_optimum
from .output_feedback import OutputFeedback
from .sdre import SDREController

__all__ = [
    "LQRController",
    "NoControl",
    "OnlineRLController",
    "OpenLoop",
    "OutputFeedback",
    "SDREController",
    "SDREObserver",
    "open_loop_optimum",
]

"""Feedback laws. A controller is any object with `step(x, t=None)` and `reset()`."""

from .baselines import LQRController, NoControl
from .observer import SDREObserver
from .online import OnlineRLController
from .output_feedback import OutputFeedback
from .sdre import SDREController

__all__ = [
    "LQRController",
    "NoControl",
    "OnlineRLController",
    "OutputFeedback",
    "SDREController",
    "SDREObserver",
]

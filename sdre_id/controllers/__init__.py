"""Feedback laws. A controller is any object with `step(x)`; ours are parts in one `Feedback`."""

from .baselines import LQRController, NoControl
from .clock import Sample
from .estimators import Belief, Estimator
from .feedback import Feedback
from .observer import SDREObserver
from .online import OnlineRLController
from .open_loop import OpenLoop, open_loop_optimum
from .output_feedback import OutputFeedback
from .record import StepRecord
from .sdre import SDREController

__all__ = [
    "Belief",
    "Estimator",
    "Feedback",
    "LQRController",
    "NoControl",
    "OnlineRLController",
    "OpenLoop",
    "OutputFeedback",
    "SDREController",
    "SDREObserver",
    "Sample",
    "StepRecord",
    "open_loop_optimum",
]

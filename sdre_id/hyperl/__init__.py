"""HypeRL: TD3 whose networks are generated from the equation's parameters μ.

The method is that of Botteghi, Fresca, Guo and Manzoni, "HypeRL: Parameter-Informed Reinforcement
Learning for Parametric PDEs" (2025).
"""

from ..errors import MissingExtraError

try:
    import gymnasium  # noqa: F401
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise MissingExtraError(
        f"sdre_id.hyperl needs {error.name}. Install it with: pip install 'sdre_id[torch]'"
    ) from error

from .history import History, table
from .policy import Policy, pretrained
from .reports import report
from .settings import AGENTS, Settings
from .training import Run, evaluate, train

__all__ = [
    "AGENTS",
    "History",
    "Policy",
    "Run",
    "Settings",
    "evaluate",
    "pretrained",
    "report",
    "table",
    "train",
]

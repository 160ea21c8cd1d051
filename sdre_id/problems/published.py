"""What the three problems of Alla, Pacifico, Palladino and Pesare share."""

from ..checks import Array

SEVEN_TERMS = ("y_xx", "y_x", "y", "y^2", "y^3", "y*y_x", "y_xxx")
"""The slides' library."""


def indicator(nodes: Array, low: float, high: float) -> Array:
    """Return 1 at the nodes in [low, high], both ends included, and 0 elsewhere."""
    slack = 1e-9 * (high - low)  # for the rounding of a node that sits on an end
    return 1.0 * ((low - slack <= nodes) & (nodes <= high + slack))

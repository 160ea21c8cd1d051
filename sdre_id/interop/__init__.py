"""python-control, both ways. Importing this package loads `control`, and with it Matplotlib.

In: `plant` and `model`. Out: `system` and `response`.
"""

from .inward import SystemPlant, model, plant
from .outward import response, system

__all__ = ["SystemPlant", "model", "plant", "response", "system"]

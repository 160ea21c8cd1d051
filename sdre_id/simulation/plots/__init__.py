"""Pictures of results. Importing this package loads Matplotlib."""

from .animation import animate
from .overview import overview

__all__ = ["animate", "overview"]

"""What a system is: grids, stencils, terms, libraries and models."""

from .boundary import Boundary
from .grid import Grid
from .library import Library
from .library_model import LibraryModel
from .model import Model
from .terms import Source, StencilTerm, Term

__all__ = ["Boundary", "Grid", "Library", "LibraryModel", "Model", "Source", "StencilTerm", "Term"]

"""What a system is: grids, stencils, terms, libraries and models."""

from .boundary import Boundary
from .factorisation import FactorisedModel
from .grid import Grid
from .library import Library
from .library_model import LibraryModel
from .model import Model
from .points import point_sensors
from .terms import Source, StencilTerm, Term
from .verification import check_factorisation, check_jacobian

__all__ = [
    "Boundary",
    "FactorisedModel",
    "Grid",
    "Library",
    "LibraryModel",
    "Model",
    "Source",
    "StencilTerm",
    "Term",
    "check_factorisation",
    "check_jacobian",
    "point_sensors",
]

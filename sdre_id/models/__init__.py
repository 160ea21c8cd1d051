"""What a system is: grids, stencils, terms, libraries and models."""

from .boundary import Boundary
from .factorisation import FactorisedModel, check_factorisation, check_jacobian
from .grid import Grid
from .jacobians import differences, zeros
from .library import Library
from .library_model import LibraryModel
from .model import Model
from .profiles import Profile
from .space import Field, Space, point_sensors
from .terms import Source, StencilTerm, Term

__all__ = [
    "Boundary",
    "FactorisedModel",
    "Field",
    "Grid",
    "Library",
    "LibraryModel",
    "Model",
    "Profile",
    "Source",
    "Space",
    "StencilTerm",
    "Term",
    "check_factorisation",
    "check_jacobian",
    "differences",
    "point_sensors",
    "zeros",
]

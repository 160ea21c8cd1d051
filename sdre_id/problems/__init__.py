"""`Problem`, and the built-in benchmarks."""

from .allen_cahn import allen_cahn
from .allen_cahn_2d import allen_cahn_2d
from .arctan_spring import arctan_spring
from .burgers import burgers
from .cart_pole import cart_pole
from .cubic import cubic
from .f8 import f8
from .fitzhugh_nagumo import fitzhugh_nagumo
from .heated_rod import heated_rod
from .kdv import kdv
from .kuramoto_sivashinsky import kuramoto_sivashinsky
from .lorenz import lorenz
from .nevistic_primbs import nevistic_primbs
from .pendulum import pendulum
from .problem import Problem, implicit_euler_plant
from .published import SEVEN_TERMS
from .tubular_reactor import tubular_reactor
from .uneven_rod import uneven_rod
from .van_der_pol import van_der_pol
from .vanishing_input import vanishing_input
from .vibrating_string import vibrating_string

__all__ = [
    "SEVEN_TERMS",
    "Problem",
    "allen_cahn",
    "allen_cahn_2d",
    "arctan_spring",
    "burgers",
    "cart_pole",
    "cubic",
    "f8",
    "fitzhugh_nagumo",
    "heated_rod",
    "implicit_euler_plant",
    "kdv",
    "kuramoto_sivashinsky",
    "lorenz",
    "nevistic_primbs",
    "pendulum",
    "tubular_reactor",
    "uneven_rod",
    "van_der_pol",
    "vanishing_input",
    "vibrating_string",
]

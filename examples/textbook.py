"""LQR and SDRE on a course's systems. `python textbook.py lorenz f8` picks some of them."""

import sys

from sdre_id import LQRController, SDREController, problems, simulate

for name in sys.argv[1:] or ["van_der_pol", "cart_pole", "lorenz", "f8"]:
    problem = getattr(problems, name)()
    lqr = simulate(problem, LQRController.from_problem(problem))
    sdre = simulate(problem, SDREController.from_problem(problem))
    print(lqr, sdre, sep="\n")
    lqr.plot(sdre, path=f"{name}.png")
    print(f"The figure is in {name}.png")

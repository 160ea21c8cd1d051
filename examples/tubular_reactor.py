"""Type a reactor's equations, and learn its kinetics while holding it at an unstable state."""

from sdre_id import Boundary, Grid, Library, OnlineRLController, Sensor, problems, simulate

equations = """
    r = Da*c*exp(g*(1 - 400/T))
    c_t = c_xx/5 - c_x - r
    T_t = T_xx/5 - T_x + 200*r - 2.5*(T - 400 - u)
"""
feed = {"c": 1, "T": 400}
ends = {name: (Boundary("robin", transfer=5, value=feed[name]), "neumann") for name in feed}
library = Library.from_equations(equations, grid=Grid((0, 1), points=31), boundary=ends)
sensor = Sensor(noise=31 * [0.005] + 31 * [0.5])
problem = problems.tubular_reactor().replace(library=library, sensor=sensor).black_box()
controller = OnlineRLController.from_problem(problem, prior={"Da": (0.2, 0.05), "g": (23, 3)})
free, learnt = simulate(problem), simulate(problem, controller)

print(free, learnt, controller.posterior, sep="\n")
free.plot(learnt, path="tubular_reactor.png")
print("The figure is in tubular_reactor.png")

"""Learn y_t = 0.2 Δy + y_x1 + 8 (y − y³) + B u on a square, with two patches as actuators."""

from sdre_id import OnlineRLController, problems, simulate

problem = problems.allen_cahn_2d(points=41)  # 39² = 1521 states
controller = OnlineRLController.from_problem(problem)
free, learnt = simulate(problem), simulate(problem, controller)

print(free, learnt, controller.posterior, sep="\n")
free.plot(learnt, terms=controller.posterior.active, path="allen_cahn_2d.png")
print("The figure is in allen_cahn_2d.png")

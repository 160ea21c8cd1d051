"""Learn y_t = 0.2 Δy + y_x1 + 8 (y − y³) + B u on a square, with two patches as actuators."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.allen_cahn_2d()

free = simulate(problem)
known = simulate(problem, SDREController.from_problem(problem))  # is told the coefficients
learnt = simulate(problem, OnlineRLController.from_problem(problem))  # has to find them

print(free, known, learnt, sep="\n")
free.plot(known, learnt, path="allen_cahn_2d.png")
print("The figure is in allen_cahn_2d.png")

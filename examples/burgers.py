"""Learn y_t = 0.01 y_xx + y y_x + B u while two actuators flatten a steepening wave."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.burgers()

free = simulate(problem)
known = simulate(problem, SDREController.from_problem(problem))  # is told the coefficients
learnt = simulate(problem, OnlineRLController.from_problem(problem))  # has to find them

print(free, known, learnt, sep="\n")
free.plot(known, learnt, path="burgers.png")
print("The figure is in burgers.png")

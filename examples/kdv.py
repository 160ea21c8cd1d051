"""Learn y_t = ½ y_xx + 6 y y_x − y_xxx + B u while one actuator absorbs a travelling wave."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.kdv()

free = simulate(problem)
known = simulate(problem, SDREController.from_problem(problem))  # is told the coefficients
learnt = simulate(problem, OnlineRLController.from_problem(problem))  # has to find them

print(free, known, learnt, sep="\n")
free.plot(known, learnt, path="kdv.png")
print("The figure is in kdv.png")

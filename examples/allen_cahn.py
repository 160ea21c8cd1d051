"""Learn y_t = y_xx + 11 (y − y³) + u from seven candidate terms, while steering y to zero."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.allen_cahn()

free = simulate(problem)
known = simulate(problem, SDREController.from_problem(problem))  # is told the coefficients
learnt = simulate(problem, OnlineRLController.from_problem(problem))  # has to find them

print(free, known, learnt, sep="\n")
free.plot(known, learnt, path="allen_cahn.png")
print("The figure is in allen_cahn.png")

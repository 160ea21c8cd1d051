"""Learn two coupled fields while bringing them to rest, on a finer grid than the model's."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.fitzhugh_nagumo().black_box()
free = simulate(problem)
known = simulate(problem, SDREController.from_problem(problem))
learnt = simulate(problem, OnlineRLController.from_problem(problem))

print(problem.library, free, known, learnt, sep="\n")
free.plot(known, learnt, path="fitzhugh_nagumo.png")
print("The figure is in fitzhugh_nagumo.png")

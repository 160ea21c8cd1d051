"""Learn a string's wave speed and damping while stopping it, on a finer grid than the model's."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.vibrating_string().black_box()
free = simulate(problem)
known = simulate(problem, SDREController.from_problem(problem))
learnt = simulate(problem, OnlineRLController.from_problem(problem))

print(problem.library, free, known, learnt, sep="\n")
free.plot(known, learnt, path="vibrating_string.png")
print("The figure is in vibrating_string.png")

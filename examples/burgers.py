"""Learn y_t = 0.01 y_xx + y y_x + B u while two actuators flatten a steepening wave."""

from sdre_id import OnlineRLController, SDREController, compare, problems

problem = problems.burgers()
comparison = compare(problem, [None, SDREController, OnlineRLController])
print(comparison, end="\n\n")  # the costs, and how far each is from the best possible

free, known, learnt = (trial.result for trial in comparison.trials)
print(learnt)
free.plot(known, learnt, path="burgers.png")
print("The figure is in burgers.png")

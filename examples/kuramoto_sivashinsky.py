"""Tame Kuramoto-Sivashinsky chaos in the first episode, with eight inputs in [−1, 1].

The controller is given nine candidate terms and none of their coefficients. The forcing μ = 0.25
is the strongest in the HypeRL benchmark, and there a clipped input gets stuck far from zero.
"""

from sdre_id import OnlineRLController, problems, simulate

problem = problems.kuramoto_sivashinsky(mu=0.25)
planning = OnlineRLController.from_problem(problem)
clipping = OnlineRLController.from_problem(problem, saturation="clip")
planning.name, clipping.name = "predictive", "clip"
planned, clipped = simulate(problem, planning), simulate(problem, clipping)

print(planned, clipped, sep="\n")
for run in planned, clipped:
    score = -(run.states[:-1] ** 2).mean(axis=1).sum() - 0.1 * (run.inputs**2).mean(axis=1).sum()
    print(f"The benchmark's return with saturation={run.controller!r} is {score:.1f}.")
panels = ["states", "inputs", "cost", "error"]
planned.plot(clipped, panels=panels, path="kuramoto_sivashinsky.png")
print("The figure is in kuramoto_sivashinsky.png")

"""Heat a rod from one end to a set point, and then to half of it, while learning its equation."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.heated_rod().replace(t_end=4).black_box()  # the plant is on a finer grid


def target(t):
    return problem.target if t < 2 else problem.target / 2


known = simulate(problem, SDREController.from_problem(problem, target=target))
controller = OnlineRLController.from_problem(problem, target=target)
learnt = simulate(problem, controller)

print(known, learnt, sep="\n")
print(f"The rod ends within {abs(learnt.states[-1] - controller.target).max():.1e} of its target,")
print(f"and the model says that a heat input of {controller.steady_state.u[0]:.4f} holds it there.")
known.plot(learnt, path="heated_rod.png")
print("The figure is in heated_rod.png")

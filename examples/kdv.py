"""Learn y_t = ½ y_xx + 6 y y_x − y_xxx + B u while one actuator absorbs a travelling wave."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.kdv()
controllers = [
    SDREController.from_problem(problem),
    OnlineRLController.as_published(problem),  # Algorithm 2 with the parts of the slides
    OnlineRLController.from_problem(problem),
]
runs = [simulate(problem, controller) for controller in [None, *controllers]]

print(*runs, sep="\n")
runs[0].plot(*runs[1:], path="kdv.png")
print("The figure is in kdv.png")

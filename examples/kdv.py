"""Learn y_t = ½ y_xx + 6 y y_x − y_xxx + B u while one actuator absorbs a travelling wave."""

from sdre_id import OnlineRLController, SDREController, problems, simulate

problem = problems.kdv()
controllers = [
    SDREController.from_problem(problem),
    OnlineRLController.as_published(problem),  # Algorithm 2 with the parts of the slides
    OnlineRLController.from_problem(problem),
]
free, known, published, learnt = (simulate(problem, c) for c in [None, *controllers])

print(free, known, published, learnt, sep="\n")
free.plot(known, published, learnt, path="kdv.png")
print("The figure is in kdv.png")

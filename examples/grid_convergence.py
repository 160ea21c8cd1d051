"""The slides' convergence study: the cost settles as the grid is refined, learnt model or known."""

import matplotlib.pyplot as plt

from sdre_id import OnlineRLController, SDREController, problems, simulate

studies = {
    problems.allen_cahn: (26, 51, 101, 201),
    problems.burgers: (61, 121, 241, 481),
    problems.kdv: (86, 171, 341),
}
figure, panels = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
print(f"{'':12}{'points':>8}{'known model':>14}{'learning':>14}")
for panel, (make, sizes) in zip(panels, studies.items(), strict=True):
    for colour, points in enumerate(sizes):
        problem = make(points)
        known = simulate(problem, SDREController.from_problem(problem))
        learnt = simulate(problem, OnlineRLController.from_problem(problem))
        print(f"{problem.name:12}{points:8}{known.cost:14.6g}{learnt.cost:14.6g}")
        panel.plot(learnt.times, learnt.cumulative_cost, f"C{colour}", label=f"{points} points")
        panel.plot(known.times, known.cumulative_cost, f"C{colour}:")
    panel.set(title=problem.name, xlabel="t", ylabel="cost up to t")
    panel.legend(title="learning; dotted: known")

figure.savefig("grid_convergence.png")
print("The figure is in grid_convergence.png")

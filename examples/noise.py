"""What sensor noise does to the slides' regression, and to the default weak form.

The plant is Allen-Cahn, y_t = y_xx + 11 y − 11 y³ + u, on a finer grid. Noise in y_xx pulls the
pointwise regression's diffusion to zero, while its error bars stay narrow.
"""

import matplotlib.pyplot as plt
import numpy as np

from sdre_id import OnlineRLController, problems, simulate
from sdre_id.identification import PublishedIdentifier

levels = [1e-5, 1e-4, 1e-3, 1e-2]  # of the first state's root mean square
posteriors = {"as published": [], "default": []}
for level in levels:
    problem = problems.allen_cahn().black_box(sensor_noise=level)
    controller = OnlineRLController.from_problem(problem)
    run = simulate(problem, controller)
    # The slides' regression sees the same measurements, so that only the method differs.
    published = PublishedIdentifier(problem.library, problem.B, sigma=None, tol_mu=0)
    for x, u, x_next in zip(run.measurements, run.inputs, run.measurements[1:], strict=False):
        published.update(x, u, x_next, problem.dt)
    posteriors["as published"].append(published.posterior)
    posteriors["default"].append(controller.posterior)

for method, found in posteriors.items():
    print(f"{method}, at {levels[-1]:.0%} noise:\n{found[-1]}\n")

figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for panel, name in zip(panels, ["y_xx", "y"], strict=True):
    j = problem.library.index(name)
    panel.axhline(problem.coefficients[name], color="grey", label="true")
    for method, found in posteriors.items():
        mean, std = np.array([(p.mean[j], p.std[j]) for p in found]).T
        panel.errorbar(levels, mean, 1.96 * std, fmt="o-", capsize=4, label=method)
    panel.set(xscale="log", xlabel="sensor noise", title=f"{name}, with 95% intervals")
panels[0].legend()
figure.savefig("noise.png")
print("The figure is in noise.png")

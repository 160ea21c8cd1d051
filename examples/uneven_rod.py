"""Find how a rod's conductivity varies along it, from a recording of its temperatures."""

import numpy as np

from sdre_id import identify, problems, simulate
from sdre_id.simulation import plots


class RandomHeating:
    """Switches each heater on or off at random, once a minute."""

    def step(self, x, t):
        return 15 * np.random.default_rng(int(t // 60)).integers(2, size=3)


problem = problems.uneven_rod().replace(t_end=1800).black_box(sensor_noise=0.1 / 293)  # 0.1 K
run = simulate(problem, RandomHeating())
posterior = identify(
    problem.library, run.measurements, dt=problem.dt, inputs=run.inputs[:-1], B=problem.B
)

k = problem.library.varying["k"]
true, (found, std) = k.basis @ problem.model.coefficients[k.positions], posterior.profile("k")
print(posterior)
plots.profile(posterior, "k", truth=true, path="uneven_rod.png")
print("The figure is in uneven_rod.png")

"""Stabilise Allen-Cahn's 99 states from three noisy point sensors."""

from sdre_id import SDREController, Sensor, problems, simulate
from sdre_id.controllers import OutputFeedback
from sdre_id.models import point_sensors

problem = problems.allen_cahn().replace(t_end=1)
C = point_sensors(problem.grid, [0.25, 0.5, 0.75])
measured = problem.replace(sensor=Sensor(C, noise=0.01))  # 5% of the first peak

free = simulate(problem)
full = simulate(problem, SDREController.from_problem(problem))  # sees every state, exactly
few = simulate(measured, OutputFeedback.from_problem(measured))

print(free, full, few, sep="\n")
print(f"Three sensors cost {few.cost / full.cost - 1:.1%} more than the full state.")
full.plot(few, path="few_sensors.png")
print("The figure is in few_sensors.png")

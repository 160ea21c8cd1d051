"""Close the same loop twice round a python-control system: in `simulate`, and in python-control."""

import control
import numpy as np

from sdre_id import Problem, SDREController, interop, simulate


def swing(t, x, u, params):
    return [x[1], 9.81 * np.sin(x[0]) - 0.5 * x[1] + 2 * u[0]]


pendulum = control.nlsys(swing, states=2, inputs=1, outputs=["x[0]", "x[1]"])
model, plant = interop.model(pendulum), interop.plant(pendulum)  # A(x) and B(x) come from swing
problem = Problem(model, plant=plant, x0=[2, 0], R=0.1, dt=0.02, t_end=5, name="pendulum")
controller = SDREController.from_problem(problem)
result = simulate(problem, controller)

blocks = [interop.system(pendulum, dt=0.02), interop.system(controller)]
loop = control.interconnect(blocks, inputs=[], outputs=["x[0]", "x[1]", "u[0]"])
response = control.input_output_response(loop, result.times, 0, problem.x0)

print(result)
print(f"The two loops differ by {np.abs(response.states.T - result.states).max():.1e}.")
interop.response(result).plot().figure.savefig("python_control.png")
print("The figure is in python_control.png")

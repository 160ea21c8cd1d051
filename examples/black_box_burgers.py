"""The slides' black-box study: Burgers on a plant that is not the model's own Euler step.

The plant runs on a grid four times finer, with an accurate integrator. Three libraries are tried,
each with the slides' regression and with the default weak form.
"""

import numpy as np

from sdre_id import Library, OnlineRLController, SDREController, problems, simulate

own_step = problems.burgers()
black_box = own_step.black_box(B=problems.burgers(481).B)
names = own_step.library.names
libraries = {
    "full": names,
    "without y^3": [name for name in names if name != "y^3"],
    "right terms": ["y_xx", "y*y_x"],
}
methods = {"as published": OnlineRLController.as_published, "default": OnlineRLController}


def show(label, coefficients):
    cells = (f"{coefficients[name]:9.4f}" if name in coefficients else f"{'':9}" for name in names)
    print(f"{label:26}", *cells)


def distance(a, b):
    return np.linalg.norm(a.states - b.states) / np.linalg.norm(a.states)


print(f"{'Coefficients':26}", *(f"{name:>9}" for name in names))
show("true", dict(zip(names, own_step.model.coefficients, strict=True)))
runs = {}
for method, make in methods.items():
    for label, terms in libraries.items():
        library = Library(terms, grid=own_step.grid)
        controller = make(library, own_step.B, R=own_step.R, dt=own_step.dt)
        runs[method, label] = simulate(own_step, controller), simulate(black_box, controller)
        show(f"{method}, {label}", {name: controller.posterior[name] for name in terms})

known, known_box = (simulate(p, SDREController.from_problem(p)) for p in (own_step, black_box))
print("\nRelative distances between trajectories (RL: learning; c: known model; bb: black box)")
print(f"{'':26}", *(f"{pair:>11}" for pair in ("RL, RL bb", "c, RL bb", "c, RL", "c, c bb")))
for (method, label), (learnt, learnt_box) in runs.items():
    pairs = (learnt, learnt_box), (known, learnt_box), (known, learnt), (known, known_box)
    print(f"{method + ', ' + label:26}", *(f"{distance(*pair):11.3f}" for pair in pairs))

"""From which starts do LQR and SDRE recover? `python recovery_regions.py 3` gives finer edges."""

import sys

from sdre_id import LQRController, SDREController, problems
from sdre_id.simulation import recovery_region

refine = int(sys.argv[1]) if sys.argv[1:] else 1
planes = {
    problems.f8().replace(dt=0.05): {0: (-1, 1), 2: (-3, 3)},
    problems.cart_pole().replace(dt=0.05, t_end=15): {2: (-1.5, 1.5), 3: (-8, 8)},
}
regions = [  # a run has failed once a state passes 40, such as the cart's position in metres
    recovery_region(problem, controller, spans, points=7, refine=refine, escape=40)
    for problem, spans in planes.items()
    for controller in (
        LQRController.from_problem(problem),
        SDREController.from_problem(problem, law="predicted"),  # the textbook law, unchecked
    )
]
print(*regions, sep="\n")
labels = {
    "F-8": ["angle of attack (rad)", "pitch rate (rad/s)"],
    "cart-pole": ["angle (rad)", "angular velocity (rad/s)"],
}
regions[0].plot(*regions[1:], labels=labels, path="recovery_regions.png")
print("The figure is in recovery_regions.png")

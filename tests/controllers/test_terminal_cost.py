"""A plan's terminal cost belongs to its goal."""

import numpy as np
import pytest

from sdre_id import Library, SDREController, Term


def test_state_dependent_weights_leave_no_trace_of_the_first_state():
    model = Library([Term("drift", A=[[0, 1], [0, 0]])], states=2).model([1], [[0], [1]])

    def input_after(first):
        controller = SDREController(
            model, Q=lambda x: (1 + 10 * x[0] ** 2) * np.eye(2), R=1, dt=0.1, horizon=5
        )
        controller.step([first, 0])
        return controller.step([0.1, 0])

    assert input_after(3) == pytest.approx(input_after(0.01), rel=0.02)

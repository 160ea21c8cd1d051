"""Physical units change nothing: a steel rod and a tank, in kelvin."""

import numpy as np
import pytest

from sdre_id import (
    Boundary,
    Grid,
    Library,
    Model,
    OnlineRLController,
    Problem,
    SDREController,
    SDREObserver,
    Source,
    simulate,
)
from sdre_id.models import point_sensors

AIR = 293.15


def steel_rod(heater="neumann", metre=1.0, second=1.0):
    """A rod of 0.2 m at rest in the air, whose heated end is to become 50 K warmer."""
    length, diffusivity, loss = 0.2 * metre, 1.2e-5 * metre**2 / second, 2e-4 / second
    ends = Boundary(heater, input=0), Boundary("dirichlet", value=AIR)
    grid, k = Grid((0, length), points=21, boundary=ends), np.sqrt(loss / diffusivity)
    held = 50 * k / np.tanh(k * length) if heater == "neumann" else AIR + 50
    return Problem(
        Library(["y_xx", "y_x", "y", "y*y_x", Source("air", 1)], grid=grid),
        {"y_xx": diffusivity, "y": -loss, "air": loss * AIR},
        x0=AIR,
        R=25 * length / held**2,
        dt=20 * second,
        t_end=800 * second,
        target=AIR + 50 * np.sinh(k * (length - grid.nodes)) / np.sinh(k * length),
        limits=(0, 3 * held) if heater == "neumann" else (AIR, AIR + 100),
    )


@pytest.mark.parametrize("heater", ["neumann", "dirichlet"])
def test_a_heater_that_cannot_cool_starts_alike_in_any_units(heater):
    first_inputs = []
    for metre, second in (1, 1), (1000, 1 / 3600):
        rod = steel_rod(heater, metre, second)
        known = simulate(rod, SDREController.from_problem(rod))
        learnt = simulate(rod, OnlineRLController.from_problem(rod))
        assert learnt.cost < 1.4 * known.cost
        assert learnt.means[-1, 0] == pytest.approx(rod.coefficients["y_xx"], rel=0.04)
        first_inputs.append(learnt.inputs[0, 0] / rod.limits[1][0])
    assert first_inputs[0] == pytest.approx(first_inputs[1], rel=1e-9)


def test_the_first_estimate_of_a_rod_at_rest_is_the_airs_temperature():
    rod = steel_rod()
    observer = SDREObserver(rod.model, point_sensors(rod.grid, [0.05, 0.1]), dt=rod.dt)
    np.testing.assert_allclose(observer.update([AIR, AIR]), AIR, atol=0.01)


def test_the_first_estimate_of_an_unmeasured_temperature_is_not_absolute_zero():
    tank = Model([[-5e-3, 4e-3], [0.02, -0.02]], [0, 1], c=[1e-3 * AIR, 0])
    np.testing.assert_allclose(SDREObserver(tank, [1, 0], dt=10).update(AIR), AIR, atol=0.01)


def test_the_first_estimate_lets_the_input_carry_a_load():
    drone = Model([[0, 1], [0, 0]], [0, 1], c=[0, -9.81])
    assert SDREObserver(drone, [1, 0], dt=0.01).update(2.0) == pytest.approx([2, 0])

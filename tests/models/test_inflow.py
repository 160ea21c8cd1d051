"""Upwinding beside an end that has a value and an input."""

import numpy as np
import pytest

from sdre_id import Boundary, Grid, Library, OnlineRLController, Problem, SDREController, simulate
from sdre_id.models import check_jacobian


@pytest.mark.parametrize("power", [0, 1, 2])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_difference_reaches_the_end_that_the_flow_comes_from(power, sign):
    ends = Boundary("dirichlet", value=2, input=0), Boundary("dirichlet", value=-3)
    grid, name = Grid((0, 1), points=11, boundary=ends), "y*" * power + "y_x"
    model = Library([name], grid=grid, upwind={name: sign}).model([sign])
    for y in np.random.default_rng(0).normal(size=(8, 9)):
        slopes, speed = 10 * np.diff([2 + 0.5, *y, -3]), sign * y**power
        expected = speed * np.where(speed > 0, slopes[1:], slopes[:-1])
        np.testing.assert_allclose(model.f(y, [0.5]), expected, atol=1e-11)
    check_jacobian(model)


@pytest.mark.parametrize("downstream", [1, -1])
def test_a_pipe_is_heated_through_its_inflow(downstream):
    ends = Boundary("dirichlet", value=280, input=0), "neumann"
    grid = Grid((0, 2000), points=41, boundary=ends[::downstream])
    library = Library(["y_x", "y"], grid=grid, upwind={"y_x": -downstream})
    options = {"x0": 280, "target": 320, "limits": (0, 60), "R": 200, "dt": 5, "t_end": 300}
    pipe = Problem(library, {"y_x": -20 * downstream}, **options).black_box(refine=1)
    known = simulate(pipe, SDREController.from_problem(pipe))
    learnt = simulate(pipe, OnlineRLController.from_problem(pipe))
    np.testing.assert_allclose(learnt.states[-1], 320, atol=0.1)
    assert learnt.means[-1, 0] == pytest.approx(-20 * downstream, rel=0.02)
    assert learnt.cost < 1.3 * known.cost


def test_other_inputs_may_act_beside_an_inflow():
    grid = Grid((0, 1), points=5, boundary=(Boundary("dirichlet", input=0), "neumann"))
    model = Library(["y_x"], grid=grid, upwind={"y_x": -1}).model([-1], B=[[0, 1]] * 4)
    assert model.f(np.zeros(4), [1, 10]).tolist() == [14, 10, 10, 10]


@pytest.mark.parametrize("points", [16, 200])
def test_upwinding_is_the_same_beside_fourier_derivatives(points):
    grid = Grid((0, 1), points=points, boundary="periodic")
    y = np.random.default_rng(0).normal(size=points)
    model = Library(["y*y_x", "y_xx"], grid=grid, order="spectral", upwind={"y*y_x": -1}).model(
        [-1, 0]
    )
    expected = -y * points * np.where(y > 0, y - np.roll(y, 1), np.roll(y, -1) - y)
    np.testing.assert_allclose([model.f(y), model.A(y) @ y], [expected] * 2, atol=1e-9)

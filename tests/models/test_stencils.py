import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve

from sdre_id import Boundary, Grid, Library
from sdre_id.models import stencils


def fitted_order(error, sizes):
    return -np.polyfit(np.log(sizes), np.log([error(size) for size in sizes]), 1)[0]


@given(st.integers(1, 4), st.integers(2, 6), st.integers(0, 2**32))
def test_weights_differentiate_polynomials_exactly(order, reach, seed):
    p = np.polynomial.Polynomial(np.random.default_rng(seed).normal(size=2 * reach + 1))
    nodes = range(-reach, reach + 1)
    values = p(np.array(nodes))
    result = stencils.weights(nodes, order) @ values
    assert result == pytest.approx(p.deriv(order)(0), abs=1e-13 * np.abs(values).max())


@pytest.mark.parametrize("accuracy", [2, 4, 6, 8])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_periodic_stencils_have_their_order(order, accuracy):
    def error(points):
        grid = Grid((0, 2 * np.pi), points=points, boundary="periodic")
        library = Library(["y_" + "x" * order], grid=grid, order=accuracy)
        exact = np.sin(grid.nodes + order * np.pi / 2)
        return np.abs(library.columns(np.sin(grid.nodes))[0] - exact).max()

    assert fitted_order(error, [24, 32, 48]) == pytest.approx(accuracy, abs=0.15)


@pytest.mark.parametrize("points", [31, 32, 135])
def test_spectral_derivatives_are_exact(points):
    grid = Grid((1, 4), points=points, boundary="periodic")
    library = Library(["y_x", "y_xx", "y_xxx", "y_xxxx"], grid=grid, order="spectral")
    k = 2 * np.pi * 5 / 3
    exact = [k**d * np.sin(k * grid.nodes + d * np.pi / 2) for d in (1, 2, 3, 4)]
    np.testing.assert_allclose(library.columns(np.sin(k * grid.nodes)), exact, atol=1e-5)


E = np.e  # y = eˣ on (0, 1) meets each of these conditions
LEFT = [
    Boundary("dirichlet", value=1),
    Boundary("neumann", value=-1),
    Boundary("robin", transfer=2, value=0.5),
]
RIGHT = [
    Boundary("dirichlet", value=E),
    Boundary("neumann", value=E),
    Boundary("robin", transfer=0.5, value=3 * E),
]


@pytest.mark.parametrize("accuracy", [2, 4, 6])
@pytest.mark.parametrize("left", LEFT)
@pytest.mark.parametrize("right", RIGHT)
def test_boundary_value_problems_converge_at_the_stencils_order(left, right, accuracy):
    def error(cells):
        grid = Grid((0, 1), points=cells + 1, boundary=(left, right))
        library = Library(["y_xx", "y_x", "y"], grid=grid, order=accuracy)
        model = library.model({"y_xx": 1, "y_x": 2, "y": -3})
        y = spsolve(model.A(grid.nodes).tocsc(), -model.c)
        return np.abs(y - np.exp(grid.nodes)).max()

    assert fitted_order(error, [16, 24, 32]) > accuracy - 0.5


def test_the_third_derivative_has_zeros_outside_the_domain():
    grid = Grid((0, 7), points=8)
    A = Library(["y_xxx"], grid=grid).model([1]).A(np.zeros(6)).toarray()
    diagonals = zip([-2, -1, 1, 2], [-0.5, 1, -1, 0.5], strict=True)
    np.testing.assert_allclose(A, sum(w * np.eye(6, k=k) for k, w in diagonals), atol=1e-15)


def test_derivatives_in_two_dimensions_converge():
    def error(cells):
        shape = (cells + 1, 2 * cells + 1)
        grid = Grid((0, 1), (0, 2), points=shape, boundary=("dirichlet", "neumann"))
        a, b = np.pi * grid.nodes.T
        y = np.sin(a) * np.cos(b)
        library = Library(["laplacian", "y*y_x1", "y_x2x2", "y_x1x2"], grid=grid)
        exact = [
            -2 * np.pi**2 * y,
            np.pi * y * np.cos(a) * np.cos(b),
            -(np.pi**2) * y,
            -(np.pi**2) * np.cos(a) * np.sin(b),
        ]
        return np.abs(library.columns(y) - exact).max()

    assert fitted_order(error, [16, 32, 64]) == pytest.approx(2, abs=0.05)


def test_spectral_derivatives_in_two_dimensions():
    grid = Grid((0, 1), (0, 2), points=(8, 12), boundary="periodic")
    phase = 2 * np.pi * grid.nodes @ [1, 1.5]
    model = Library(["laplacian", "y_x2"], grid=grid, order="spectral").model([1, 2])
    exact = -13 * np.pi**2 * np.sin(phase) + 6 * np.pi * np.cos(phase)
    np.testing.assert_allclose(model.A(phase) @ np.sin(phase), exact, atol=1e-10)


def test_an_input_on_one_side_of_a_rectangle_holds_a_linear_profile():
    heated = Boundary("dirichlet", input=0)
    grid = Grid((0, 1), (0, 2), points=(7, 9), boundary=("neumann", ("dirichlet", heated)))
    model = Library(["laplacian"], grid=grid).model([0.3])
    x = np.zeros(grid.size)
    steady = spsolve(model.A(x).tocsc(), -model.B(x) @ [4.0])
    np.testing.assert_allclose(steady, 2 * grid.nodes[:, 1])


@pytest.mark.parametrize("sign", [1, -1])
def test_upwinding_takes_the_side_that_the_flow_comes_from(sign):
    grid = Grid((0, 1), points=20, boundary="periodic")
    y = np.sin(2 * np.pi * grid.nodes + 0.1)
    forward, backward = 20 * (np.roll(y, -1) - y), 20 * (y - np.roll(y, 1))
    model = Library(["y*y_x"], grid=grid, upwind={"y*y_x": sign}).model([sign])
    expected = sign * y * np.where(sign * y > 0, forward, backward)
    np.testing.assert_allclose(model.f(y), expected, atol=1e-12)

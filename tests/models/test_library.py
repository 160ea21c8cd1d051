import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdre_id import Boundary, Grid, Library, Model, SdreIdError, Source, Term
from sdre_id.checks import dense
from sdre_id.problems import SEVEN_TERMS

HEATED = (Boundary("dirichlet", value=1, input=1), Boundary("robin", transfer=2, value=0.5))
GRID = Grid((0, 1), points=11)
SETTINGS = [
    {"grid": Grid((0, 9), points=12)},
    {"grid": Grid((0, 9), points=12, boundary="neumann"), "order": 4},
    {"grid": Grid((0, 9), points=12, boundary=HEATED), "order": 6},
    {"grid": Grid((0, 9), points=4, boundary="periodic")},
    {"grid": Grid((0, 9), points=12, boundary="periodic"), "order": "spectral"},
    {"grid": Grid((0, 9), points=40), "upwind": {"y*y_x": -1, "y_x": 1}},
]


@pytest.mark.parametrize("settings", SETTINGS)
@given(seed=st.integers(0, 2**32))
def test_matrices_columns_and_jacobian_describe_one_equation(settings, seed):
    random, n = np.random.default_rng(seed), settings["grid"].size
    own = [
        Term("sine", A=lambda x: np.diag(np.sinc(x))),
        Term("gain", B=lambda x: np.column_stack([x, x**2])),
        Source("profile", random.normal(size=n)),
    ]
    library = Library([*SEVEN_TERMS, "y^2*y_xxxx", *own], **settings)
    mu = random.normal(size=len(library)) * random.integers(2, size=len(library))
    B, x, u = random.normal(size=(n, 2)), random.normal(size=n), random.normal(size=2)
    model, v = library.model(mu, B), random.normal(size=n)

    rate = model.f(x, u)
    np.testing.assert_allclose(model.A(x) @ x + model.B(x) @ u + model.c, rate, atol=1e-9)
    np.testing.assert_allclose(mu @ library.columns(x, u) + B @ u, rate, atol=1e-9)
    change = (model.f(x + 1e-6 * v, u) - model.f(x - 1e-6 * v, u)) / 2e-6
    np.testing.assert_allclose(model.jacobian(x, u) @ v, change, atol=1e-5)
    batch = library.columns(np.array([[v, x]]), np.array([[-u, u]]))
    np.testing.assert_allclose(batch[0, 1], library.columns(x, u), atol=1e-10)


@pytest.mark.parametrize(
    ("boundary", "size", "length"),
    [("dirichlet", 99, 1.98), ("neumann", 101, 2), ("periodic", 101, 2)],
)
def test_grids_count_their_unknowns(boundary, size, length):
    grid = Grid((1, 3), points=101, boundary=boundary)
    assert grid.nodes.shape == (size,)
    assert grid.weights.sum() == pytest.approx(length)


@pytest.mark.parametrize("spelling", ["y^2*y_x", "y**2 * y_x", " y² y_x", "y_x*y*y", "Y^2·y_{x}"])
def test_a_term_may_be_spelt_in_many_ways(spelling):
    assert Library(["y", "y^2*y_x"], grid=GRID).index(spelling) == 1


def test_known_coefficients_fill_in():
    library = Library(["y_xx", "y", "y^3"], grid=GRID, known={"y_xx": 2})
    assert library.model({"y**3": -1}).coefficients.tolist() == [2, 0, -1]


def test_arrays_may_include_the_dirichlet_ends():
    model = Library(["y^2"], grid=GRID).model([1], np.arange(11))
    assert model.B(np.zeros(11))[:, 0].tolist() == list(range(1, 10))
    assert dense(model.A(np.arange(11)[:, None])).diagonal().tolist() == list(range(1, 10))

    grid = Grid((0, 1), (0, 1), points=(4, 5))
    picture, library = np.arange(20).reshape(4, 5), Library(["y"], grid=grid)
    assert library.space.state(picture).tolist() == [6, 7, 8, 11, 12, 13]
    assert library.space.input_matrix(np.dstack([picture, -picture]))[0].tolist() == [6, -6]


def test_a_model_shares_no_array_with_its_caller():
    A = np.eye(2)
    model = Model(A=A, B=[0, 1])
    A[0, 0] = model.A([0, 0])[1, 1] = model.B([0, 0])[1, 0] = 5
    assert model.f([1, 1], [1]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Grid((1, 0), points=9), r"\(1, 0\).*a < b"),
        (lambda: Grid((0, 1), points=2), "points is 2"),
        (lambda: Grid((0, 1), points=10.5), "whole number"),
        (lambda: Grid((0, 1), points=10**9), "fewer points"),
        (lambda: Grid((0, 1), points=9, boundary="wall"), "'wall'.*'neumann'"),
        (lambda: Grid((0, 1), points=9, boundary=("periodic", "neumann")), "both ends"),
        (lambda: Grid((0, 1), points=9, boundary="robin"), "transfer="),
        (lambda: Library(["y_xxxxx"], grid=GRID), "'y_xxxxx' is unknown"),
        (lambda: Library(["y_x*y_x"], grid=GRID), "at most one derivative"),
        (lambda: Library(["y^2", "y*y"], grid=GRID), "twice"),
        (lambda: Library("y_xx", grid=GRID), "pass a list"),
        (lambda: Library(["y_xx"], states=3), "needs a grid"),
        (lambda: Library(["y_xx"], grid=GRID, order=3), "even"),
        (lambda: Library(["y_xx"], grid=GRID, order=12), "14 or more"),
        (lambda: Library(["y_xx"], grid=GRID, order="spectral"), "periodic"),
        (lambda: Library(["y_x"], grid=GRID, upwind=True), "pass a dict"),
        (lambda: Library(["y_xx"], grid=GRID, upwind={"y_xx": 1}), "first derivative"),
        (lambda: Library(["y"], grid=GRID).model({"y_x": 1}), "no term 'y_x'"),
        (lambda: Library(["y"], grid=GRID).model({"y": np.nan}), "nan"),
        (lambda: Library(["y"], grid=GRID).model([1], np.ones((2, 9))), r"\(9, m\)"),
        (lambda: Library([Term("a", A=np.eye(3))], states=2), "'a' has shape"),
        (lambda: Library([Term("a", B=[0, 1]), Term("b", B=np.eye(2))], states=2), "columns"),
        (lambda: Model(A=lambda x: [[1, 2]], B=[0, 1]).A([0, 0]), r"A\(x\)"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(SdreIdError, match=message):
        make()


@pytest.mark.parametrize("unit", [1e9, 1, 1e-4, 1e-6, 1e-9, 1e-12])
def test_a_jacobian_by_differences_is_right_in_any_units(unit):
    model = Model(A=lambda x: (x / unit) ** 2 - 1, B=1, c=unit)
    assert model.jacobian([2 * unit]).item() == pytest.approx(11, rel=1e-5)


@pytest.mark.parametrize("x", [0, 1e-9, 1e-200])
def test_a_jacobian_by_differences_is_right_at_a_decayed_state(x):
    model = Model(A=lambda x: np.cos(x) - 3, B=1, c=5)
    assert model.jacobian([x]).item() == pytest.approx(-2, rel=1e-6)

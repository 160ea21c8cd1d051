"""Models made from f alone, and the checks of hand-written ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdre_id import Grid, Library, Model, SDREController, SdreIdError, Term, problems, simulate
from sdre_id.models import FactorisedModel, check_factorisation, check_jacobian

numbers = st.floats(-3, 3) | st.sampled_from([0.0, 1e-300, -3e-8, 1e-7, 2e-7])


def tangle(x, u):
    return [
        np.sin(x[0] * x[1]) + np.exp(x[2]) + u[0] * np.cos(x[0]),
        x[1] * abs(x[1]) - x[0],
        np.tanh(x[0] + 2 * x[2]) + u[1] * x[1] - u[0],
    ]


def swing(x, u):
    return [x[1], 9.81 * np.sin(x[0]) - 0.5 * x[1] + 2 * u]


@given(st.tuples(numbers, numbers, numbers), st.tuples(numbers, numbers))
def test_the_parts_add_up_to_f(x, u):
    model = FactorisedModel(tangle, states=3, inputs=2)
    np.testing.assert_allclose(model.A(x) @ x + model.B(x) @ u + model.c, tangle(x, u), atol=1e-13)
    np.testing.assert_array_equal(model.f(x, u), tangle(x, u))


@given(st.tuples(numbers, numbers, numbers, numbers))
def test_it_finds_the_cart_poles_hand_written_factorisation(x):
    written = problems.cart_pole().model
    model = FactorisedModel(written.f, states=4)
    np.testing.assert_allclose(model.A(x), written.A(x), atol=1e-6)
    np.testing.assert_allclose(model.B(x), written.B(x), atol=1e-12)
    np.testing.assert_allclose(model.jacobian(x, [2.0]), written.jacobian(x, [2.0]), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        FactorisedModel(swing, states=2),
        FactorisedModel(lambda x: swing(x, 0), B=[0, 2]),
        FactorisedModel(lambda x, u=0: np.hstack(swing(x, u))[:, None], states=2),
        FactorisedModel(
            lambda x, v: [x[1], 2 * v - 9.81 * np.sin(x[0] + np.pi) - x[1] / 2], states=2
        ),
    ],
)
def test_each_way_to_write_f_gives_the_same_run(model):
    problem = problems.pendulum().replace(t_end=0.5)
    assert model.c is None
    wanted = simulate(problem, SDREController.from_problem(problem))
    found = simulate(problem, SDREController(model, R=0.1, dt=0.01))
    np.testing.assert_allclose(found.states, wanted.states, atol=1e-8)


def test_an_f_that_writes_to_its_argument_does_no_harm():
    def f(x):
        x **= 3
        return x

    x = np.array([1.0, 2.0])
    np.testing.assert_allclose(FactorisedModel(f, B=[1, 0]).A(x), np.diag([1, 4]))
    assert list(x) == [1, 2]


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x, u: x + np.clip(u, -1, 1), {"states": 1}, "not affine in u"),
        (lambda x, u: x + u[0] * u[1], {"states": 1, "inputs": 2}, "not affine in u"),
        (lambda t, x: x, {"states": 1}, r"f takes \(t, x\)"),
        (lambda x: [x[0]], {"states": 2}, "returns 1 values"),
        (lambda x: x + np.inf, {"states": 1}, "f at the origin"),
        (swing, {}, "pass states="),
        (swing, {"B": [0, 1]}, "leave out B"),
        (np.sin, {"states": 1, "inputs": 1}, "takes only x"),
        ("sin", {"states": 1}, "pass a function"),
    ],
)
def test_an_unusable_f_is_refused(f, options, message):
    with pytest.raises(SdreIdError, match=message):
        FactorisedModel(f, **options)


def gravity(x):
    return [[0, 1], [9.81 * np.sinc(x[0] / np.pi), -0.5]]


@pytest.mark.parametrize(
    ("A", "B", "message"),
    [
        (lambda x: [[0, 1], [9.81 * np.sinc(x[0]), -0.5]], [0, 2], r"A\(x\) x gives .* x\[1\]'"),
        (lambda x: [[0, 1], [9.81 * np.cos(x[0]), -0.5]], [0, 2], r"A\(x\) x gives"),
        (lambda x: [[0, 1], [9.81 * np.sin(x[0]) / x[0], -0.5]], [0, 2], "its limit"),
        (gravity, [0, -2], r"B\(x\) is wrong"),
    ],
)
def test_the_check_names_the_usual_slips(A, B, message):
    with pytest.raises(SdreIdError, match=message):
        check_factorisation(Model(A, B), swing)


def test_the_check_takes_f_without_an_input_and_chosen_states():
    assert check_factorisation(Model(gravity), lambda x: swing(x, 0), at=[[1, 2], [5, 0]]) < 1e-15
    with pytest.raises(SdreIdError, match="time along the first axis"):
        check_factorisation(Model(gravity, [0, 2]), swing, at=np.ones((2, 5)))


def test_a_small_equation_is_not_hidden_by_a_large_one():
    with pytest.raises(SdreIdError, match=r"x\[1\]'"):
        check_factorisation(Model(np.diag([1e9, 1e-9])), lambda x: [1e9 * x[0], 2e-9 * x[1]])


def test_the_check_of_a_jacobian():
    def model(factor):
        cube = Term(
            "cube",
            A=lambda x: sparse.diags_array(x**2),
            jacobian=lambda x: sparse.diags_array(factor * x**2),
        )
        return Library(["y_xx", cube], grid=Grid((0, 1), points=9)).model({"y_xx": 1, "cube": -1})

    assert check_jacobian(model(3)) < 1e-7
    assert check_jacobian(Model(lambda x: x**2, jacobian=lambda x: 3 * x**2, states=1)) < 1e-7
    with pytest.raises(SdreIdError, match=r"jacobian\(x\)\[(\d), \1\]"):
        check_jacobian(model(1))

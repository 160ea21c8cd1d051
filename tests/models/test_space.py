"""Fields, and arrays as users have them: with ends, as pictures and with labels."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdre_id import Grid, Library, Model, SDREController, SdreIdError, Source, Term, checks
from sdre_id.checks import dense
from sdre_id.models import Space

RING = Grid((0, 2 * np.pi), points=64, boundary="periodic")
CLOSED = np.linspace(0, 2 * np.pi, 65)
MIXED = Space(
    {
        "c": Grid((0, 1), points=5),
        "q": None,
        "T": Grid((0, 2), points=4, boundary="periodic"),
    }
)
SWING = Space.of(["angle", "speed"])


def waves(nodes, frames=30):
    return 300 + np.sin(nodes - 0.2 * np.arange(frames)[:, None]) + 0.3 * np.cos(3 * nodes)


def test_each_state_of_an_ode_is_a_field_and_a_pde_has_one():
    ode, pde = Model(np.eye(2)).space, Library(["y"], grid=RING).space
    assert [(f.rate, f.states, f.shape) for f in ode.fields] == [
        ("x1'", slice(0, 1), ()),
        ("x2'", slice(1, 2), ()),
    ]
    assert (ode.left_side, ode.weights.tolist(), ode.axes) == ("x'", [1, 1], ())
    assert (pde.left_side, pde.names, pde.owner.max()) == ("y_t", ("y",), 0)
    assert pde.weights @ np.sin(RING.nodes) ** 2 == pytest.approx(np.pi)


def test_fields_keep_their_own_ends():
    assert MIXED.owner.tolist() == [0, 0, 0, 1, 2, 2, 2, 2]
    assert MIXED.weights.tolist() == [0.25] * 3 + [1] + [0.5] * 4
    x = [1, 2, 3, 9, 4, 5, 6, 7]
    assert MIXED.mean(np.array([x])).tolist() == [[2, 9, 5.5]]
    with_ends = [0, 1, 2, 3, 0, 9, 4, 5, 6, 7, 4]
    by_name = {"T": [4, 5, 6, 7], "c": [0, 1, 2, 3, 0], "q": 9}
    for form in x, with_ends, with_ends[:-1], by_name:
        assert MIXED.state(form).tolist() == x
    assert MIXED.input_matrix(with_ends)[:, 0].tolist() == x
    assert MIXED.profile({"T": 300, "c": 1, "q": 0}, "target").tolist() == [1] * 3 + [0] + [300] * 4


@pytest.mark.parametrize(
    "space",
    [
        MIXED,
        SWING,
        Space.of(None, Grid((0, 1), (0, 1), points=6, boundary=("periodic", "dirichlet"))),
    ],
)
@pytest.mark.parametrize("degree", [1, 3])
def test_a_refined_space_contains_the_coarse_one(space, degree):
    values, fine = np.random.default_rng(0).normal(size=(space.size, 2)), space.refined(3)
    lifted = space.interpolate(values, fine, degree=degree)
    np.testing.assert_allclose(lifted[space.shared(fine)], values, atol=1e-12)


def test_a_refined_model_converges_to_the_equation():
    terms = ["y_xx", "y*y_x", Source("s", np.ones(64)), Term("b", B=np.full(64, 2))]
    model = Library(terms, grid=RING).model([1, -1, 3, 2], B=np.ones(64))

    def error(factor):
        fine = model.refined(factor)
        z = fine.grid.nodes
        return np.abs(fine.f(np.sin(z), [1]) + np.sin(z) * (1 + np.cos(z)) - 8).max()

    assert error(1) / error(4) == pytest.approx(16, rel=0.02)
    with pytest.raises(SdreIdError, match="refine=1"):
        Library([Term("own", A=np.eye(64))], grid=RING).refined(2)


@given(
    seed=st.integers(0, 2**32),
    noise=st.sampled_from([0, 1e-3, 0.1, 3]),
    frames=st.sampled_from([1, 3, 300]),
)
def test_a_periodic_recording_may_hold_both_ends(seed, noise, frames):
    random = np.random.default_rng(seed)
    values = waves(CLOSED, frames) + noise * random.normal(size=(frames, 65))
    values[:, 1:][random.random((frames, 64)) < 0.05] = np.nan
    read = Space.of(None, RING).trajectory(values, "states", finite=False)
    np.testing.assert_array_equal(read, values[:, :-1])


def test_a_missing_first_end_is_taken_from_its_copy():
    values = waves(CLOSED)
    values[3, 0] = np.nan
    np.testing.assert_allclose(RING.unknowns("y", values, finite=False), waves(RING.nodes))


@pytest.mark.parametrize("noise", [0, 0.01])
def test_ends_that_differ_are_refused_and_the_remedy_works(noise):
    other = Grid((0, 2 * np.pi), points=65, boundary="periodic")
    values = waves(other.nodes) + noise * np.random.default_rng(0).normal(size=(30, 65))
    with pytest.raises(SdreIdError, match=r"two ends differ.*give that axis 65 points"):
        RING.unknowns("states", values)
    np.testing.assert_array_equal(other.unknowns("states", values), values)


@pytest.mark.parametrize("wrong", [CLOSED, CLOSED > 5, np.cos(CLOSED * 64 / 65)])
def test_one_column_of_b_whose_ends_differ_is_refused(wrong):
    with pytest.raises(SdreIdError, match="two ends differ"):
        Model(B=np.column_stack([np.sin(CLOSED), np.cos(CLOSED), wrong]), grid=RING)


@pytest.mark.parametrize("second", ["periodic", "dirichlet"])
def test_both_ends_in_two_dimensions(second):
    grid = Grid((0, 1), (0, 1), points=(8, 6), boundary=("periodic", second))
    space, (z1, z2) = Space.of(None, grid), np.ogrid[0:1:9j, 0 : 1 : grid.axes[1].counts[2] * 1j]

    def profile(z1, z2):
        return np.cos(2 * np.pi * z1 + 1) * np.sin(2 * np.pi * z2)

    picture, x = profile(z1, z2), profile(*grid.nodes.T)
    for form in picture, picture.ravel(), picture[:-1]:
        np.testing.assert_allclose(space.state(form), x, atol=1e-15)
    B = space.input_matrix(np.dstack([picture, -picture]))
    np.testing.assert_allclose(B, np.column_stack([x, -x]), atol=1e-15)
    with pytest.raises(SdreIdError, match="two ends differ"):
        space.state(picture + 30 * z1)


def test_sensors_and_weights_with_ends_give_the_same_outputs_and_cost():
    random, full = np.random.default_rng(0), np.array([0, 1, 2, 3, 0, 9, 4, 5, 6, 7, 4])
    C, Q, x = random.normal(size=(2, 11)), random.normal(size=(11, 11)), MIXED.state(full)
    np.testing.assert_allclose(MIXED.output_matrix(C) @ x, C @ full)
    assert x @ dense(MIXED.weight(Q)) @ x == pytest.approx(full @ Q @ full)
    assert MIXED.weight(Q[0]) @ x**2 == pytest.approx(Q[0] @ full**2)


@pytest.mark.parametrize(
    "state",
    [
        {"speed": 2, "angle": 1},
        pd.Series({"time": 7, "speed": 2, "angle": 1}),
        pd.Series([2, 1], index=[1, 0]),
        pd.Series([1, 2]),
        pd.DataFrame({"speed": [2], "angle": [1]}),
        pd.DataFrame({"value": {"speed": 2, "angle": 1}}),
        namedtuple("State", "speed angle")(2, 1),
    ],
)
def test_a_state_is_read_by_its_labels(state):
    assert SWING.state(state).tolist() == [1, 2]


def test_tables_are_read_by_their_labels():
    order = ["speed", "angle"]
    A = pd.DataFrame([[-1, 9], [1, 0]], index=order, columns=order)
    model = Model(A, pd.Series({"speed": 2, "angle": 0}), states=["angle", "speed"])
    assert model.f(pd.Series({"speed": 3, "angle": 1}), [1]).tolist() == [3, 8]
    assert np.asarray(SWING.weight(A)).tolist() == [[0, 1], [9, -1]]
    assert SWING.weight({"speed": 2, "angle": 1}).tolist() == [1, 2]
    log = {"speed": [3, 4, 5], "u": [0, 0, 0], "angle": [0, 1, 2]}
    for form in log, pd.DataFrame(log, index=pd.date_range("2020-01-01", periods=3)):
        assert SWING.trajectory(form, "states").tolist() == [[0, 3], [1, 4], [2, 5]]
    step = [SDREController(model, R=1, dt=0.1).step(x) for x in ([1, 3], {"speed": 3, "angle": 1})]
    assert step[0] == step[1]


def test_a_sparse_b_has_no_labels():
    assert SWING.input_matrix(sparse.dok_array([[0], [2]])).tolist() == [[0], [2]]


def test_labels_that_name_nothing_leave_the_order_as_it_is():
    assert Space.of(2).state(pd.Series({"speed": 2, "angle": 1})).tolist() == [2, 1]
    assert Space.of(2).state(pd.Series({"x2": 2, "x1": 1})).tolist() == [1, 2]
    rod = Space.of(None, Grid((0, 1), points=4))
    assert rod.state(pd.Series([0, 5, 7, 0], index=[1, 0.667, 0.333, 0])).tolist() == [7, 5]
    assert rod.state(pd.Series([0, 5, 7, 0], index=[0, -10, -20, -30])).tolist() == [5, 7]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: SWING.state(pd.Series({"sped": 2, "angle": 1})), r"'sped'.*\['angle', 'speed'\]"),
        (lambda: Space.of(2).state({"speed": 2, "angle": 1}), "'x1', 'x2'"),
        (lambda: SWING.trajectory({"speed": [1, 2], "angle": [1]}, "log"), "differ in length"),
        (lambda: Space.of(["a", "a"]), "name of its own"),
        (lambda: Space.of(10**12), "fewer states"),
        (lambda: Space.of(None, RING).state(np.ones(70)), "64 values, or 65 with both ends"),
    ],
)
def test_what_cannot_be_read_is_named(read, message):
    with pytest.raises(SdreIdError, match=message):
        read()


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "dia", "bsr", "lil", "dok"])
def test_no_sparse_format_is_taken_for_a_labelled_table(layout, kind):
    make, A = getattr(sparse, f"{layout}_{kind}"), np.array([[1.0, 2], [0, 3]])
    model = Library([Term("a", A=make(A), B=make(A))], states=2).model([2])
    assert model.f([1, 1], [0, 1]) == pytest.approx([10, 12])
    assert model.space.output_matrix(make(A)) == pytest.approx(A)
    assert model.space.weight(make(A)).toarray() == pytest.approx(A)
    assert checks.labelled("A", make(A)) is None

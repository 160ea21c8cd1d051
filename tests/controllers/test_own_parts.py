"""What users bring and change: their own controllers, sensors and settings."""

from functools import partial

import control
import numpy as np
import pytest
from scipy import sparse

from sdre_id import (
    Grid,
    Library,
    LQRController,
    Model,
    OnlineRLController,
    SDREController,
    SdreIdError,
    Sensor,
    Source,
    Term,
    compare,
    problems,
    simulate,
)


class PD:
    def step(self, x):
        return -10 * x[0] - 3 * x[1]


class Listening(PD):
    def reset(self):
        self.heard = []

    def step(self, x, **told):
        self.heard.append(told)
        return super().step(x)


def test_a_controller_needs_only_a_step():
    problem = problems.pendulum().replace(limits=(-8, 8), t_end=0.2)
    listening = Listening()
    cost = simulate(problem, listening).cost
    assert listening.heard[:2] == [{"t": 0}, {"t": 0.01, "applied": [-8]}]
    assert simulate(problem, PD()).cost == cost
    assert compare(problem, {"PD": PD()}, optimum=False).result("PD").cost == cost


@pytest.mark.parametrize("kind", [SDREController, LQRController])
@pytest.mark.parametrize("target", [None, [0.5, 0]])
@pytest.mark.parametrize("name, value", [("Q", [9, 1]), ("R", 7), ("limits", (-5, None))])
def test_an_assigned_option_acts_as_if_it_had_been_passed(kind, target, name, value):
    problem, x = problems.pendulum().replace(target=target), [1, 0]
    controller = kind.from_problem(problem)
    before = controller.step(x)
    setattr(controller, name, value)
    expected = kind.from_problem(problem, **{name: value}).step(x)
    assert controller.step(x) == pytest.approx(expected) != before


@pytest.mark.parametrize("name, value", [("Q", -1), ("R", 0), ("limits", (1, -1))])
def test_a_refused_option_changes_nothing(name, value):
    controller = SDREController.from_problem(problems.pendulum())
    before = controller.step([1, 0])
    with pytest.raises(SdreIdError, match=name):
        setattr(controller, name, value)
    controller.limits = None
    assert controller.step([1, 0]) == pytest.approx(before)


def test_the_second_of_two_tanks_is_set_alone():
    def A(x):  # Torricelli's law, which has no slope in an empty tank
        first, second = 0.5 / np.sqrt(x[0]), 0.4 / np.sqrt(x[1])
        return [[-first, 0], [first, -second]]

    controller = SDREController(Model(A, [1, 0]), Q=[0, 1], R=0.1, dt=0.2, target=[0, 2])
    controller.step([0.5, 0.5])
    assert controller.steady_state.x == pytest.approx([2 * 0.8**2, 2])


def test_each_output_has_its_own_noise():
    sensor = Sensor(noise=[0.01, 2])
    samples = [sensor([0, 0]) for _ in range(1000)]
    assert np.std(samples, axis=0) == pytest.approx([0.01, 2], rel=0.1)
    with pytest.raises(SdreIdError, match="noise has 2 values"):
        sensor([0, 0, 0])
    with pytest.raises(SdreIdError, match="noise is -1"):
        Sensor(noise=[1, -1])


@pytest.mark.parametrize("length, known, word", [(2, None, "grid"), (1, {"y": 1}, "known")])
def test_memory_does_not_suit_another_rod(tmp_path, length, known, word):
    def controller(length=1, known=None):
        library = Library(["y_xx", "y"], grid=Grid((0, length), points=11), known=known)
        return OnlineRLController(library, np.ones(9), R=1, dt=0.1)

    controller().save(tmp_path / "memory.npz")
    with pytest.raises(SdreIdError, match=word):
        controller(length, known).restore(tmp_path / "memory.npz")


def test_mix_ups_name_their_remedy():
    model = Model([[1]], [1])
    with pytest.raises(SdreIdError, match=r"interop\.plant"):
        problems.Problem(model, plant=control.ss(1, 1, 1, 0), x0=[1], R=1, dt=0.1, t_end=1)
    for kind in SDREController, OnlineRLController:
        with pytest.raises(SdreIdError, match="pass a Problem"):
            kind.from_problem(model)


@pytest.mark.parametrize("limits", [((0, 5), (0, 5)), ((-1, 1), (0, 2)), ([1, 2], [1, 2])])
def test_a_range_for_each_input_is_not_read_as_low_and_high(limits):
    make = partial(SDREController, Model(np.eye(2), np.eye(2)), R=1, dt=0.1)
    with pytest.raises(SdreIdError, match="one range for each input"):
        make(limits=limits)
    for meant in tuple(np.array(limits)), ((-2, -1), (1, 2)), ([0, -1], [5, np.inf]):
        np.testing.assert_array_equal(make(limits=meant).limits, meant)


@pytest.mark.parametrize("inputs", [(2,), (4, 5, 2)])
def test_every_kind_of_term_gives_its_column_and_its_share_of_f(inputs):
    random = np.random.default_rng(0)
    A, B, c = random.normal(size=(3, 3)), random.normal(size=(3, 2)), random.normal(size=3)
    terms = [
        Term("dense", A=A),
        Term("sparse", A=sparse.csr_array(A.T), B=B),
        Term("varying A", A=lambda x: A * x, B=B),
        Term("varying B", B=lambda x: B * x[0]),
        Source("load", c),
    ]
    library, x, u = (
        Library(terms, states=3),
        random.normal(size=(4, 5, 3)),
        random.normal(size=inputs),
    )
    push = u @ B.T
    columns = [x @ A.T, x @ A + push, x**2 @ A.T + push, x[..., :1] * push, c + 0 * x]
    np.testing.assert_allclose(library.columns(x, u), np.stack(columns, axis=-2), atol=1e-13)
    held = u.reshape(-1, 2)[0]
    model = library.model(np.ones(5), B)
    for mu in random.normal(size=(2, 5)):
        model = model.with_coefficients(mu)
        expected = mu @ np.array(columns)[:, 0, 0] + B @ held
        np.testing.assert_allclose(model.f(x[0, 0], held), expected, atol=1e-13)

"""The mathematics of the weak form, and its accuracy on plants of every kind."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from sdre_id.identification import identify
from sdre_id.identification.equation import Batch
from sdre_id.models import Boundary, Grid, Library, Source, Space, Term


def integration_error(steps):
    times = np.concatenate([[0], np.cumsum(steps)])
    batch = Batch(
        times[:, None], np.arange(len(steps)), np.zeros((len(steps), 0)), steps, times[:-1]
    )
    rules = batch.by_frame(*batch.rules()[:2])
    return abs(((rules[1] + rules[3]) @ np.exp(times)).sum() - np.expm1(times[-1]))


def test_the_rule_in_time_has_fourth_order():
    coarse, fine = (integration_error(np.full(T, 1 / T)) for T in (20, 40))
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.3)


@given(st.lists(st.floats(0.1, 1), min_size=2, max_size=8))
def test_the_rule_is_exact_for_parabolas_with_kinks_on_uneven_steps(steps):
    steps = np.array(steps)
    T, t = len(steps), np.concatenate([[0], np.cumsum(steps)])
    start, end, kink = Batch(t[:, None], np.arange(T), np.zeros((T, 0)), steps, t[:-1]).rules()
    ramp = np.maximum(t - t[1], 0)
    g = t**2 + 3 * ramp
    sums = start @ g[:-1] + end @ g[1:] + kink @ (3 * np.eye(T - 1)[0])
    np.testing.assert_allclose(sums[1] + sums[3], np.diff(t**3 / 3 + 1.5 * ramp**2), atol=1e-10)


def test_one_exact_step_gives_every_coefficient(wave, tools):
    identifier = tools.learnt(wave.library, wave.B, wave.exact, wave.inputs[:1], wave.dt)
    assert identifier.usable
    np.testing.assert_allclose(identifier.posterior.mean, wave.truth, atol=1e-6)


def test_a_finer_accurate_plant_with_a_wider_actuator(wave, tools):
    posterior = tools.learnt(wave.library, wave.B, wave.real, wave.inputs, wave.dt).posterior
    assert posterior.active == ("y_xx", "y", "y*y_x")
    np.testing.assert_allclose(posterior.mean, wave.truth, rtol=5e-3)
    assert (np.abs(posterior.mean - wave.truth) < 4 * posterior.std).all()
    assert posterior.unexplained < 0.02


def test_intervals_cover_the_truth_under_noise_and_exclude_zero(wave):
    covered = []
    for seed in range(40):
        noisy = wave.real + 0.005 * np.random.default_rng(seed).normal(size=wave.real.shape)
        posterior = identify(wave.library, noisy, dt=wave.dt, inputs=wave.inputs, B=wave.B)
        covered.append(np.abs(posterior.mean - wave.truth) < 1.96 * posterior.std)
        assert (np.abs(posterior.mean) > 1.96 * posterior.std)[wave.truth != 0].all()
    assert np.mean(covered, axis=0).min() >= 0.9


@pytest.mark.parametrize(("y", "x", "t"), [(1e-5, 1e3, 1), (1e3, 1e-3, 1e-4), (1, 1, 1e3)])
def test_units_do_not_matter(wave, tools, y, x, t):
    noisy = wave.real + 0.005 * np.random.default_rng(0).normal(size=wave.real.shape)
    plain = identify(wave.library, noisy, dt=wave.dt, inputs=wave.inputs, B=wave.B)
    library = Library(tools.SEVEN, grid=Grid((0, 2 * x), points=61))
    scaled = identify(library, y * noisy, dt=t * wave.dt, inputs=y / t * wave.inputs, B=wave.B)
    units = np.array([x**2, x, 1, 1 / y, 1 / y**2, x / y, x**3]) / t
    np.testing.assert_allclose(scaled.mean / units, plain.mean, rtol=1e-4)
    np.testing.assert_allclose(scaled.std / units, plain.std, rtol=1e-2)


def heat(modes, noise):
    grid, times = Grid((0, 1), points=81), 0.002 * np.arange(80)[:, None]
    y = sum(np.exp(-((k * np.pi) ** 2) * times) * np.sin(k * np.pi * grid.nodes) for k in modes)
    return grid, y + noise * np.random.default_rng(0).normal(size=y.shape)


@pytest.mark.parametrize("noise", [0, 0.007])
def test_one_mode_cannot_tell_diffusion_from_decay(noise):
    grid, y = heat([1], noise)
    posterior = identify(Library(["y", "y_xx"], grid=grid), y, dt=0.002)
    assert (posterior.std > [10, 1]).all()
    assert posterior["y"] - np.pi**2 * posterior["y_xx"] == pytest.approx(-(np.pi**2), rel=0.02)
    assert posterior.confounded == (("y", "y_xx"),)
    assert "can't tell y and y_xx apart" in str(posterior)


@pytest.mark.parametrize(("modes", "terms"), [([1], ["y_xx"]), ([1, 2, 4], ["y", "y_x", "y_xx"])])
def test_noise_does_not_hide_diffusion(modes, terms):
    grid, y = heat(modes, 0.007)
    posterior = identify(Library(terms, grid=grid), y, dt=0.002)
    assert posterior.active == ("y_xx",)
    assert abs(posterior["y_xx"] - 1) < min(0.02, 1.96 * posterior.std[-1])


@pytest.mark.parametrize("kind", ["dirichlet", "neumann"])
def test_a_rod_that_is_heated_through_one_end(kind, tools):
    ends = Boundary(kind, input=0), Boundary("robin", transfer=2)
    coarse, fine = (
        Library(["y_xx", "y_x", "y"], grid=Grid((0, 1), points=n, boundary=ends)) for n in (41, 121)
    )
    model, n = fine.model({"y_xx": 0.3, "y": -0.5}), fine.states
    A, B = model.A(np.zeros(n)).toarray(), model.B(np.zeros(n))
    step = expm(0.02 * np.block([[A, B], [np.zeros((1, n + 1))]]))[:n]
    inputs, states = 1 + 2 * 0.8 ** np.arange(64.0)[:, None], [np.zeros(n)]
    for u in inputs:
        states.append(step @ np.append(states[-1], u))
    seen = np.array(states)[:, ::-3][:, ::-1]
    posterior = tools.learnt(coarse, None, seen, inputs, 0.02).posterior
    np.testing.assert_allclose(posterior.mean, [0.3, 0, -0.5], rtol=5e-3)


def test_two_dimensions_with_a_source_and_rectangular_frames(tools):
    grid = Grid((0, 1), (0, 2), points=(21, 24), boundary=("neumann", "periodic"))
    x1, x2 = grid.nodes.T
    terms = ["laplacian", "y_x1", "y_x2", "y", "y^2", Source("heater", np.sin(np.pi * x2) ** 2)]
    library = Library(terms, grid=grid)
    model = library.model({"laplacian": 0.02, "y_x2": -0.5, "y^2": -1, "heater": 0.7})
    states = tools.run(model, 1 + np.cos(np.pi * x1) * np.cos(np.pi * x2), np.zeros((20, 0)), 0.03)
    posterior = identify(library, states.reshape(-1, 21, 24), dt=0.03)
    np.testing.assert_allclose(posterior.mean, model.coefficients, rtol=2e-3)


def test_a_users_term_that_acts_on_the_first_node_only(tools):
    grid = Grid((0, 1), points=41, boundary="neumann")
    library = Library(["y_xx", Term("leak", A=-np.diag(np.eye(41)[0]))], grid=grid)
    model = library.model([0.01, 3])
    states = tools.run(model, 2 + np.cos(3 * grid.nodes), np.zeros((30, 0)), 0.01)
    np.testing.assert_allclose(identify(library, states, dt=0.01).mean, [0.01, 3], rtol=0.01)


def test_an_upwind_library_on_its_own_step_and_on_the_pde(wave, tools):
    library = Library(["y_xx", "y", "y*y_x"], grid=wave.library.grid, upwind={"y*y_x": -1})
    model = library.model([0.02, 0.4, -1], wave.B)
    own = tools.run(model, wave.x0, wave.inputs[:3], wave.dt, implicit=True)
    for states, tolerance in (own, 1e-6), (wave.real, 0.05):
        posterior = identify(
            library, states, dt=wave.dt, inputs=wave.inputs[: len(states) - 1], B=wave.B
        )
        np.testing.assert_allclose(posterior.mean, model.coefficients, rtol=tolerance)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-3), (1e-3, 0.02)])
def test_a_pendulum_with_an_unknown_gain(pendulum, tools, noise, tolerance):
    states = pendulum.states + noise * np.random.default_rng(1).normal(size=pendulum.states.shape)
    posterior = tools.learnt(pendulum.library, None, states, pendulum.inputs, 0.02).posterior
    np.testing.assert_allclose(posterior.mean, pendulum.model.coefficients, rtol=tolerance)
    assert posterior.std[0] == 0 and posterior.active == pendulum.library.names


def test_feedback_confounds_a_gain_with_a_term(tools):
    library = Library([Term("growth", A=[[1]]), Term("gain", B=[[1]])], states=1)
    states = 0.9 ** np.arange(30.0)[:, None]
    posterior = identify(library, states, dt=0.1, inputs=-2 * states[:-1])
    assert posterior.confounded == (("growth", "gain"),)
    assert "feedback" in str(posterior)


def test_a_missing_term_is_reported(wave):
    library = Library(["y_xx", "y"], grid=wave.library.grid)
    posterior = identify(library, wave.real, dt=wave.dt, inputs=wave.inputs, B=wave.B)
    assert posterior.unexplained > 0.1
    assert "may lack a term" in str(posterior)


def test_the_error_bars_cover_the_quadrature_error_of_a_small_linear_system():
    terms = [Term("loss", A=[[-1, 0], [0, 0]]), Term("link", A=[[-1, 1], [0, 0]])]
    terms += [Term("back", A=[[0, 0], [1, -1]]), Term("heater", B=[0, 1])]
    library, truth = Library(terms, states=2), np.array([0.01, 0.04, 0.2, 1])
    step = expm(np.array([[-0.05, 0.04, 0], [0.2, -0.2, 1], [0, 0, 0]]))[:2]
    inputs, states = np.random.default_rng(0).normal(size=(30, 1)), [np.ones(2)]
    for u in inputs:
        states.append(step @ np.append(states[-1], u))
    posterior = identify(library, states, dt=1, inputs=inputs)
    assert (np.abs(posterior.mean - truth) < np.minimum(3 * posterior.std, 1e-3 * truth)).all()


def test_many_batches_of_one_mode_do_not_tell_diffusion_from_decay():
    grid, times = Grid((0, 1), points=41), 0.0003 * np.arange(600)[:, None]
    library, y = Library(["y", "y_xx"], grid=grid), np.exp(-(np.pi**2) * times)
    noise = 0.005 * np.random.default_rng(0).normal(size=(5, 600, 39))
    stds = [identify(library, y * np.sin(np.pi * grid.nodes) + e, dt=0.0003).std[1] for e in noise]
    assert np.median(stds) > 100  # that of the prior, which noise alone would narrow to about 5


def test_each_field_has_its_own_windows_and_noise_level():
    """Two rods of different sizes and units, and a scalar, where the larger is the noisier."""
    grids = Grid((0, 1), points=81), Grid((0, 1), points=31)
    space = Space({"T": grids[0], "c": grids[1], "q": None})
    blocks = [Library(["y_xx"], grid=g).model([1]).A(g.nodes).toarray() for g in grids] + [[[-1]]]
    terms = []
    for field, block in zip(space.fields, blocks, strict=True):
        A = np.zeros((space.size, space.size))
        A[field.states, field.states] = block
        terms.append(Term(field.name, A=A))
    library, truth = Library(terms, states=space), np.array([0.5, 0.02, 3])
    shapes = [np.sin(np.pi * g.nodes) + np.sin(3 * np.pi * g.nodes) for g in grids]
    units = np.array([300, 0.01, 1])[space.owner]
    states = [units * np.concatenate([*shapes, [1]])]
    step = expm(0.005 * library.model(truth).A(states[0]))
    for _ in range(100):
        states.append(step @ states[-1])
    noisy = states + 0.01 * units * np.random.default_rng(0).normal(size=(101, space.size))
    posterior = identify(library, noisy, dt=0.005)
    np.testing.assert_allclose(posterior.mean, truth, rtol=0.03)
    assert (np.abs(posterior.mean - truth) < 3 * posterior.std).all()

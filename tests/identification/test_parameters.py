"""Typed equations and functions: nonlinear parameters, terms in t, profiles, several fields."""

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import odeint

from sdre_id import (
    Grid,
    Library,
    OnlineRLController,
    Problem,
    SDREController,
    SdreIdError,
    Sensor,
    identify,
    problems,
    simulate,
)
from sdre_id.identification import WeakFormIdentifier
from sdre_id.simulation import plots


def recording(f, x0, inputs, dt, t0=0.0):
    states = [np.array(x0, float)]
    for k, u in enumerate(inputs):
        times = t0 + dt * np.array([k, k + 1])
        states.append(odeint(f, states[-1], times, (u,), rtol=1e-10, atol=1e-12)[-1])
    return np.array(states)


def noisy(states, noise, seed=0):
    return states + noise * np.random.default_rng(seed).normal(size=states.shape)


def covers(posterior, truth):
    return (np.abs(posterior.mean - truth) < 4 * posterior.std).all()


def extra_cost(problem, **options):
    controller = OnlineRLController.from_problem(problem, **options)
    known = simulate(problem, SDREController.from_problem(problem))
    return simulate(problem, controller).cost / known.cost - 1, controller.posterior


def spring(x, u, theta):
    mass, power = theta
    return np.array([x[1], (u[0] - np.sinh(power * x[0])) / mass])


@pytest.mark.parametrize("guess", [0.4, 2, 10])  # from 10, a full step makes the mass negative
@pytest.mark.parametrize("typed", [True, False])
def test_nonlinear_parameters_from_a_poor_guess(typed, guess):
    inputs = np.random.default_rng(0).normal(size=(20, 1)).repeat(8, axis=0)
    states = recording(lambda x, t, u: spring(x, u, (2, 1.5)), [1, 0], inputs, 0.05)
    library = Library.from_function(spring, states=2, parameters=["m", "p"])
    library = Library.from_equations("q'' = (1/m)*(u - sinh(p*q))") if typed else library
    prior = {"m": (guess, 5), "p": (1, 1)}
    posterior = identify(library, noisy(states, 0.002), dt=0.05, inputs=inputs, prior=prior)
    assert posterior.mean == approx([2, 1.5], rel=0.01) and covers(posterior, [2, 1.5])


@pytest.mark.parametrize("guess", [0.05, 3, 20])
def test_a_linear_parameter_needs_no_guess_beside_a_nonlinear_one(guess):
    inputs = np.random.default_rng(0).uniform(0.2, 3, (20, 1)).repeat(10, axis=0)
    states = noisy(recording(lambda x, t, u: u - 3 * x / (0.5 + x), [3], inputs, 0.05), 0.005)
    library = Library.from_equations("s' = u - V*s/(K + s)")
    posterior = identify(library, states, dt=0.05, inputs=inputs, prior={"K": (guess, 20)})
    assert posterior.mean == approx([3, 0.5], rel=0.03) and covers(posterior, [3, 0.5])


def test_old_batches_hold_although_they_were_linearised_elsewhere():
    """Small swings fix only a·exp(g x₀), a curve. Large ones then move the estimate along it."""
    random = np.random.default_rng(0)
    inputs = np.r_[1 + 0.05 * random.normal(size=30), random.uniform(0, 4, 20)].repeat(10)[:, None]
    states = recording(lambda x, t, u: u - x * np.exp(0.9 * x), [0.6], inputs, 0.05)
    library = Library.from_equations("x' = -a*x*exp(g*x) + u")
    for seed in range(3):
        identifier, y = WeakFormIdentifier(library, prior={"g": (2, 1)}), noisy(states, 0.002, seed)
        for k, u in enumerate(inputs):
            identifier.update(y[k], u, y[k + 1], 0.05)
        assert covers(identifier.posterior, [1, 0.9]) and identifier.posterior.std.max() < 0.01


def test_the_error_names_the_parameter_without_a_guess():
    library = Library.from_equations("x' = -a*exp(g*x) + u/mass")
    with pytest.raises(SdreIdError, match=r"no value for mass, .*prior="):
        OnlineRLController(library, R=1, dt=0.1, prior={"g": (1, 1)})
    with pytest.raises(SdreIdError, match=r"no value for g, .*prior="):
        identify(library, np.ones(5), dt=0.1, inputs=np.ones(4), prior={"mass": (1, 1)})
    with pytest.raises(SdreIdError, match=r"not linear in .*known="):
        OnlineRLController.as_published(library, R=1, dt=0.1)


def test_a_large_guess_is_kept_until_there_are_data():
    library = Library.from_equations("x' = -exp(-E/x) + u")
    posterior = WeakFormIdentifier(library, prior={"E": (8e4, 1e4)}).posterior
    assert (posterior["E"], posterior.std[0]) == approx((8e4, 1e4))


def test_terms_in_t_in_recordings_that_start_at_different_times():
    def f(x, t, u):
        return -(1 + 0.5 * np.cos(2 * t)) * x + (2 + np.sin(t)) * u

    inputs = np.random.default_rng(0).normal(size=(60, 1))
    states = [recording(f, [1], inputs, 0.05, t0) for t0 in (0, 4)]
    library = Library.from_equations("x' = -(k + a*cos(w*t))*x + (2 + sin(t))*u")
    options = {"dt": 0.05, "inputs": [inputs] * 2, "prior": {"w": (2.3, 0.5)}}
    assert identify(library, states, t0=[0, 4], **options).mean == approx([1, 0.5, 2], rel=2e-3)
    with pytest.raises(SdreIdError, match="t0 has 3 values"):
        identify(library, states, t0=[0, 4, 8], **options)


@pytest.mark.parametrize("guess", [0.8, 3.5])
def test_a_frequency_is_found_beyond_the_nearest_local_minimum(guess):
    inputs = np.random.default_rng(0).normal(size=(20, 1)).repeat(10, axis=0)
    states = noisy(recording(lambda x, t, u: np.sin(2 * t) - x + u, [1], inputs, 0.05), 0.005)
    library = Library.from_equations("x' = a*sin(w*t) - k*x + u")
    posterior = identify(library, states, dt=0.05, inputs=inputs, prior={"w": (guess, 1)})
    assert posterior.mean == approx([1, 2, 1], rel=0.02)


def test_a_controller_with_terms_in_t_learns_and_goes_on_after_saving(tmp_path):
    library = Library.from_equations("q'' = -(1 + a*cos(w*t))*sin(q) + u")
    problem = Problem(library, {"a": 0.8, "w": 2}, x0=[1, 0], R=3, dt=0.05, t_end=3)
    first, second = (
        OnlineRLController.from_problem(problem, prior={"w": (2.3, 0.5)}) for _ in range(2)
    )
    run = simulate(problem, first)
    assert first.posterior.mean == approx([0.8, 2], rel=0.01)
    first.reset()
    for k, x in enumerate(run.states):
        if k == 10:
            first.save(tmp_path / "controller.npz")
            second.restore(tmp_path / "controller.npz")
        u = first.step(x)
        assert k < 10 or second.step(x) == approx(u, rel=1e-6)


def test_nothing_to_learn():
    library = Library.from_equations("q'' = sin(q) + u")
    extra, posterior = extra_cost(Problem(library, {}, x0=[1, 0], R=1, dt=0.05, t_end=1))
    assert extra == approx(0, abs=1e-9) and str(posterior) == "q'' = u + sin(q)"
    with pytest.raises(SdreIdError, match="Every coefficient"):
        identify(library, np.ones((5, 2)), dt=0.1, inputs=np.ones(4))


def test_the_known_part_has_its_truncation_error_and_its_input_jump():
    grid, t = Grid((0, 2 * np.pi), points=32, boundary="periodic"), 0.02 * np.arange(40)[:, None]
    waves = sum(np.exp(-(0.2 * k**2 + 0.3) * t) * np.sin(k * grid.nodes) for k in (1, 2, 4))
    library = Library.from_equations("y_t = 0.2*y_xx - d*y", grid=grid)
    assert identify(library, waves, dt=0.02)["d"] == approx(0.3, rel=0.005)

    inputs = np.random.default_rng(0).normal(size=(60, 1))
    states = recording(lambda x, t, u: 5 * u - 2 * x, [1], inputs, 0.1)
    posterior = identify(Library.from_equations("x' = 5*u - d*x"), states, dt=0.1, inputs=inputs)
    assert posterior["d"] == approx(2, rel=3e-4)


def test_a_parameter_that_the_data_leave_open_is_kept_and_printed():
    states = recording(lambda x, t, u: [x[1], -4 * x[0] - 0.002 * x[1]], [1, 0], range(60), 0.05)
    posterior = identify(Library.from_equations("q'' = -k*q - d*q'"), noisy(states, 0.01), dt=0.05)
    assert posterior["d"] != 0 and posterior.active == ("k",) and covers(posterior, [4, 0.002])
    equation, k, d = str(posterior).splitlines()
    assert equation == "q'' = -d*q' - k*q" and k.startswith("  k = ") and " ± " in d


@pytest.mark.parametrize("noise", [(0.01, 0.01), (0.03, 0), (0.001, 0.03)])
def test_each_field_has_its_own_noise_and_unit(noise):
    problem = problems.fitzhugh_nagumo().replace(t_end=3)
    states, found = noisy(simulate(problem).states, np.repeat(noise, 41)), []
    for unit in 1, 1000:
        text = f"v_t = Dv*v_xx + v - v^3 - w/{unit}; w_t = Dw*w_xx + {unit}*e*v - g*w"
        library = Library.from_equations(text, grid=Grid((0, 1), points=41, boundary="neumann"))
        found.append(identify(library, states * np.repeat([1, unit], 41), dt=problem.dt))
    assert covers(found[0], problem.model.coefficients)
    assert found[0]["Dv"] == approx(0.015, rel=0.05)
    assert (np.abs(found[1].mean - found[0].mean) < 0.1 * found[0].std).all()


def test_a_lightly_damped_string_under_noise():
    problem = problems.vibrating_string(21).replace(t_end=1.5).black_box(sensor_noise=0.01)
    extra, posterior = extra_cost(problem)
    assert extra < 0.15 and posterior["d"] != 0 and covers(posterior, [2, 0.1])


def test_the_cart_pole_and_the_f8_are_learnt():
    problem = problems.cart_pole().replace(t_end=3, sensor=Sensor(noise=0.002))
    prior = {"cart_mass": (1.5, 0.8), "pole_mass": (0.5, 0.3), "length": (0.8, 0.4)}
    extra, posterior = extra_cost(problem, prior=prior)
    assert extra < 0.1 and covers(posterior, problem.model.coefficients)
    assert posterior["length"] == approx(0.5, rel=0.02)

    problem = problems.f8().replace(t_end=3)
    _, posterior = extra_cost(problem)
    assert posterior.mean == approx(problem.model.coefficients, rel=0.03, abs=0.03)


def rod(k, noise, splines):
    grid = Grid((0, 1), points=41, boundary="neumann")
    text = "T_t = (k*T_x)_x"
    model = Library.from_equations(text, grid=grid, known={"k": k}).model({})
    A, x0 = model.A(grid.nodes), np.cos(np.pi * grid.nodes) + np.cos(4 * np.pi * grid.nodes)
    states = recording(lambda x, t, u: A @ x, x0, range(60), 0.002)
    library = Library.from_equations(text, grid=grid, varying={"k": splines})
    return identify(library, noisy(states, noise), dt=0.002), k(grid.nodes)


def test_the_data_choose_how_smooth_a_profile_is():
    posterior, true = rod(lambda x: 1 + x, 0.01, 16)
    mean, std = posterior.profile("k")
    assert mean == approx(true, rel=0.05) and (np.abs(mean - true) < 3 * std).all()

    posterior, true = rod(lambda x: 1 + 0.5 * np.sin(9 * x), 0.002, 16)
    mean, std = posterior.profile("k")
    assert mean[4:-4] == approx(true[4:-4], rel=0.05) and (np.abs(mean - true) < 4 * std).all()
    assert "k varies from" in str(posterior)
    with pytest.raises(SdreIdError, match="'h' doesn't vary"):
        posterior.profile("h")


def test_the_picture_of_a_profile(tmp_path):
    posterior, true = rod(lambda x: 1 + x, 0.01, 6)
    (ax,) = plots.profile(posterior, "k", truth=lambda x: 1 + x, path=tmp_path / "k.png").axes
    mean, std = posterior.profile("k")
    assert [line.get_ydata() for line in ax.lines] == [approx(mean), approx(true)]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == approx((mean + 2 * std).max())


def test_a_prior_for_a_profile_leaves_its_level_open():
    library = problems.uneven_rod().library
    posterior = WeakFormIdentifier(library, prior={"k": (45, 20)}).posterior
    level_std = np.sqrt(posterior.covariance[:8, :8].mean())
    assert posterior.profile("k")[0] == approx(45) and 14 < level_std < 20

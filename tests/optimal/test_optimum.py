import numpy as np
import pytest
from scipy.optimize import lsq_linear

from sdre_id import (
    Model,
    Problem,
    SDREController,
    SdreIdError,
    Sensor,
    open_loop_optimum,
    problems,
    simulate,
)


@pytest.mark.parametrize(
    ("make", "cost"),
    [(problems.allen_cahn, 0.002367), (problems.burgers, 0.1579), (problems.kdv, 0.6999)],
)
def test_the_published_problems_agree_with_an_independent_optimisation(make, cost):
    problem = make()
    best = open_loop_optimum(problem)
    replay = simulate(problem, best)
    assert best.converged and not replay.events
    assert best.cost == pytest.approx(cost, rel=3e-4)
    assert replay.cost == pytest.approx(best.cost, rel=1e-9)
    np.testing.assert_allclose(replay.inputs, best.inputs, atol=1e-9)


@pytest.mark.parametrize("limits", [(-np.inf, np.inf), (-1, 0.5)])
@pytest.mark.parametrize("states", [2, 3])
def test_integrators_agree_with_bounded_least_squares(states, limits):
    A, B, T, dt = np.eye(states, k=1), np.eye(states)[-1], 80, 0.25
    x0, target = 20 * np.eye(states)[0], 2 * np.eye(states)[0]
    problem = Problem(Model(A, B), x0=x0, R=1, dt=dt, t_end=T * dt, target=target, limits=limits)
    problem = problem.replace(make_plant=problems.implicit_euler_plant)
    M, response, rows = np.linalg.inv(np.eye(states) - dt * A), np.zeros((states, T + 1)), []
    response[:, 0] = x0 - target
    for k in range(T):
        response[:, k + 1] = dt * B
        rows.append(M @ response)
        response = rows[-1].copy()
    system = np.vstack([*rows, np.eye(T, T + 1, k=1)])
    expected = lsq_linear(system[:, 1:], -system[:, 0], limits, method="bvls")
    assert open_loop_optimum(problem).cost == pytest.approx(2 * dt * expected.cost, rel=1e-4)


def test_no_nudge_lowers_the_cost_when_every_part_depends_on_the_state():
    model = Model(lambda x: [[0, 1], [np.cos(x[0]), 0]], lambda x: [0, 2 + np.sin(x[0])], states=2)
    weights = {"Q": lambda x: 1 + x[0] ** 2, "R": lambda x: 1 + x[1] ** 2}
    problem = Problem(model, x0=[1, 0], dt=0.1, t_end=1, **weights)
    best = open_loop_optimum(problem, rtol=1e-10)

    def cost(inputs):
        x, total = problem.x0, 0
        for u in inputs:
            x = problem.plant(x, u)
            total += problem.dt * problem.cost(x, u)
        return total

    for nudge in 1e-3 * np.vstack([np.eye(10), -np.eye(10)]):
        assert cost(best.inputs + nudge[:, None]) > best.cost


def test_an_accurate_plant_gives_the_known_continuous_optimum():
    # From x = 1, x' = x − x³ + u costs 1.6477935747. J's right-hand rule takes off dt x₀² / 2.
    problem = problems.cubic().replace(x0=[1], dt=0.02, t_end=5)
    assert open_loop_optimum(problem).cost + 0.01 == pytest.approx(1.6477935747, rel=3e-4)


def test_a_replay_holds_an_unstable_plant_that_differs_from_the_model():
    problem = problems.pendulum().replace(dt=0.05, t_end=8)
    best = open_loop_optimum(problem)
    other = problems.pendulum(length=0.99).replace(dt=0.05, t_end=8)
    assert simulate(other, best).cost == pytest.approx(best.cost, rel=0.03)


def test_a_replay_ignores_a_sensor():
    problem = problems.allen_cahn(21).replace(sensor=Sensor(np.eye(19)[:2], noise=0.1))
    best = open_loop_optimum(problem)
    np.testing.assert_array_equal(simulate(problem, best).inputs, best.inputs)
    with pytest.raises(SdreIdError, match="reset"):
        best.step([0, 0])


def test_an_unfinished_search_says_so_and_is_no_worse_than_feedback():
    problem = problems.van_der_pol().replace(
        dt=0.05, t_end=5, limits=(-1, 1), make_plant=problems.implicit_euler_plant
    )
    best = open_loop_optimum(problem, sweeps=1)
    assert "didn't converge" in simulate(problem, best).events[0][1]
    assert best.cost <= simulate(problem, SDREController.from_problem(problem)).cost


def test_limits_too_tight_give_the_limit_throughout_or_a_clear_error():
    problem = Problem(Model(2, 1), x0=[1], R=1, dt=0.1, t_end=10, limits=(-1, 1))
    np.testing.assert_allclose(open_loop_optimum(problem).inputs, -1)
    with pytest.raises(SdreIdError, match="blows up"):
        open_loop_optimum(problem.replace(t_end=100))


def test_a_start_at_rest_costs_nothing():
    best = open_loop_optimum(Problem(Model(1, 1), x0=[0], R=1, dt=0.1, t_end=1))
    assert best.cost == 0 and best.converged

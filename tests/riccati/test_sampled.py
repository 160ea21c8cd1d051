from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, linalg, signal, sparse

from sdre_id import lqr_gain, sampled_gain
from sdre_id.errors import InputError, RiccatiError
from sdre_id.riccati import finite_horizon_gains, sampled_weights, zero_order_hold

OSCILLATOR = np.array([[0.0, 2], [-2, 0]])


def distance(K, reference):
    return np.linalg.norm(K - reference) / np.linalg.norm(reference)


def discrete_gain(A, B, Q, R, S):
    P = linalg.solve_discrete_are(A, B, Q, R, s=S)
    return np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + S.T)


@pytest.mark.parametrize("dt", [1e-6, 0.1, 50])
def test_an_integrator(dt):
    """For x' = u and Q = 1, the value is P = √(R + dt²/12)."""
    P = np.sqrt(0.01 + dt**2 / 12)
    exact = (P + dt / 2) / (0.01 + dt**2 / 3 + P * dt)
    assert sampled_gain(0, 1, 1, 0.01, dt).item() == pytest.approx(exact, rel=1e-9)


def test_without_a_state_cost_the_unstable_pole_is_mirrored():
    growth = np.exp(2 * 0.5)
    exact = (growth - 1 / growth) / ((growth - 1) / 2)
    assert sampled_gain(2, 1, 0, 1, 0.5).item() == pytest.approx(exact, rel=1e-12)
    assert sampled_gain(-2, 1, 0, 1, 0.5).item() == 0


@given(st.integers(1, 8), st.integers(1, 3), st.integers(0, 10**6))
def test_random_problems_match_quadrature_and_scipy(n, m, seed):
    rng = np.random.default_rng(seed)
    A, B, C = rng.normal(size=(n, n)) - np.eye(n), rng.normal(size=(n, m)), rng.normal(size=(n, n))
    Q, R, dt = C @ C.T, 10 ** rng.uniform(-4, 1) * np.eye(m), rng.uniform(0.01, 0.5)

    def held(t):
        return signal.cont2discrete((A, B, C, 0 * B), t)[:2]

    times = np.linspace(0, dt, 65)
    W = integrate.romb([(X := np.hstack(held(t))).T @ Q @ X for t in times], dt / 64, axis=0)
    exact = discrete_gain(*held(dt), W[:n, :n], W[n:, n:] + dt * R, W[:n, n:])
    assert distance(sampled_gain(A, B, Q, R, dt), exact) < 1e-6


def test_a_stiff_system_has_the_modal_weights():
    rates, dt = -np.geomspace(0.5, 1e7, 30), 0.1
    U = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    A, b = U * rates @ U.T, np.ones((30, 1))
    once, twice = np.expm1(rates * dt) / rates, np.expm1(2 * rates * dt) / (2 * rates)
    Qd, S = np.diag(twice), ((twice - once) / rates)[:, None]
    Rd = np.eye(1) * (1e-3 * dt + ((twice - 2 * once + dt) / rates**2).sum())
    weights = sampled_weights(A, U @ b, np.eye(30), 1e-3 * np.eye(1), dt)
    assert max(map(distance, weights, (U @ Qd @ U.T, Rd, U @ S))) < 1e-8
    exact = discrete_gain(np.diag(np.exp(rates * dt)), once[:, None], Qd, Rd, S) @ U.T
    assert distance(sampled_gain(sparse.csr_array(A), U @ b, 1, 1e-3, dt), exact) < 1e-7


def test_the_gain_tends_to_the_continuous_one_at_first_order():
    problem = OSCILLATOR, [0, 1], 1, 0.1
    coarse, fine = (distance(sampled_gain(*problem, dt), lqr_gain(*problem)) for dt in (2e-3, 1e-3))
    assert coarse / fine == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(("growth", "dt"), [(0, np.pi / 2), (0.3, np.pi), (1, 2000), (0, 1e-20)])
def test_a_step_that_hides_a_mode_is_refused_with_a_step_that_works(growth, dt):
    A, B = OSCILLATOR + growth * np.eye(2), np.array([[0.0], [1]])
    with pytest.raises(RiccatiError, match="although continuous feedback") as refusal:
        sampled_gain(A, B, 1, 1, dt)
    dt = float(str(refusal.value).split()[-1][:-1])
    Ad, Bd = zero_order_hold(A, B, dt)
    assert abs(np.linalg.eigvals(Ad - Bd @ sampled_gain(A, B, 1, 1, dt))).max() < 1


def test_other_refusals():
    with pytest.raises(RiccatiError, match="don't reach"):
        sampled_gain(np.diag([1, -1]), [0, 1], 1, 1, 0.1)
    with pytest.raises(InputError, match="dt is 0"):
        sampled_gain(1, 1, 1, 1, 0)


@pytest.mark.parametrize("stabilisable", [True, False])
@pytest.mark.parametrize("cross", [0, 1])
def test_finite_horizons_match_the_riccati_recursion(stabilisable, cross):
    rng = np.random.default_rng(0)
    U = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    A, B = U * [1.1, 1.02, 0.9, -0.3] @ U.T, U @ [[stabilisable, 0], [1, 0], [1, 1], [0, 2]]
    Q, R, S = np.eye(4), np.diag([1.0, 2]), 0.3 * cross * rng.normal(size=(4, 2))
    gains = list(finite_horizon_gains(A, B, Q, R, S if cross else None))
    assert [gain.steps for gain in gains[:7]] == [1, 2, 4, 8, 16, 32, 64]
    assert gains[-1].converged == stabilisable
    for gain in islice(gains, 7):
        P = Q - S @ np.linalg.solve(R, S.T)
        for _ in range(gain.steps):
            K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + S.T)
            P = Q - S @ K - K.T @ S.T + K.T @ R @ K + (A - B @ K).T @ P @ (A - B @ K)
        assert max(distance(gain.K, K), distance(gain.P, P)) < 1e-8
    if stabilisable:
        assert distance(gains[-1].K, discrete_gain(A, B, Q, R, S)) < 1e-10
    else:  # The cost of the growing mode is out of the inputs' hands, so the gain stays moderate.
        assert max(np.linalg.norm(gain.K) for gain in gains) < 10


def test_the_units_of_the_states_do_not_matter():
    rng, S = np.random.default_rng(0), np.logspace(-6, 6, 6)
    A, B = rng.normal(size=(6, 6)), rng.normal(size=(6, 2))
    K = sampled_gain(S[:, None] * A / S, S[:, None] * B, S**-2, 1, 0.2)
    assert distance(K * S, sampled_gain(A, B, 1, 1, 0.2)) < 1e-9

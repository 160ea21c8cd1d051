import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

from sdre_id.errors import InputError, RiccatiError, SizeError
from sdre_id.riccati import (
    GainSolver,
    input_weight,
    lqr_gain,
    solve_care,
    stabilisability,
    state_weight,
)

OSCILLATOR = np.array([[0.0, 2], [-2, 0]])
SOLVERS = pytest.mark.parametrize("gain", [lqr_gain, lambda *problem: solve_care(*problem).K])


def rotated(A, B, Q, seed):
    """The same problem in other coordinates, where rounding blurs its structure."""
    U = np.linalg.qr(np.random.default_rng(seed).normal(size=A.shape))[0]
    return U @ A @ U.T, U @ B, U @ Q @ U.T


@SOLVERS
@pytest.mark.parametrize(
    ("A", "B", "Q", "reason"),
    [
        (linalg.block_diag(OSCILLATOR, 0.5), [0, 0, 1], np.eye(3), "don't reach .* 0 ± 2i"),
        (np.diag([1.0, -1]), [0, 1], np.eye(2), "don't reach .* eigenvalue 1\\."),
        (np.eye(2), [1, 1], np.eye(2), "don't reach"),
        (np.array([[0, 1], [-4, 0.2]]), [0, 0], np.eye(2), "don't reach"),
        (linalg.block_diag([[0, 1], [-4, 0.2]], -1), [0, 0, 0], np.eye(3), "don't reach"),
        (np.zeros((1, 1)), [0], np.eye(1), "don't reach"),
        (OSCILLATOR, [0, 1], np.zeros((2, 2)), "no weight .* 0 ± 2i"),
        (linalg.block_diag(OSCILLATOR, 0.5), [0, 1, 1], np.diag([0, 0, 1]), "no weight"),
        (np.eye(2, k=1), [0, 1], np.diag([0, 1]), "no weight"),
        (np.eye(4, k=1), [0, 0, 0, 1], np.diag([0, 0, 0, 1]), "no weight"),
    ],
)
def test_no_stabilising_solution_is_refused(gain, A, B, Q, reason):
    with pytest.raises(RiccatiError, match=reason):
        gain(A, B, Q, 1)
    for seed in range(20):
        with pytest.raises(RiccatiError):
            gain(*rotated(A, np.array(B), Q, seed), 1)


@SOLVERS
@pytest.mark.parametrize(
    ("A", "B", "Q", "K"),
    [
        (2, 1, 0, [[4]]),
        (-2, 1, 0, [[0]]),
        ([[0, 1], [0, 0]], [0, 1], [4, 0], [[2, 2]]),
        ([[0, 1], [0, 0]], [0, 1], [1, 2], [[1, 2]]),  # a double closed-loop pole
        ([[0, 1], [-4, -1]], [0, 0], 1, [[0, 0]]),
        (np.diag([-1, -2]), [1, 0], [0, 1], [[0, 0]]),
        (np.zeros((3, 3)), np.eye(3), 4, 2 * np.eye(3)),
        (
            -np.eye(2),
            np.eye(2),
            [[3, 1 + 4.4e-16], [1, 3]],
            linalg.sqrtm([[4, 1], [1, 4]]) - np.eye(2),
        ),
    ],
)
def test_known_gains(gain, A, B, Q, K):
    assert np.allclose(gain(A, B, Q, 1), K, rtol=1e-9, atol=1e-12)


def test_carex(data):
    examples = np.load(data / "carex.npz")
    for name in sorted({key.split("/")[0] for key in examples}):
        A, B, Q, R = (examples[f"{name}/{part}"] for part in "ABQR")
        if name in ("2.5", "2.8"):
            with pytest.raises(RiccatiError):
                solve_care(A, B, Q, R)
            continue
        solution = solve_care(A, B, Q, R)
        P = solution.P
        terms = A.T @ P, P @ A, -P @ B @ np.linalg.solve(R, B.T @ P), Q
        assert np.linalg.norm(sum(terms)) < 1e-8 * sum(map(np.linalg.norm, terms)), name
        assert solution.residual < 1e-8, name
        assert np.linalg.eigvals(A - B @ solution.K).real.max() < 0, name
        if f"{name}/X" in examples:
            assert np.linalg.norm(P - examples[f"{name}/X"]) < 1e-7 * np.linalg.norm(P), name
        if name not in ("1.3", "1.4"):  # Their Q is indefinite.
            for form in np.asarray, sparse.csr_array:
                error = np.linalg.norm(lqr_gain(form(A), B, form(Q), R) - solution.K)
                assert error < 1e-6 * np.linalg.norm(solution.K), name


@given(st.integers(1, 14), st.integers(1, 4), st.integers(0, 10**6))
def test_random_problems_match_scipy(n, m, seed):
    rng = np.random.default_rng(seed)
    A, B, C, D = (rng.normal(size=shape) for shape in [(n, n), (n, m), (n, n), (m, m)])
    problem = A - np.eye(n), B, C @ C.T, D @ D.T + 0.1 * np.eye(m)
    kept = [matrix.copy() for matrix in problem]
    K = np.linalg.solve(problem[3], B.T @ linalg.solve_continuous_are(*problem))
    for ours in solve_care(*problem).K, lqr_gain(*problem):
        assert np.linalg.norm(ours - K) < 1e-6 * np.linalg.norm(K)
    assert all(map(np.array_equal, problem, kept))


@SOLVERS
@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ((-3, 1, 1, -1), "R is -1"),
        ((-3, [1, 1], 1, [[1, 2], [2, 1]]), "R has the eigenvalue -1"),
        ((np.eye(2), [1, 2, 3], 1, 1), "B has shape"),
        ((np.eye(2), [1, 2], [[1, 1], [0, 1]], 1), "Q differs from its transpose"),
        ((np.eye(2), [1, 2], [1, 2, 3], 1), "Q has shape"),
        ((np.nan, 1, 1, 1), "A is nan"),
    ],
)
def test_bad_input_is_named(gain, problem, message):
    with pytest.raises(InputError, match=message):
        gain(*problem)


def test_only_the_full_solver_takes_an_indefinite_weight():
    assert np.isclose(solve_care(-2, 1, -3, 1).P, -1)
    with pytest.raises(InputError, match="Q has the diagonal entry -3"):
        lqr_gain(-2, 1, -3, 1)


def test_a_dense_solution_that_cannot_fit_is_refused():
    with pytest.raises(SizeError, match="lqr_gain"):
        solve_care(-sparse.eye_array(10**5), np.ones(10**5), 1, 1)


def test_hautus_margin():
    assert stabilisability(-np.eye(2), [0, 0]) == np.inf
    assert stabilisability(np.diag([1, -9]), [0.01, 0]) == pytest.approx(0.01)
    assert stabilisability(linalg.block_diag(OSCILLATOR, 0.5), [0, 0, 1]) < 1e-14
    assert stabilisability(np.eye(2), [1, 1]) < 1e-14


def test_gains_need_neither_control_nor_slycot():
    script = """
import sys
sys.modules["slycot"] = None
from sdre_id.riccati import lqr_gain, solve_care
assert abs(lqr_gain(2, 1, 0, 1) - 4) < 1e-9 and "control" not in sys.modules
assert abs(solve_care(2, 1, 0, 1).P - 4) < 1e-9
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@SOLVERS
def test_a_slow_mode_that_the_input_barely_reaches(gain):
    """With Q = 0 the gain mirrors the unstable pole a, so its entry is 2a/b."""
    A, B = np.diag([1e-3, -1, -100]), [1e-9, 1, 1]
    assert np.allclose(gain(A, B, 0, 1), [[2e6, 0, 0]], rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [2, 6, 40, 120])
@pytest.mark.parametrize("reach", [1e-9, 1e-12, 1e-14])
def test_a_mode_that_is_barely_reached_is_not_refused(form, n, reach):
    A, B = np.diag(np.r_[1, -np.arange(1.0, n)]), np.r_[reach, np.ones(n - 1)]
    K = solve_care(A, B, 1, 1).K
    assert np.linalg.norm(K) > 1 / reach
    assert np.linalg.norm(lqr_gain(form(A), B, 1, 1) - K) < 1e-6 * np.linalg.norm(K)
    with pytest.raises(RiccatiError, match="don't reach"):
        lqr_gain(form(A), B * (B == 1), 1, 1)


def test_the_warning_filters_are_never_touched(monkeypatch):
    """They belong to the whole process, so a change from one thread would reach the others."""
    solve_care(2, 1, 0, 1)
    monkeypatch.setattr(warnings, "catch_warnings", None)
    with pytest.raises(RiccatiError):
        solve_care(OSCILLATOR, [0, 1], 0, 1)
    assert solve_care(2, 1, 0, 1).P.item() == pytest.approx(4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [6, 60])
@given(seed=st.integers(0, 10**6))
def test_a_weight_that_was_computed_in_single_precision(form, n, seed):
    rng = np.random.default_rng(seed)
    C, D, B = rng.normal(size=(2, n)), np.diag([1.3, 2.7]), rng.normal(size=n)
    units = np.logspace(-6, 6, n)
    exact = solve_care(-np.eye(n), B, C.T @ D @ C, 1).K
    for S in np.ones(n), units:
        single = (C / S).astype(np.float32)
        K = lqr_gain(-np.eye(n), S * B, form(single.T @ D.astype(np.float32) @ single), 1)
        assert np.linalg.norm(K * S - exact) < 1e-3 * np.linalg.norm(exact)


def test_a_negative_weight_is_not_hidden_by_a_large_one():
    with pytest.raises(InputError, match="negative eigenvalue"):
        state_weight(linalg.block_diag(1e8, [[1, 2], [2, 1]]), 3)


@pytest.mark.parametrize("kind", ["dense", "diagonal", "two fields"])
@pytest.mark.parametrize("n", [2, 6, 12, 160])
def test_the_units_of_the_states_do_not_matter(kind, n):
    rng = np.random.default_rng(n)
    (A, change), B = rng.normal(size=(2, n, n)) / n**0.5, rng.normal(size=(n, 1 + n // 4))
    S, form = rng.permutation(np.logspace(-6, 6, n)), np.asarray
    if kind != "dense":
        A, change = np.diag(A.diagonal()), np.diag(change.diagonal())
    if kind == "two fields":
        line = n * n / 40 * (np.eye(n // 2, k=1) + np.eye(n // 2, k=-1) - 2 * np.eye(n // 2))
        A = np.kron(line, np.diag([1, 0.5])) + np.kron(np.eye(n // 2), [[2, 1], [-3, 0]])
        B, S, form = B[:, :1], np.tile([1e-6, 1e6], n // 2), sparse.csr_array
    solver, Q, R = GainSolver(), state_weight(S**-2, n), input_weight(1, B.shape[1])
    for t in 0, 0.01, 0.3:
        P = linalg.solve_continuous_are(A + t * change, B, np.eye(n), R)
        equation = form(S[:, None] * (A + t * change) / S), S[:, None] * B, Q, R
        gain = solver.solve(*equation)
        others = [] if t else [lqr_gain(*equation), solve_care(*equation).K]
        for K in gain.K, *others:
            assert np.linalg.norm(K * S - B.T @ P) < 1e-6 * np.linalg.norm(B.T @ P)
        assert np.linalg.norm(S * (gain.P @ S) - P.sum(1)) < 1e-5 * np.linalg.norm(P.sum(1))
        assert gain.fallback is None


def test_the_remedy_for_a_refusal_leads_to_a_solution():
    for A, Q, reason in (OSCILLATOR, 0, "no weight"), (-np.eye(2), -9, "no lower bound"):
        with pytest.raises(RiccatiError, match=f"{reason}.* positive definite Q"):
            solve_care(A, [0, 1], Q, 1)
        assert solve_care(A, [0, 1], 1, 1).residual < 1e-14
    with pytest.raises(RiccatiError, match="raise Q"):
        solve_care(OSCILLATOR, [0, 1], 1e-16, 1)
    assert solve_care(OSCILLATOR, [0, 1], 1e-8, 1).residual < 1e-14

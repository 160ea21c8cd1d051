import numpy as np
import pytest
from scipy import sparse

from sdre_id.linalg import solve_closed_loop

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.dia_array, sparse.csr_array])


def error(form, A, B, K, x, dt):
    exact = np.linalg.solve(np.eye(len(x)) - dt * (A - B @ K), x)
    return np.linalg.norm(solve_closed_loop(form(A), B, K, x, dt) - exact) / np.linalg.norm(exact)


@FORMS
@pytest.mark.parametrize("offset", [1, 29])
@pytest.mark.parametrize("m", [1, 3])
def test_matches_numpy(form, offset, m):
    rng = np.random.default_rng(0)
    A = np.diag(rng.normal(size=60)) + np.eye(60, k=offset) - 2 * np.eye(60, k=-offset)
    given = A, rng.normal(size=(60, m)), rng.normal(size=(m, 60)), rng.normal(size=60)
    kept = [part.copy() for part in given]
    assert error(form, *given, 0.1) < 1e-12
    assert all(map(np.array_equal, given, kept))


@FORMS
@pytest.mark.parametrize("gap", [0, 1e-15, 1e-12, 1e-9, -1e-8, 1e-6])
def test_an_open_loop_eigenvalue_at_one_over_dt(form, gap):
    A = np.diag([8 * (1 + gap), -1, -2]) + np.eye(3, k=1)
    assert error(form, A, np.ones((3, 1)), np.array([[20.0, 1, 0]]), np.ones(3), 1 / 8) < 2e-7

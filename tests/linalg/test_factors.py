import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdre_id.linalg import GeneralSparse, Resolvents, as_band, factorize

N = 130
PATTERNS = {
    "diagonal": [0],
    "upwind": [0, 1],
    "tridiagonal": [-1, 0, 1],
    "wide": [-3, -1, 0, 2],
    "periodic": [1 - N, -1, 0, 1, N - 1],
    "two-dimensional": [-40, -1, 0, 1, 40],
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("form", ["todia", "tocsr", "tocoo", "toarray"])
@pytest.mark.parametrize("shift", [0, -1.5, 1 + 2j])
def test_solves_match_numpy(pattern, form, shift):
    rng = np.random.default_rng(0)
    offsets = PATTERNS[pattern]
    data = rng.normal(size=(len(offsets), N)) + 4 * (np.array(offsets) == 0)[:, None]
    A = sparse.dia_array((data, offsets), shape=(N, N))
    shifted = A.toarray() - shift * np.eye(N)
    factors = factorize(getattr(A, form)(), shift)
    for b in rng.normal(size=N), rng.normal(size=(N, 3)), rng.normal(size=(N, 1)) * (1 + 1j):
        kept = b.copy()
        assert np.allclose(factors.solve(b), np.linalg.solve(shifted, b))
        assert np.allclose(factors.solve(b, transpose=True), np.linalg.solve(shifted.T, b))
        assert np.array_equal(b, kept)
    assert np.array_equal(A.toarray() - shift * np.eye(N), shifted)


@given(st.integers(1, 7), st.integers(0, 1000))
def test_any_small_pattern(n, seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.4)
    b = rng.normal(size=n)
    x = factorize(sparse.dia_array(A), 9.0).solve(b)
    assert np.allclose(A @ x - 9 * x, b)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_singular_matrix_is_refused(pattern):
    offsets = PATTERNS[pattern]
    data = np.ones((len(offsets), N))
    data[:, 50] = 0
    A = sparse.dia_array((data, offsets), shape=(N, N))
    for matrix in A, A.toarray():
        with pytest.raises(np.linalg.LinAlgError):
            factorize(matrix)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_many_shifts_at_once(pattern):
    rng = np.random.default_rng(1)
    offsets, shifts = PATTERNS[pattern], np.array([5 + 1j, 7 + 2j, 9 + 9j])
    A = sparse.dia_array((rng.normal(size=(len(offsets), N)), offsets), shape=(N, N))
    b, shifted = rng.normal(size=(2, 3, N)) + 0j, A.toarray() - shifts[:, None, None] * np.eye(N)
    resolvents = Resolvents(as_band(A) or GeneralSparse(A), shifts)
    assert np.allclose(np.matvec(shifted, resolvents.solve(b)), b)
    assert np.allclose(np.matvec(shifted.mT, resolvents.solve(b, transpose=True)), b)

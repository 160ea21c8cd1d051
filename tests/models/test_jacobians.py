import numpy as np
import pytest
from scipy import sparse

from sdre_id import Model, checks


@pytest.mark.parametrize("offsets", [[0], [-1, 1], [-9, 0, 9], [-89, 1, 89]])
def test_a_sparse_jacobian_takes_few_calls(offsets):
    D, calls = (
        sparse.diags_array(np.arange(1.0, len(offsets) + 1), offsets=offsets, shape=(90, 90)),
        [],
    )
    model = Model(lambda x: calls.append(1) or sparse.diags_array(np.sin(x)) @ D)
    x = np.random.default_rng(0).normal(size=90)
    exact = np.diag(np.cos(x) * (D @ x)) + np.sin(x)[:, None] * D.toarray()
    np.testing.assert_allclose(checks.dense(model.jacobian(x)), exact, atol=1e-7)
    assert len(calls) < 30


def test_a_diagonal_matrix_may_have_a_full_jacobian():
    model = Model(lambda x: x.mean() * sparse.eye_array(60))
    x = np.linspace(1, 2, 60)
    np.testing.assert_allclose(
        model.jacobian(x), x.mean() * np.eye(60) + x[:, None] / 60, atol=1e-8
    )

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from sdre_id.optimal.quadratic import minimise_quadratic


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([1e-8, 1, 1e8]))
def test_a_box_agrees_with_bounded_least_squares_in_any_units(seed, k, unit):
    rng = np.random.default_rng(seed)
    E, f = rng.normal(size=(k + 3, k)), 3 * rng.normal(size=k + 3)
    low, high = -rng.uniform(size=k), np.where(rng.uniform(size=k) < 0.3, np.inf, 0.2)
    expected = lsq_linear(E, f, (low, high), method="bvls").x
    found = minimise_quadratic(E.T @ E, -unit * E.T @ f, np.eye(k), unit * low, unit * high)[0]
    np.testing.assert_allclose(found / unit, expected, atol=1e-8)


def test_equal_bounds_give_the_projection_on_a_plane():
    two = np.array([2.0])
    found = minimise_quadratic(np.eye(2), np.zeros(2), np.array([[1.0, 1]]), two, two)[0]
    np.testing.assert_allclose(found, [1, 1])


@pytest.mark.parametrize("C", [[[1.0], [1]], [[0.0], [0]]])
def test_contradictory_constraints_are_refused(C):
    with pytest.raises(np.linalg.LinAlgError):
        minimise_quadratic(np.eye(1), np.zeros(1), np.array(C), np.array([0, 2]), np.array([1, 3]))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdre_id.errors import InputError
from sdre_id.identification import BayesianRegression, PublishedIdentifier


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 5))
def test_any_batching_gives_the_closed_form(seed, p, batches):
    rng = np.random.default_rng(seed)
    X, y, mean = rng.normal(size=(20, p)), rng.normal(size=20), rng.normal(size=p)
    root = rng.normal(size=(p, p))
    prior = root @ root.T + np.eye(p)
    regression = BayesianRegression(mean, prior, sigma=0.3)
    for rows in np.array_split(np.arange(20), batches):
        regression.update(X[rows], y[rows])
    covariance = np.linalg.inv(X.T @ X / 0.09 + np.linalg.inv(prior))
    expected = covariance @ (X.T @ y / 0.09 + np.linalg.solve(prior, mean))
    np.testing.assert_allclose(regression.covariance, covariance, atol=1e-12)
    np.testing.assert_allclose(regression.mean, expected, atol=1e-10)


def test_nearly_equal_rows_keep_their_difference():
    regression = BayesianRegression(np.zeros(3), 1, sigma=1e-9)
    regression.update([1, 1, 1], 0)
    regression.update([1, 1, 1 + 1e-9], 0)
    np.testing.assert_allclose(regression.std**2, [0.625, 0.625, 0.5], rtol=1e-5)


def test_sigma_is_estimated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) * [1e-6, 1, 1e6]
    truth = np.array([2e6, -1, 3e-6])
    regression = BayesianRegression(np.zeros(3), 1e16)
    regression.update(X, X @ truth + 0.05 * rng.normal(size=2000))
    assert regression.sigma == pytest.approx(0.05, rel=0.05)
    assert (np.abs(regression.mean - truth) < 4 * regression.std).all()


@pytest.mark.parametrize("sigma", [0.1, None])
@pytest.mark.parametrize(("size", "steps"), [(0, 100_000), (1e-12, 2000)])
def test_forgetting_in_silence_keeps_the_estimate(sigma, size, steps):
    rng = np.random.default_rng(0)
    regression = BayesianRegression([0, 0], 100, sigma=sigma, forgetting=0.9)
    X = rng.normal(size=(30, 2))
    regression.update(X, X @ [2, -1])
    before = regression.mean
    for row in size * rng.normal(size=(steps, 2)):
        regression.update(row, row @ before)
    np.testing.assert_allclose(regression.mean, before, atol=1e-6)
    assert np.linalg.eigvalsh(regression.covariance).max() <= 100 * (1 + 1e-9)


def test_forgetting_follows_a_change():
    rng = np.random.default_rng(0)
    regression = BayesianRegression([0], 100, sigma=0.1, forgetting=0.8)
    for truth in [1] * 50 + [3] * 50:
        regression.update(x := rng.normal(size=(5, 1)), truth * x[:, 0])
    assert regression.mean == pytest.approx([3], abs=1e-3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: BayesianRegression([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: BayesianRegression([0, 0], [1, 1, 1]), "covariance"),
        (lambda: BayesianRegression([0], 1, sigma=0), "sigma"),
        (lambda: BayesianRegression([0], 1, forgetting=1.1), "forgetting"),
        (lambda: BayesianRegression([0, 0], 1).update([[1, 2, 3]], [1]), "X has shape"),
        (lambda: BayesianRegression([0], 1).update([[1]], [np.nan]), "y is nan"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_the_published_regression_is_exact_on_its_own_step_and_freezes(wave, tools):
    identifier = PublishedIdentifier(wave.library, wave.B)
    assert identifier.posterior.mean == pytest.approx([1, 0, 0, 0, 0, 0, 0])
    tools.stream(identifier, wave.exact, wave.inputs, wave.dt)
    assert identifier.frozen
    np.testing.assert_allclose(identifier.posterior.mean, wave.truth, atol=1e-6)


def test_the_published_regression_is_confidently_wrong_on_a_real_plant(wave, tools):
    identifier = PublishedIdentifier(wave.library, wave.B, tol_mu=0)
    tools.stream(identifier, wave.real, wave.inputs, wave.dt)
    assert not identifier.frozen
    assert (np.abs(identifier.posterior.mean - wave.truth) / identifier.posterior.std).max() > 100


def test_rows_with_unit_errors_give_the_same_belief_and_its_marginals():
    rng = np.random.default_rng(0)
    rows, mean, std = rng.normal(size=(9, 4)), rng.normal(size=3), np.array([0.1, 1, 10])
    taught = BayesianRegression(mean, std**2, sigma=1)
    taught.update(rows[:, :-1], rows[:, -1])
    belief = BayesianRegression.from_rows(mean, std, rows[:2], rows[2:])
    np.testing.assert_allclose(belief.mean, taught.mean)
    R, m = belief.factor[1:-1, 1:-1], belief.mean
    np.testing.assert_allclose(np.linalg.inv(R.T @ R), taught.covariance[1:, 1:])
    chi_square = ((rows @ [*m, -1]) ** 2).sum() + (((m - mean) / std) ** 2).sum()
    assert belief.factor[-1, -1] ** 2 == pytest.approx(chi_square)

"""Files that each release wrote still open. Add files for a new version; never rewrite these."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from sdre_id import Library, OnlineRLController, Problem, Result, Term, problems

VERSION_1, VERSION_2 = (Path(__file__).parent / f"version_{number}" for number in (1, 2))
PROBLEM = problems.allen_cahn(15).replace(limits=(-0.8, 0.8), target=0.05, t_end=0.12)
CONTROLLERS = {
    "online": OnlineRLController.from_problem,
    "published": OnlineRLController.as_published,
}
GROWTH = Problem(
    Library([Term("growth", A=1)], states=1),
    {"growth": 0.5},
    B=1,
    x0=1,
    R=0.2,
    dt=0.1,
    t_end=0.5,
    ranges={"growth": (-1, 1)},
    limits=(-4, 4),
    make_plant=problems.implicit_euler_plant,
)
TRAINING = {"episodes": 6, "warmup": 2, "updates": 2, "parallel": 2, "generated": 4, "trunk": (4,)}


@pytest.mark.parametrize(
    ("folder", "plant"), [(VERSION_1, "unknown"), (VERSION_2, "implicit Euler")]
)
def test_a_result_opens_whole(folder, plant):
    result = Result.load(folder / "result.npz")
    errors = result.states[1:] - result.targets
    costs = 0.01 * ((errors**2).sum(axis=1) / 14 + 0.01 * result.inputs[:, 0] ** 2)
    np.testing.assert_allclose(result.step_costs, costs)
    np.testing.assert_allclose(result.means[-1], result.true_coefficients[-1], atol=1e-3)
    assert result.terms == list(problems.SEVEN_TERMS)
    assert result.limits.tolist() == [[-0.8], [0.8]]
    assert result.events[0][0] == 0
    assert f"plant: {plant}" in str(result)
    assert result.diagnostics["saturated"].shape == (12,)


@pytest.mark.parametrize("folder", [VERSION_1, VERSION_2])
@pytest.mark.parametrize("name", CONTROLLERS)
def test_a_controller_continues(name, folder):
    """Each was saved after the first six steps of the stored result."""
    result = Result.load(folder / "result.npz")
    controller = CONTROLLERS[name](PROBLEM).restore(folder / f"{name}.npz")
    for k in range(6, 12):
        np.testing.assert_allclose(controller.posterior.mean, result.true_coefficients[k], atol=0.1)
        u = controller.step(result.states[k], applied=result.inputs[k - 1])
        assert u == pytest.approx(result.inputs[k], rel=0.2)


def test_a_training_run_opens(tmp_path):
    pytest.importorskip("torch")
    from sdre_id.hyperl import History, Policy, train

    folder = shutil.copytree(VERSION_1 / "training", tmp_path / "run")
    policy, history = Policy.load(folder / "policy.npz"), History.load(folder / "history.npz")
    resumed = train(GROWTH, folder=folder, progress=False, **TRAINING)
    assert len(history.training) == 6
    assert np.array_equal(resumed.history.training, history.training)
    assert resumed.policy.controller(0.5).step([1]) == policy.controller(0.5).step([1])

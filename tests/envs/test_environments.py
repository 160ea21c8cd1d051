import numpy as np
import pandas as pd
import pytest

gymnasium = pytest.importorskip("gymnasium")

from gymnasium.utils.env_checker import check_env  # noqa: E402

from sdre_id import SDREController, SdreIdError, envs, problems, simulate  # noqa: E402

IDS = [
    f"sdre_id/{name}-v0"
    for name in ("KuramotoSivashinsky", "NavierStokes", "AllenCahn", "Burgers", "KdV")
]


def play(env, actions, **reset):
    env.reset(**reset)
    steps = [env.step(action) for action in actions]
    assert [step[3] for step in steps] == [False] * (len(steps) - 1) + [True]
    assert not any(step[2] for step in steps)
    return sum(step[1] for step in steps)


def quick(name):
    return {"settling": 5} if "Kuramoto" in name else {}


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", IDS)
def test_gymnasium_accepts_it(name):
    check_env(gymnasium.make(name, **quick(name)).unwrapped)


@pytest.mark.parametrize("name", IDS)
def test_batched_form_equals_single_environments(name):
    batch = gymnasium.make_vec(name, 3, **quick(name))
    assert isinstance(batch, envs.BatchedEnv)
    starts, info = batch.reset(seed=1)
    batch.action_space.seed(0)
    actions = batch.action_space.sample()
    states, rewards, *_ = batch.step(actions)
    single = gymnasium.make(name)
    for i in range(3):
        single.reset(options={"mu": info["mu"][i], "start": starts[i]})
        state, reward, *_ = single.step(actions[i])
        assert state == pytest.approx(states[i], abs=1e-12)
        assert reward == pytest.approx(rewards[i])


def test_uncontrolled_kuramoto_sivashinsky_has_the_calibration_return():
    task = envs.KuramotoSivashinsky()
    assert task.run(task.baseline, task.training_mu).returns.mean() == pytest.approx(-1980, rel=0.1)


@pytest.mark.parametrize(
    ("start", "mu", "replay", "constant"),
    [
        ((0, 0), 0.1, -1.327, -8.554),
        ((0, 0), 0.025, -6.373, -14.743),
        ((2, -1), 0.1, -2.751, -10.058),
        ((4, 1), 0.01, -24.714, -31.239),
    ],
)
def test_navier_stokes_has_the_calibration_returns(start, mu, replay, constant):
    env, options = gymnasium.make("sdre_id/NavierStokes-v0"), {"mu": mu, "start": start}
    speeds = 4 - 0.01 * np.arange(1, 200)
    assert play(env, speeds, options=options) == pytest.approx(replay, abs=1e-3)
    assert play(env, [2] * 199, options=options) == pytest.approx(constant, abs=1e-3)


def test_kuramoto_sivashinsky_steps_like_its_problem_and_rewards_the_state_before():
    problem, env = problems.kuramoto_sivashinsky(mu=-0.1, seed=3), envs.Env("kuramoto_sivashinsky")
    env.reset(options={"mu": -0.1, "start": problem.x0})
    x, reward, *_ = env.step(np.full(8, 7))  # clipped to 1
    assert x == pytest.approx(problem.plant(problem.x0, np.ones(8)), abs=1e-12)
    assert reward == pytest.approx(-np.mean(problem.x0**2) - 0.1)


def test_printed_forms():
    env = envs.Env(envs.KuramotoSivashinsky.as_printed(), mu=1e-3)
    env.reset(options={"start": np.zeros(64)})
    x = env.step(np.zeros(8))[0]
    assert x == pytest.approx(-2e-4 * np.cos(4 * np.pi * np.arange(64) / 64), abs=6e-6)
    assert env.step(np.ones(8))[1] == pytest.approx(-0.5 * x @ x - 0.4)

    task = envs.NavierStokes.as_printed()
    assert task.reference[-1, 0, 10] == pytest.approx([3 - 5 * 0.199, 0])
    assert not task.reference[:, -1].any()


def test_a_problem_returns_minus_its_cost():
    problem = problems.allen_cahn(21).replace(target=0.1)
    varied = problem.replace(coefficients=problem.coefficients | {"y": 12.5})
    result = simulate(varied, SDREController.from_problem(varied))
    env = envs.Env(problem, limits=(-9, 9))
    assert play(env, result.inputs, options={"mu": {"y": 12.5}}) == pytest.approx(-result.cost)


def test_evaluation_draws_other_mu_than_training():
    task, rng = envs.NavierStokes(), np.random.default_rng(0)
    assert set(task.draw(rng, 200).flat) == {0.01, 0.025, 0.05, 0.075, 0.1}
    unseen = task.draw(rng, 2000, evaluation=True)
    assert (unseen.min(), unseen.max()) == pytest.approx((0.009, 0.12), abs=1e-3)


def test_batched_form_starts_new_episodes_by_itself():
    batch = envs.BatchedEnv(problems.allen_cahn(11).replace(t_end=0.02), 2, limits=(-1, 1))
    batch = gymnasium.wrappers.vector.RecordEpisodeStatistics(batch)
    start, first = batch.reset(seed=0)
    steps = [batch.step(np.ones((2, 1))) for _ in range(4)]
    assert [step[3].all() for step in steps] == [False, True, False, False]
    assert steps[1][4]["episode"]["r"] == pytest.approx(steps[0][1] + steps[1][1])
    assert (steps[2][0] == start).all()
    assert not steps[2][1].any()
    assert (steps[2][4]["mu"] != first["mu"]).all()


def test_bad_input_is_explained_and_loses_nothing():
    env = envs.Env("navier_stokes")
    with pytest.raises(SdreIdError, match="call reset"):
        env.step(1)
    x, _ = env.reset(seed=0)
    x[:] = np.nan  # the caller's copy
    for options, message in [
        ({"nu": 0.1}, "'mu', 'start'"),
        ({"mu": [0.1, 0.2]}, "2 episodes"),
        ({"mu": -1}, "viscosity"),
        ({"start": np.zeros(5)}, "start has shape"),
    ]:
        with pytest.raises(SdreIdError, match=message):
            env.reset(options=options)
    with pytest.raises(SdreIdError, match="action is nan"):
        env.step(np.nan)
    fresh = envs.Env("navier_stokes")
    fresh.reset(seed=0)
    assert env.step(1)[1] == fresh.step(1)[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ranges": None}, "no ranges"),
        ({"limits": None}, "finite limits"),
        ({"limits": (0, np.inf)}, "finite limits"),
        ({"plant": lambda x, u: x}, "ignore mu"),
        ({"sensor": lambda x: x}, "whole state"),
    ],
)
def test_unsuitable_problems_are_refused(changes, message):
    with pytest.raises(SdreIdError, match=message):
        envs.Env(problems.allen_cahn(11).replace(**{"limits": (-1, 1)} | changes))


@pytest.mark.parametrize("name", IDS[:3])
def test_stable_baselines_trains_on_it(name):
    sb3 = pytest.importorskip("stable_baselines3")
    env = gymnasium.make(name, **quick(name))
    options = {"buffer_size": 100, "learning_starts": 20, "policy_kwargs": {"net_arch": [8]}}
    model = sb3.TD3("MlpPolicy", env, batch_size=8, seed=0, device="cpu", **options)
    x = env.reset(seed=0)[0]
    before = model.predict(x, deterministic=True)[0]
    after = model.learn(40).predict(x, deterministic=True)[0]
    assert after in env.action_space
    assert (after != before).any()


@pytest.mark.parametrize("name", IDS)
def test_the_episode_length_is_registered(name):
    env = gymnasium.make(name, render_mode=None)
    assert env.spec.max_episode_steps == env.unwrapped.task.steps


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_batch_takes_gymnasiums_options(mode):
    batch = gymnasium.make_vec(IDS[2], 2, mode, render_mode=None, max_episode_steps=2)
    first, _ = batch.reset(seed=0)
    steps = [batch.step(np.zeros((2, 1))) for _ in range(5)]
    assert [step[3].all() for step in steps] == [False, True, False, False, True]
    np.testing.assert_array_equal(steps[2][0], first)


def test_mu_is_read_by_its_labels():
    ranges = pd.DataFrame({"y": [9, 13], "y_xx": [0.5, 1.5]})
    task = envs.make_task(problems.allen_cahn(11).replace(ranges=ranges), limits=(-1, 1))
    table = pd.DataFrame({"y_xx": [1, 1.2], "y": [10, 12]})
    assert task.read_mu(table).tolist() == [[10, 1], [12, 1.2]]
    assert task.read_mu(table.iloc[1]).tolist() == [[12, 1.2]]


def test_a_fixed_plant_is_refused_and_the_remedy_works():
    problem = problems.allen_cahn(11).replace(plant=lambda x, u: x, limits=(-1, 1))
    with pytest.raises(SdreIdError, match="plant=None, make_plant=f"):
        envs.Env(problem)

    def f(problem):
        return lambda x, u: problem.coefficients["y"] * x

    env = envs.Env(problem.replace(plant=None, make_plant=f), mu=10)
    env.reset()
    np.testing.assert_allclose(env.step([0])[0], 10 * problem.x0)

"""TD3 against Stable-Baselines3, and the batched environments against the published steppers."""

import time
from functools import partial

import numpy as np
import stable_baselines3 as sb3
import torch
from limits import AuthorsPlant
from stable_baselines3.common.vec_env import DummyVecEnv
from threadpoolctl import threadpool_limits
from timing import best_time, duration, table

from sdre_id.envs import BatchedEnv, Env, KuramotoSivashinsky, NavierStokes
from sdre_id.hyperl import AGENTS, Settings, train
from sdre_id.hyperl.td3 import TD3
from sdre_id.plants import CavityPlant
from sdre_id.problems import kuramoto_sivashinsky

COMPACT = Settings()


class JacobiCavity(CavityPlant):
    """PDEControlGym's pressure solve: 2000 Jacobi sweeps."""

    def pressure(self, source):
        p, source = np.zeros((self.points, self.points)), self.spacing**2 * source
        for _ in range(2000):
            p[1:-1, 1:-1] = (p[1:-1, 2:] + p[1:-1, :-2] + p[2:, 1:-1] + p[:-2, 1:-1] - source) / 4
            p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
            p[0], p[-1] = p[1], p[-2]
        return p


def environments():
    peers = [
        (KuramotoSivashinsky(), "30 FFT substeps", AuthorsPlant(kuramoto_sivashinsky(mu=0.1))),
        (NavierStokes(), "2000 Jacobi sweeps", JacobiCavity(0.1)),
    ]
    for task, name, peer in peers:
        for count in (1, COMPACT.parallel, 100):
            env = BatchedEnv(task, count, mu=0.1)
            u = np.random.default_rng(0).uniform(*task.limits, env.action_space.shape)
            x = env.reset(seed=0)[0][0]
            difference = np.abs(env.step(u)[0][0] - peer(x, u[0])).max()
            ours = best_time(partial(env.step, u), repeats=100) / count
            theirs = best_time(partial(peer, x, u[0]), repeats=100, budget=0.3)
            times = duration(ours), name, duration(theirs)
            yield task.name, count, *times, theirs / ours, difference


def training(task):
    """Train both for two rounds of the compact preset, the first with random actions."""
    count = COMPACT.parallel
    start = time.perf_counter()
    train(task, "td3_no_mu", episodes=2 * count, warmup=count, evaluations=1, progress=False)
    ours = time.perf_counter() - start

    start = time.perf_counter()
    peer = sb3.TD3(
        "MlpPolicy",
        DummyVecEnv([partial(Env, task)] * count),
        buffer_size=COMPACT.buffer,
        learning_starts=count * task.steps - 1,
        batch_size=COMPACT.batch,
        train_freq=task.steps,
        gradient_steps=count * COMPACT.updates,
        policy_kwargs={"net_arch": [COMPACT.hidden] * 2},
        device="cpu",
    ).learn(2 * count * task.steps)
    theirs = time.perf_counter() - start
    assert peer._n_updates == 2 * count * COMPACT.updates
    return peer, [(2 * count, peer._n_updates, duration(ours), duration(theirs), theirs / ours)]


def updates(task, peer, count=20):
    rng = np.random.default_rng(0)
    episodes = task.run(task.baseline, task.draw(rng, COMPACT.parallel))
    calls = {"Stable-Baselines3": partial(peer.train, count, COMPACT.batch)}
    for agent, name in AGENTS.items():
        learner = TD3(task, agent, COMPACT, seed=0, device=torch.device("cpu"))
        learner.remember(episodes)
        calls[name] = partial(learner.learn, rng, count)
    rounds = [[best_time(call, repeats=1) / count for call in calls.values()] for _ in range(15)]
    times = dict(zip(calls, np.min(rounds, axis=0), strict=True))
    return [(name, duration(t), t / times[AGENTS["td3"]]) for name, t in times.items()]


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    header = ["task", "batch", "ours", "peer", "its time", "speed-up", "largest difference"]
    table("Environments, for each transition", header, environments())
    task = KuramotoSivashinsky()
    peer, rows = training(task)
    header = ["episodes", "updates", "ours", "Stable-Baselines3", "speed-up"]
    table("Training plain TD3 on Kuramoto-Sivashinsky", header, rows)
    table("One update, compact preset", ["agent", "time", "over TD3 with μ"], updates(task, peer))

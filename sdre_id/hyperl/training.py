"""The training loop, and evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from .. import checks, storage
from ..checks import Array
from ..envs import Episodes, Task, make_task
from ..errors import ConvergenceError, InputError, SdreIdError, SimulationError
from ..linalg import single_thread
from ..problems import Problem
from . import settings as presets
from .checkpoints import RunFolder
from .history import History
from .policy import Policy
from .td3 import TD3

TRAINING, EVALUATION, TEST = 1, 2, 3
"""Separate streams of random numbers, so that no two uses share an episode."""
SMALL_POLICY = 1_000_000
"""Below this many weights, a policy gains nothing from a GPU when it acts, nor from threads."""


class Run(NamedTuple):
    """What training gives: the last policy, and the costs of all episodes on the way."""

    policy: Policy
    history: History


def train(
    task: str | Problem | Task,
    agent: str = "hyper_mu",
    *,
    preset: str = "compact",
    seed: int = 0,
    device: str = "cpu",
    folder: storage.PathLike | None = None,
    progress: bool = True,
    **changes: Any,
) -> Run:
    """Train one agent with TD3.

    Args:
        task: A built-in task's name, a `Problem` with ranges and limits, or a `Task`.
        agent: "td3_no_mu", "td3", "hyper_mu" or "hyper_state_mu".
        preset: "compact", for a CPU, or "paper", for a GPU.
        device: "cpu", "cuda", or another name that torch knows.
        folder: Where `checkpoint.npz`, `policy.npz` and `history.npz` go, each minute and at the
            end. The same call resumes from that checkpoint, and ends as an unbroken run would.
        changes: Any field of `Settings`, as in `episodes=300`.

    Raises:
        SimulationError: If the plant or the learning diverges, or the last save fails. Its
            `result` is the `Run` so far. A `KeyboardInterrupt` gets the same attribute.
    """
    task, settings = make_task(task), presets.preset(preset, **changes)
    agent, seed = checks.choice("agent", agent, presets.AGENTS), checks.count("seed", seed, 0)
    learner = TD3(task, agent, settings, seed=seed, device=_device(device))
    policy, history = run = Run(learner.policy, History(task.name, agent, seed))
    arguments = {"preset": preset, "seed": seed, "device": device} | changes
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    policy.origin = f"train({task.name!r}, {agent!r}, {listed})"
    files = None if folder is None else RunFolder(folder, task, learner, history)
    if files:
        files.resume()

    done = len(history.training)
    bar = tqdm(desc=agent, total=settings.episodes, initial=done, unit="ep", disable=not progress)
    try:
        with bar, _threads(policy):
            while len(history.training) < settings.episodes:
                bar.update(_round(task, learner, history))
                if len(history.evaluation):
                    latest = history.evaluation[-settings.evaluations :, 1:3].sum(1).mean()
                    bar.set_postfix_str(f"evaluation return {-latest:.4g}")
                if files:
                    files.save_if_due()
        if files:
            files.save()
    except KeyboardInterrupt as interrupt:
        interrupt.result = run  # type: ignore[attr-defined]
        raise
    except SdreIdError as error:
        raise SimulationError(
            f"Training failed after {len(history.training)} episodes: {error}\n"
            "The run so far is in this error's .result.",
            run,
        ) from error
    return run


def _round(task: Task, learner: TD3, history: History) -> int:
    """Run some episodes side by side, learn, and evaluate if that is due. Return their number."""
    settings, policy, done = learner.settings, _for_acting(learner.policy), len(history.training)
    next_evaluation = (done // settings.evaluate_every + 1) * settings.evaluate_every
    stops = (done + settings.parallel, next_evaluation, settings.warmup, settings.episodes)
    end = min(stop for stop in stops if stop > done)

    # A round's random numbers depend on its place in the run alone, so resuming repeats them.
    rng = np.random.default_rng([history.seed, TRAINING, done])
    mu = task.draw(rng, end - done)
    shape = (len(mu), task.limits.shape[1])

    def explore(k: int, x: Array) -> Array:
        if done < settings.warmup:
            return policy.inputs(rng.uniform(-1, 1, shape))
        return policy.inputs(policy.actions(x, mu) + rng.normal(0, settings.exploration, shape))

    episodes = task.run(explore, mu, seed=rng)
    learner.remember(episodes)
    history.record("training", np.arange(done, end) + 1, episodes)
    if end >= settings.warmup:
        decay = 1 - done / settings.episodes if settings.anneal else 1
        learner.learn(rng, settings.updates * len(mu), decay=decay)
        if not all(weights.isfinite().all() for weights in learner.actor_weights):
            raise ConvergenceError("The weights are no longer finite. Lower the learning rates.")
    if end in (next_evaluation, settings.episodes):
        rng = np.random.default_rng([history.seed, EVALUATION, end])
        unseen = task.draw(rng, settings.evaluations, evaluation=True)
        history.record("evaluation", end, evaluate(learner.policy, task, unseen, seed=rng))
    return end - done


def evaluate(policy: Policy, task: str | Problem | Task, mu: Any, *, seed: Any = 0) -> Episodes:
    """Run the policy without noise, one episode for each μ. `seed` draws the starts."""
    task = make_task(task)
    fits = [(x.shape, x.limits.shape[1], list(x.ranges)) for x in (policy, task)]
    if fits[0] != fits[1]:
        raise InputError(
            f"The policy's state shape, inputs and mu are {fits[0]}, and the task's are {fits[1]}; "
            "pass the task that it was trained on."
        )
    mu, policy = task.read_mu(mu), _for_acting(policy)
    return task.run(lambda k, x: policy.inputs(policy.actions(x, mu)), mu, seed=seed)


def _is_small(policy: Policy) -> bool:
    return sum(weights.numel() for weights in policy.parameters()) < SMALL_POLICY


def _for_acting(policy: Policy) -> Policy:
    """Return a small policy on the CPU, where it acts sooner than a GPU could answer."""
    return deepcopy(policy).cpu() if _is_small(policy) else policy


@contextmanager
def _threads(policy: Policy) -> Iterator[None]:
    """Keep small dense layers on one thread. More only wait, and on a busy machine for long."""
    before, small = torch.get_num_threads(), _is_small(policy)
    torch.set_num_threads(1 if small and len(policy.shape) == 1 else before)
    try:
        with single_thread() if small else nullcontext():
            yield
    finally:
        torch.set_num_threads(before)


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(
            f"device is {name!r}, which torch can't use ({error}); pass 'cpu'."
        ) from error

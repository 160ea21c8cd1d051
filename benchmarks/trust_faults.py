"""The faults of `trust.py`. Each function draws one for a case: its size, place and time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from trust_cases import Case


@dataclass(frozen=True)
class Fault:
    """What goes wrong in a run. Every controller meets the same random numbers.

    Attributes:
        about: What was drawn, in words.
        read: `read(step, x, noise, readings)` is the sample of the state x, given the white noise
            of this step and the samples so far.
        stretch: The length of each step over dt, if it varies.
        timed: Whether `step` is told the time.
        semi_implicit: Whether the plant takes one semi-implicit Euler step for each sample.
    """

    about: str = "none"
    read: Callable[..., np.ndarray] = lambda step, x, noise, readings: x + noise
    stretch: np.ndarray | None = None
    timed: bool = False
    semi_implicit: bool = False


def one_channel(random: Generator, case: Case, about: str, value, samples=np.inf) -> Fault:
    """Return the fault in which one channel reads `value(right, previous)` from some step on."""
    channel, start = random.integers(len(case.Q)), random.integers(1, case.steps // 3)

    def read(step, x, noise, readings):
        y = x + noise
        if start <= step < start + samples:
            y[channel] = value(y[channel], readings[-1][channel])
        return y

    return Fault(f"channel {channel} {about} from step {start}", read)


def glitch(random: Generator, case: Case) -> Fault:
    error = random.choice([-1, 1]) * random.uniform(1, 6) * case.size
    about = f"is off by {error:.3g} for three samples"
    return one_channel(random, case, about, lambda right, previous: right + error, samples=3)


def dead(random: Generator, case: Case) -> Fault:
    """One channel reads zero: from the first sample in half of the PDEs' runs, else from later."""
    if case.mesh and random.random() < 0.5:
        alive = np.arange(len(case.Q)) != (channel := random.integers(len(case.Q)))
        return Fault(f"channel {channel} reads 0", lambda step, x, noise, _: alive * (x + noise))
    return one_channel(random, case, "reads 0", lambda right, previous: 0)


def stuck(random: Generator, case: Case) -> Fault:
    return one_channel(random, case, "is stuck", lambda right, previous: previous)


def lagging(random: Generator, case: Case) -> Fault:
    """Every channel passes a first-order filter, after which the noise is added."""
    memory, share, filtered = random.uniform(0.3, 0.7), random.choice([0.1, 1]), None

    def read(step, x, noise, readings):
        nonlocal filtered
        filtered = memory * filtered + (1 - memory) * x if step else x
        return filtered + share * noise

    return Fault(f"a filter keeps {memory:.0%} at each sample; {share:.0%} of the noise", read)


def proportional(random: Generator, case: Case) -> Fault:
    share = random.uniform(0.01, 0.03)
    return Fault(
        f"the noise is {share:.1%} of each value",
        lambda step, x, noise, readings: x * (1 + share * noise / case.noise),
    )


def missing(random: Generator, case: Case) -> Fault:
    """Up to a tenth of the channels, and at least one, are NaN in some of the samples."""
    n, share = len(case.Q), random.uniform(0.05, 0.5)
    channels = random.choice(n, random.integers(1, n // 10 + 2), replace=False)
    lost = np.isin(np.arange(n), channels) & (random.random((case.steps, n)) < share)
    return Fault(
        f"channels {np.sort(channels)} are NaN in {share:.0%} of the samples",
        lambda step, x, noise, readings: np.where(lost[step], np.nan, x + noise),
    )


def jitter(random: Generator, case: Case, timed: bool = False) -> Fault:
    # Five lengths, since a plant computes its matrices for each.
    size = random.uniform(0.1, 0.3)
    stretch = 1 + random.choice(np.linspace(-size, size, 5), case.steps)
    return Fault(f"steps are up to {size:.0%} off dt", stretch=stretch, timed=timed)


FAULTS = {
    "glitch": glitch,
    "dead": dead,
    "stuck": stuck,
    "lagging": lagging,
    "proportional": proportional,
    "nan": missing,
    "semi-implicit": lambda random, case: Fault("a semi-implicit plant", semi_implicit=True),
    "jitter": jitter,
    "jitter-told": partial(jitter, timed=True),
}

"""The tables for the published sizes and for ODEs."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

import control
import numpy as np
import peers
from speed_cases import cubic_network, distance, mean_step, others, pendulums, published, run
from timing import best_time, duration, table

from sdre_id import (
    OnlineRLController,
    Problem,
    SDREController,
    implicit_euler,
    problems,
    simulate,
)


def mean_care(equations: list[tuple]) -> float:
    """Return the mean time of slycot's gain, on one thread, over a sample of the equations."""
    sample = equations[:: len(equations) // 8]
    with peers.POOLS.limit(limits=1):
        start = time.perf_counter()
        for equation in sample:
            peers.care(*equation)
        return (time.perf_counter() - start) / len(sample)


def online_step() -> None:
    ratios = []

    def row(problem: Problem) -> list:
        record = run(problem)
        equations = [record.dense(k) for k in range(len(record.gains))]
        with peers.POOLS.limit(limits=1):
            pairs = zip(record.gains, equations, strict=True)
            errors = [distance(K, peers.care(*equation)) for K, equation in pairs]
        # Both sides take turns and keep their best round, so a busy moment favours neither.
        rounds = [(mean_step(problem, repeats=1), mean_care(equations)) for _ in range(5)]
        ours, slycot = np.min(rounds, axis=0)
        sample = range(1, len(equations), len(equations) // 4)
        by_scipy = peers.at_best(partial(peers.care, *equations[-1], "scipy"), repeats=2)
        warm = [partial(peers.newton_kleinman, *equations[k], record.gains[k - 1]) for k in sample]
        kleinman = np.mean([peers.at_best(solve, repeats=2) for solve in warm])
        ratios.append(slycot / ours)
        seconds = map(duration, (ours, slycot, by_scipy, kleinman))
        return [problem.name, len(problem.x0), *seconds, ratios[-1], max(errors)]

    header = ["problem", "n", "our whole step", "slycot", "SciPy", "warm Newton-Kleinman"]
    header += ["slycot / ours", "largest gain error"]
    noisy = [p.replace(name=f"{p.name}, noisy").black_box(sensor_noise=0.01) for p in published()]
    table("An online step against one gain", header, map(row, published() + others() + noisy))
    print(f"\nGeometric mean over the first three: {geometric_mean(ratios[:3]):.3g}.")


def whole_runs() -> None:
    def row(problem: Problem) -> list:
        makers = lambda _: None, SDREController.from_problem, OnlineRLController.from_problem
        ours = [best_time(lambda make=make: simulate(problem, make(problem))) for make in makers]
        costs = []
        plain = peers.at_best(lambda: costs.append(peers.plain_loop(problem)), repeats=1)
        gap = abs(costs[0] / simulate(problem, SDREController.from_problem(problem)).cost - 1)
        return [problem.name, *map(duration, [*ours, plain]), plain / ours[1], float(gap)]

    header = ["problem", "uncontrolled", "known model", "learning"]
    header += ["known model, slycot and newton_krylov", "that / ours", "difference in cost"]
    table("Whole runs", header, map(row, published()))


def implicit_step() -> None:
    def rows(make) -> Iterator[list]:
        for refine in 1, 10, 100:
            problem = make((len(make().x0) + 1) * refine + 1)
            x, u = problem.x0, np.zeros(problem.B.shape[1])
            step = partial(implicit_euler, problem.model, x, u, problem.dt)
            exact, found = step().x, step(rtol=1e-9)
            ours = best_time(partial(step, rtol=1e-9))
            row = [problem.name, len(x), found.newton_iterations, found.krylov_iterations]
            row += [duration(ours), distance(found.x, exact)]
            if refine > 1:  # Without a preconditioner, newton_krylov takes minutes here.
                yield [*row, "not run", "", ""]
                continue
            peer = partial(peers.newton_krylov, problem, x, u, 1e-8 * abs(x).max())
            theirs = peers.at_best(peer)
            yield [*row, duration(theirs), distance(peer(), exact), theirs / ours]

    header = ["problem", "n", "Newton iterations", "Krylov iterations", "ours", "our error"]
    header += ["newton_krylov", "its error", "that / ours"]
    makers = problems.allen_cahn, problems.burgers, problems.kdv
    table("The first implicit step", header, (row for make in makers for row in rows(make)))


def ode_step() -> None:
    def compare(problem: Problem, kind: type = SDREController) -> tuple[float, float, float]:
        """Return the time of a step, that of `control.lqr`, and the largest error of a gain."""
        record, controller = run(problem, SDREController), kind.from_problem(problem)
        equations, states = record.equations[::4], simulate(problem, controller).states[:-1]
        pairs = zip(equations, record.gains[::4], strict=True)
        error = max(distance(K, control.lqr(*equation)[0]) for equation, K in pairs)
        # The steps run back to back, as the peer's calls do, so both have warm caches.
        steps = partial(best_time, lambda: [controller.reset(), *map(controller.step, states)])
        gains = partial(peers.at_best, lambda: [control.lqr(*equation) for equation in equations])
        ours, lqr = np.min([(steps(repeats=1), gains(repeats=1)) for _ in range(8)], axis=0)
        return ours / len(states), lqr / len(equations), error

    def network(n: int) -> list:
        cases = [compare(problem) for m in (1, max(2, n // 3)) for problem in cubic_network(n, m)]
        ours, lqr, errors = np.transpose(cases)
        return [n, duration(ours[0]), duration(lqr[0]), *(lqr / ours), errors.max()]

    def pendulum(count: int) -> list:
        known, lqr, error = compare(pendulums(count))
        online = compare(pendulums(count), OnlineRLController)[0]
        return [2 * count, *map(duration, (known, online, lqr)), lqr / known, lqr / online, error]

    header = ["states", "step (library, 1 input)", "control.lqr", "lqr / step: library, 1 input"]
    header += ["functions, 1 input", "library, several", "functions, several", "largest gain error"]
    table("A known-model step on random cubic ODEs", header, map(network, range(2, 21)))
    header = ["states", "known-model step", "online step", "control.lqr", "lqr / known-model"]
    header += ["lqr / online", "largest gain error"]
    table("A step on coupled pendulums", header, map(pendulum, (1, 2, 3, 4, 5, 10)))

"""Several controllers on the same problems, starts and noise."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from ..problems import Problem
from ..progress import progress_bar
from . import trials
from .standings import COLUMNS, Comparison, Trial

BYTES_PER_CASE = 100_000


def compare(
    problem: Problem,
    controllers: Any,
    *,
    starts: Iterable[Any] | None = None,
    optimum: bool = True,
    executor: Executor | None = None,
    progress: bool = True,
) -> Comparison:
    """Run each controller on the problem, and return the `Comparison`, which prints as a table.

    Args:
        problem: The `Problem`. Its plant and sensor are reset for each run, so all runs meet the
            same noise.
        controllers: A list, or a dict by name. Each is a controller, a class with `from_problem`,
            a function that makes a controller from a problem, or None for no control.
        starts: First states, each of shape (n,), to use in place of `problem.x0`.
        optimum: Whether to measure gaps from `open_loop_optimum`, which takes tens of runs' time.
        executor: Any `concurrent.futures.Executor`. By default the runs take turns here.
        progress: Whether a long comparison shows a bar, in a terminal or notebook.

    A run that fails is recorded as such, and the others go on. A `KeyboardInterrupt` gets the
    comparison so far as its attribute `result`.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem is {problem!r}; pass a Problem, or call sweep with a function.")
    options: dict[str, Any] = {"optimum": optimum, "executor": executor, "progress": progress}
    if starts is None:
        return sweep(lambda: problem, controllers, {}, **options)
    cases = [problem.replace(x0=x0) for x0 in _values("starts", starts)]
    return sweep(lambda start: cases[start], controllers, {"start": range(len(cases))}, **options)


def sweep(
    make_problem: Callable[..., Problem],
    controllers: Any,
    parameters: Mapping[str, Iterable[Any]],
    *,
    optimum: bool = False,
    executor: Executor | None = None,
    progress: bool = True,
) -> Comparison:
    """Compare the controllers on `make_problem(**case)`, for every combination of `parameters`.

    `parameters` gives the values by name, as in `{"noise": [0, 0.01], "seed": range(5)}`. The table
    averages over those named "seed" and "start". The other arguments are those of `compare`.
    """
    named = _named(controllers)
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(f"executor is {executor!r}; pass one, such as ProcessPoolExecutor().")
    cases = _cases(make_problem, parameters)

    jobs: list[trials.Job] = []
    size = 0
    for case in cases:
        try:
            problem = make_problem(**case)
        except Exception as error:
            jobs += [partial(trials.failed, error)] * (bool(optimum) + len(named))
            continue
        if not isinstance(problem, Problem):
            raise InputError(f"make_problem returned {problem!r}; return a Problem.")
        size += 16 * (problem.steps + 100) * (len(problem.x0) + 20) * len(named)
        checks.memory(f"Keeping {len(jobs) + len(named)} runs", size, "Sweep fewer values at once")
        jobs += [partial(trials.optimum, problem)] * bool(optimum)
        jobs += [partial(trials.run, problem, controller) for controller in named.values()]

    comparison, best = Comparison(), None
    slots = [(case, name) for case in cases for name in [None] * bool(optimum) + list(named)]
    finished = trials.outcomes(jobs, executor)
    try:
        for case, name in progress_bar(slots, "runs", progress):
            if name is None:
                best = _note_optimum(comparison, next(finished))
            else:
                _note_trial(comparison, name, dict(case), next(finished), best)
    except KeyboardInterrupt as interrupt:
        interrupt.result = comparison  # type: ignore[attr-defined]
        raise
    finally:
        finished.close()
    return comparison


def _note_optimum(comparison: Comparison, outcome: trials.Outcome) -> float | None:
    if outcome.failure:
        comparison.notes.append(f"No optimum, so no gap: {outcome.failure}")
    elif outcome.result is not None:
        comparison.notes += [sentence for _, sentence in outcome.result.events]
    return outcome.cost


def _note_trial(
    comparison: Comparison, name: str, case: dict, run: trials.Outcome, best: float | None
) -> None:
    if run.result is not None:
        run.result.controller = name
    if run.own_target:
        comparison.notes.append(f"The cost of {name} is measured from its own target.")
        best = None  # which is that of another task
    comparison.trials.append(
        Trial(name, case, run.cost, run.result, run.samples, run.failure, best)
    )


def _named(controllers: Any) -> dict[str, Any]:
    if isinstance(controllers, Mapping):
        pairs = [(str(name), controller) for name, controller in controllers.items()]
    elif isinstance(controllers, Iterable):
        pairs = [(_name(controller), controller) for controller in controllers]
    else:
        pairs = [(_name(controllers), controllers)]
    if not pairs:
        raise InputError("controllers is empty; pass a list, such as [None, SDREController].")
    names = [name for name, _ in pairs]
    for name, controller in pairs:
        if trials.is_recipe(controller) and not (controller is None or callable(controller)):
            raise InputError(
                f"A controller is {controller!r}; pass a controller, its class, a function that "
                "makes it from a problem, or None."
            )
        if names.count(name) > 1:
            raise InputError(f"Two controllers are called {name!r}; pass a dict of your own names.")
    return dict(pairs)


def _name(controller: Any) -> str:
    if controller is None:
        return "no control"
    source = controller.func if isinstance(controller, partial) else controller
    if getattr(source, "__name__", "") == "from_problem":
        source = getattr(source, "__self__", source)
    function = getattr(source, "__name__", type(source).__name__)
    return str(getattr(source, "name", function.replace("_", " ")))


def _cases(make_problem: Any, parameters: Any) -> list[dict[str, Any]]:
    if not isinstance(parameters, Mapping):
        raise InputError(f"parameters is {parameters!r}; pass a dict, as in {{'seed': range(5)}}.")
    if taken := parameters.keys() & COLUMNS:
        raise InputError(f"parameters has {min(taken)!r}, a column of the table; rename it.")
    try:
        inspect.signature(make_problem).bind(**parameters)
    except TypeError as error:
        raise InputError(
            f"make_problem can't be called with {list(parameters)} ({error}); pass a function "
            "that takes these names and returns a Problem."
        ) from error
    values = [_values(f"parameters[{name!r}]", given) for name, given in parameters.items()]
    count = math.prod(map(len, values))
    checks.memory(f"A sweep of {count} cases", BYTES_PER_CASE * count, "Sweep fewer values at once")
    return [dict(zip(parameters, case, strict=True)) for case in itertools.product(*values)]


def _values(name: str, given: Any) -> list[Any]:
    """Return the values as a list. One number or text counts as a list of one."""
    several = np.iterable(given) and not isinstance(given, str)
    most = int(checks.MEMORY_LIMIT // BYTES_PER_CASE) + 1  # more are refused anyway
    values = list(itertools.islice(given, most)) if several else [given]
    checks.memory(f"Running all of {name}", BYTES_PER_CASE * len(values), "Pass fewer values")
    if not values:
        raise InputError(f"{name} is empty; pass at least one value.")
    return values

"""Single runs of a comparison, here or on an executor. A failure ends only its own run."""

import uuid
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle

from .. import checks
from ..controllers import NoControl, open_loop_optimum
from ..errors import SdreIdError, SimulationError
from ..problems import Problem
from .loop import simulate
from .result import Result


@dataclass(frozen=True)
class Outcome:
    """What a job gave. A run that failed midway has a `failure` and a partial `result`."""

    cost: float | None = None
    result: Result | None = None
    samples: int | None = None
    failure: str | None = None
    own_target: bool = False


Job = Callable[[], Outcome]


def is_factory(controller: Any) -> bool:
    """Return whether this stands for a controller that is made from each problem."""
    return isinstance(controller, type) or not hasattr(controller, "step")


def controller_name(controller: Any) -> str:
    """Return what tables call a controller, or the one that a factory makes."""
    if controller is None:
        return "no control"
    source = controller.func if isinstance(controller, partial) else controller
    if getattr(source, "__name__", "") == "from_problem":
        source = getattr(source, "__self__", source)
    function = getattr(source, "__name__", type(source).__name__)
    return str(getattr(source, "name", function.replace("_", " ")))


def run(problem: Problem, controller: Any) -> Outcome:
    """Simulate a controller, or the one that a class, a function or None makes of the problem."""
    if is_factory(controller):
        factory: Any = NoControl if controller is None else controller
        controller = getattr(factory, "from_problem", factory)(problem)
        if controller is None:  # which simulate would take for no control
            return Outcome(failure="The function returned None; return the controller.")
    try:
        result = simulate(problem, controller, progress=False)
    except SimulationError as error:
        result = error.result
    # The last transition is never shown to the controller.
    learnt_from = max(len(result.inputs) - 1, 0) if hasattr(controller, "posterior") else 0
    samples = getattr(controller, "training_samples", 0) + learnt_from
    pairs = zip([] if result.targets is None else result.targets, result.times, strict=False)
    own_target = any((target != problem.target_at(t)).any() for target, t in pairs)
    cost = None if result.failure else result.cost
    return Outcome(cost, result, samples, result.failure, own_target)


def optimum(problem: Problem, guess: Result | None = None) -> Outcome:
    """Optimise the inputs on the model, and run them on the plant that the controllers meet."""
    exact = problem if problem.sensor is None else problem.replace(sensor=None)
    return run(exact, open_loop_optimum(exact, guess=guess))


def failed(error: BaseException) -> Outcome:
    """Return the outcome of a job that raised `error`."""
    kind = "" if isinstance(error, SdreIdError) else f"{type(error).__name__}: "
    return Outcome(failure=f"{kind}{error}")


def outcomes(jobs: Iterable[Job], executor: Executor | None) -> Generator[Outcome, None, None]:
    """Yield each job's outcome, in order. Closing the iterator cancels those that still wait."""
    if executor is None:
        yield from map(_attempt, jobs)
        return
    futures: list[Any] = []
    try:
        for job in jobs:
            try:
                # Plain pickle refuses lambdas. Packing also gives each thread its own copies.
                arguments = cloudpickle.dumps(job), checks.MEMORY_LIMIT, uuid.uuid4().hex
                futures.append(executor.submit(_unpack_and_attempt, *arguments))
            except Exception as error:
                futures.append(failed(error))
        for future in futures:
            yield future if isinstance(future, Outcome) else _attempt(future.result)
    finally:
        for future in futures:
            if not isinstance(future, Outcome):
                future.cancel()


def _attempt(job: Job) -> Outcome:
    try:
        return job()
    except Exception as error:
        return failed(error)


def _unpack_and_attempt(packed: bytes, memory_limit: int, unique: str) -> Outcome:
    """Run a job in a worker. Without `unique`, Dask would run jobs that pack alike only once."""
    checks.MEMORY_LIMIT = memory_limit
    return _attempt(cloudpickle.loads(packed))

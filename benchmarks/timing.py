"""What the benchmarks share: a wall-clock timer and a Markdown table printer."""

import time
from collections.abc import Callable, Iterable, Sequence


def best_time(function: Callable[[], object], *, repeats: int = 5, budget: float = 1.0) -> float:
    """Return the shortest of `repeats` calls in seconds. Stops early after `budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def duration(seconds: float) -> str:
    """Return a time with three digits and its unit."""
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready. Floats get three digits."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"

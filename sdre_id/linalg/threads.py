"""One BLAS thread for the length of a `with` block.

NumPy, SciPy and slycot each bring a thread pool. On the small matrices of a control step the
pools compete for the cores, which can cost more than the arithmetic.
"""

import threading
from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController


class _Limit:
    """The pools belong to the process: the first to enter limits them, the last restores them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.depth = 0
        self.pools: list[Any] = []
        self.saved: list[tuple[Any, int]] = []
        self.find_pools()

    def find_pools(self) -> None:
        # Importing SciPy's LAPACK loads its pool. The search takes milliseconds, so it runs once.
        import scipy.linalg  # noqa: F401

        self.pools = ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self.lock:
            if not self.depth:
                self.saved = [(pool, pool.get_num_threads()) for pool in self.pools]
                for pool, threads in self.saved:
                    if threads != 1:
                        pool.set_num_threads(1)
            self.depth += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.depth -= 1
            if not self.depth:
                for pool, threads in self.saved:
                    if threads != 1:
                        pool.set_num_threads(threads)


_LIMIT = _Limit()


def single_thread() -> AbstractContextManager[None]:
    """Return a context in which NumPy's and SciPy's BLAS use one thread.

    It may be nested and entered from several Python threads. The settings in force before the
    outermost block come back after it.
    """
    return _LIMIT

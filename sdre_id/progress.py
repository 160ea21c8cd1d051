"""The progress bar of long runs."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
DELAY = 2  # seconds


def progress_bar(items: Iterable[T], label: str, show: bool = True) -> Iterable[T]:
    """Wrap `items` in a bar that appears after a moment, in a terminal or a notebook."""
    if not (show and sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        return items
    return tqdm(items, desc=label, delay=DELAY, leave=False)

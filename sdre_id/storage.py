"""Atomic, versioned files without pickles.

A file is a NumPy .npz archive. Its entry `header` is a JSON text with the keys `format`,
`version` and `content`. In the content, {"$array": name} stands for the archive's entry `name`.
"""

import json
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import checks
from .errors import SizeError, StorageError

PathLike: TypeAlias = str | os.PathLike[str]

WAITS = (0.01, 0.03, 0.1, 0.3, 1.0)
"""Seconds between attempts to replace a file. Windows refuses while a reader has it open."""


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write to. It replaces `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    # Beside the target, it gets the rights that the folder gives any new file.
    scratch = target.parent / f".writing-{uuid.uuid4().hex}{target.suffix}"
    try:
        if target.exists() and not _writable(target):
            raise StorageError(f"{path} is read-only or is no regular file; pass another path.")
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        for wait in WAITS:
            with suppress(PermissionError):
                scratch.replace(target)
                return
            time.sleep(wait)
        scratch.replace(target)
    except OSError as error:
        raise StorageError(
            f"Can't write {path}: {error.strerror}. Pass a file that no other program has open, "
            "in an existing, writable folder with room for it."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _writable(file: Path) -> bool:
    return file.is_file() and os.access(file, os.W_OK) and bool(file.stat().st_mode & stat.S_IWUSR)


def save(path: PathLike, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write `content`, any nesting of dicts, lists, text, numbers and arrays, to `path`."""
    arrays: dict[str, Any] = {}

    def encode(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"array{len(arrays)}"
        for key, item in content.items():  # top-level arrays keep their names, for np.load
            if item is value:
                name = key
        arrays[name] = value
        return {"$array": name}

    header = {"format": f"sdre_id.{kind}", "version": version, "content": content}
    text = json.dumps(header, default=encode)
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def load(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """Return the content of a file that `save` wrote with this `kind`, up to this `version`."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise StorageError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    try:
        with file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            size = sum(entry.file_size for entry in archive.zip.infolist())
            checks.memory(f"Loading {path}", size, "Check that it is the file you mean")
            if damaged := archive.zip.testzip():  # NumPy may stop reading before the checksum
                raise ValueError(f"wrong checksum of {damaged}")
            header = json.loads(
                archive["header"].item(),
                object_hook=lambda item: archive[item["$array"]] if _is_array(item) else item,
            )
        found, written, content = header["format"], int(header["version"]), header["content"]
    except SizeError:
        raise
    except Exception as error:  # zipfile, its decompressors and NumPy's parser have no common base
        raise StorageError(
            f"{path} is damaged or is not a saved {kind} ({error}). Pass a file from `save`."
        ) from error
    if found != f"sdre_id.{kind}":
        raise StorageError(f"{path} holds a {found}, not a {kind}. Load it as what it is.")
    if written > version:
        raise StorageError(
            f"{path} has format version {written}, and this release reads up to {version}. "
            "Upgrade sdre_id."
        )
    return content


def _is_array(item: dict[str, Any]) -> bool:
    return len(item) == 1 and isinstance(item.get("$array"), str)

"""Atomic, versioned files without pickles.

A file is a NumPy .npz archive. Its entry `header` is a JSON text with the keys `format`,
`version` and `content`. In the content, {"$array": name} stands for the archive's entry `name`.
"""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import checks
from .errors import SizeError, StorageError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write to. It replaces `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(target)
    except OSError as error:
        raise StorageError(
            f"Can't write {path}: {error.strerror}. Pass a file in an existing, writable folder."
        ) from error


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
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            size = sum(entry.file_size for entry in archive.zip.infolist())
            checks.memory(f"Loading {path}", size, "Save a shorter run")
            header = json.loads(
                archive["header"].item(),
                object_hook=lambda item: archive[item["$array"]] if _is_array(item) else item,
            )
        found, written, content = header["format"], int(header["version"]), header["content"]
    except OSError as error:
        raise StorageError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    except SizeError:
        raise
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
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

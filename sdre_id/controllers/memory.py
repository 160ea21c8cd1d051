"""The file in which a controller keeps its memory."""

from typing import Any

from .. import storage
from ..errors import StorageError

FORMAT_VERSION = 2


def save(path: storage.PathLike, identity: dict[str, Any], state: dict[str, Any]) -> None:
    """Write a controller's `state`, with the `identity` that tells which controllers it suits."""
    storage.save(path, "controller", FORMAT_VERSION, {"identity": identity, "state": state})


def load(path: storage.PathLike, identity: dict[str, Any]) -> dict[str, Any]:
    """Return the state in a file, if a controller with this `identity` wrote it."""
    content = storage.load(path, "controller", FORMAT_VERSION)
    for key, value in identity.items():
        if (found := content["identity"].get(key)) != value:
            raise StorageError(
                f"{path} is from a controller whose {key} is {found!r}, and this one's is "
                f"{value!r}. Make the controller as the saved one was made."
            )
    return content["state"]

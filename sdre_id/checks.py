"""Validation of a caller's input, done once at the public boundary.

Each function returns a clean copy, or raises an `InputError` that names the quantity.
"""

import math
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from datetime import UTC, date, datetime, timedelta
from numbers import Integral
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg.blas import ddot

from .errors import InputError, SizeError

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A 2-D NumPy array or a SciPy sparse array."""

_PLAIN = (np.ndarray, list, float, int)  # a control step checks these, so they take a short cut
_FLOAT = np.dtype(float)
_STAMPS, _DURATIONS = (np.datetime64, date), (np.timedelta64, timedelta)  # pandas subclasses these
_SECOND = np.timedelta64(1, "s")
_SHORT = 2000  # entries up to which one dot product is the quickest test of finiteness
_IMAGINARY = 1e-4  # the share of a spectral solver's output that may be imaginary rounding error

MEMORY_LIMIT = 8 * 2**30
"""Bytes that one request may need. Assign a larger number on a larger machine."""


def array(
    name: str, value: Any, shape: tuple[int | None, ...] | None = None, *, finite: bool = True
) -> Array:
    """Return `value` as a new float64 array. `None` in `shape` stands for any length."""
    plain = type(value) is np.ndarray and value.dtype is _FLOAT
    result = value.copy() if plain else _real(name, value)
    if shape is not None and result.shape != shape:
        pairs = zip(shape, result.shape, strict=False)
        if result.ndim != len(shape) or any(want not in (None, got) for want, got in pairs):
            wanted = str(shape).replace("None", "any")
            raise InputError(f"{name} has shape {result.shape}; pass an array of shape {wanted}.")
    # A finite sum of squares settles it, and on a small array takes a fifth of the time.
    if 0 < result.size < _SHORT and math.isfinite(ddot(flat := result.ravel(), flat)):
        return result
    if finite and not np.isfinite(result).all():
        index = tuple(int(i) for i in np.argwhere(~np.isfinite(result))[0])
        where = f" at index {', '.join(map(str, index))}" if index else ""
        raise InputError(f"{name} is {result[index]}{where}; pass finite numbers.")
    return result


def _real(name: str, value: Any) -> Array:
    try:
        if type(value) in _PLAIN and (result := np.array(value, order="C")).dtype.kind in "fiu":
            return result.astype(float, copy=False)
        if value is None:
            raise TypeError
        value = dense(value)
        if _holds(given := np.asarray(value), _STAMPS + _DURATIONS):
            raise InputError(
                f"{name} holds dates or durations ({reprlib.repr(given.tolist())}); pass plain "
                "numbers, and leave out any column of times."
            )
        result = np.array(value, dtype=complex if np.iscomplexobj(value) else float, order="C")
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is {reprlib.repr(value)}; pass numbers, in rows of equal length."
        ) from error
    if np.ma.isMaskedArray(value):
        result[np.ma.getmaskarray(value)] = np.nan
    if not np.iscomplexobj(result):
        return result
    known = np.isfinite(result)
    imaginary = np.abs(result.imag).max(initial=0, where=known)
    if imaginary > _IMAGINARY * np.abs(result.real).max(initial=0, where=known):
        raise InputError(f"{name} has imaginary parts up to {imaginary:.3g}; pass real values.")
    return np.where(known, result.real, np.nan)


def _holds(values: Array, types: tuple[type, ...]) -> bool:
    if values.dtype == object:
        return any(isinstance(item, types) for item in values.flat)
    return issubclass(values.dtype.type, types)


def vector(name: str, value: Any, size: int | None = None) -> Array:
    """Return shape (size,). A single row or column counts as a vector, and so does one number."""
    result = array(name, value)
    if result.ndim == 0 or (result.ndim == 2 and 1 in result.shape):
        result = result.reshape(-1)
    if result.ndim != 1 or size not in (None, result.size):
        wanted = "a vector" if size is None else f"a vector of {size} values"
        raise InputError(f"{name} has shape {np.shape(value)}; pass {wanted}.")
    return result


def square(name: str, value: Any, size: int | None = None) -> Matrix:
    """Return a square matrix, which stays sparse if it was. One number is a 1 × 1 matrix."""
    if type(value) not in _PLAIN and sparse.issparse(value):
        result = sparse.csr_array(value, copy=True)
        result.data = array(f"a stored entry of {name}", result.data)
    else:
        result = array(name, value)
        if result.size == 1:
            result = result.reshape(1, 1)
    shape = result.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0] or size not in (None, shape[0]):
        wanted = "a square matrix" if size is None else f"a {size} × {size} matrix"
        raise InputError(f"{name} has shape {shape}; pass {wanted}.")
    return result


def input_matrix(name: str, value: Any, states: int | None = None) -> Array:
    """Return a dense matrix of shape (states, m). A vector is the column of a single input."""
    result = array(name, value)
    if result.ndim < 2:
        result = result.reshape((1, -1) if states == 1 else (-1, 1))
    if result.ndim != 2 or not result.size or states not in (None, len(result)):
        raise InputError(
            f"{name} has shape {np.shape(value)}; pass one row for each state and one column "
            f"for each input, that is shape ({states or 'n'}, m)."
        )
    return result


def dense(matrix: Matrix) -> Array:
    """Return `matrix` as a NumPy array, unless that would pass the memory limit."""
    if isinstance(matrix, np.ndarray) or not sparse.issparse(matrix):
        return matrix
    if (size := 8 * math.prod(shape := matrix.shape)) > MEMORY_LIMIT:
        memory(f"A dense matrix of shape {shape}", size, "Use fewer states")
    n = shape[0]
    if matrix.format != "dia" or not n == shape[1] == matrix.data.shape[1]:
        return matrix.toarray()
    result = np.zeros(shape)  # filling in the diagonals takes a tenth of the time of `toarray`
    for offset, values in zip(matrix.offsets.tolist(), matrix.data, strict=True):
        first, last = max(offset, 0), max(0, n + min(offset, 0))
        diagonal = result.ravel()[first + (first - offset) * n :: n + 1]
        diagonal[: max(0, last - first)] = values[first:last]
    return result


def number(name: str, value: Any) -> float:
    """Return one finite number."""
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    result = array(name, value)
    if result.size != 1:
        raise InputError(f"{name} has shape {result.shape}; pass a single number.")
    return result.item()


def positive(name: str, value: Any, *, zero: bool = False) -> float:
    """Return one finite number above zero, or at least zero if `zero` is set."""
    result = number(name, value)
    if result < 0 or (result == 0 and not zero):
        wanted = "zero or a positive number" if zero else "a positive number"
        raise InputError(f"{name} is {result:g}; pass {wanted}.")
    return result


def count(name: str, value: Any, minimum: int = 1) -> int:
    """Return a whole number of at least `minimum`."""
    whole = isinstance(value, Integral) and not isinstance(value, np.timedelta64)
    result = value if whole else number(name, value)
    if result != int(result) or result < minimum:
        raise InputError(f"{name} is {value!r}; pass a whole number of at least {minimum}.")
    return int(result)


def seconds(name: str, value: Any) -> Any:
    """Return durations of any type as seconds, in their shape. Other values pass unchanged."""
    if isinstance(value, float | int):
        return value
    if isinstance(value, list | tuple):
        return [seconds(name, item) for item in value]
    if hasattr(type(value), "nanos"):  # a pandas frequency, such as index.freq
        try:
            return value.nanos / 1e9
        except ValueError:
            raise InputError(f"{name} is {value}, whose length varies; pass seconds.") from None
    values = np.asarray(value.to_numpy() if hasattr(value, "to_timedelta64") else value)
    if isinstance(value, timedelta) and values.dtype == object:
        return value.total_seconds()
    if values.dtype == object and values.ndim:
        return seconds(name, values.tolist())
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise InputError(f"{name} has a missing time (NaT); pass the steps as np.diff(times) does.")
    if _holds(values, _STAMPS):
        raise InputError(
            f"{name} is a date ({values.flat[0]}); pass a duration, such as a difference of dates."
        )
    if values.dtype.kind != "m":
        return value
    if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
        raise InputError(f"{name} is in {values.dtype}, a unit of no fixed length; pass seconds.")
    return values / _SECOND


def duration(name: str, value: Any, *, zero: bool = False) -> float:
    """Return one positive duration. A duration that has a unit is read in seconds."""
    return positive(name, seconds(name, value), zero=zero)


def time(name: str, value: Any, origin: str | None = None) -> tuple[float, str]:
    """Return a time as seconds after `origin`, and the origin to pass with the next time.

    Numbers and durations count from the origin "zero". Dates count from the first one read, since
    a float holds the seconds after 1970 only to 2e-7. That origin is an ISO date, which ends in
    "Z" if the date had a time zone.
    """
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    if isinstance(value, _STAMPS + _DURATIONS) and value != value:
        raise InputError(f"{name} is a missing time (NaT); pass the time of the sample.")
    if not isinstance(value, _STAMPS):
        own = "zero"
    else:
        zone = "Z" if isinstance(value, datetime) and value.tzinfo else ""
        if hasattr(value, "to_datetime64"):  # pandas keeps nanoseconds, and converts to UTC
            value = value.to_datetime64()
        elif isinstance(value, datetime) and zone:
            value = value.astimezone(UTC).replace(tzinfo=None)
        stamp = np.datetime64(value) + 0 * _SECOND  # a date in months or days gets seconds
        own = np.datetime_as_string(stamp) + zone
    origin = origin or str(own)
    if _kind_of_time(own) != _kind_of_time(origin):
        raise InputError(
            f"{name} is {_kind_of_time(own)}, but the first time was {_kind_of_time(origin)}; "
            "pass the same kind throughout an episode."
        )
    if own == "zero":
        return number(name, seconds(name, value)), origin
    return float((stamp - np.datetime64(origin.removesuffix("Z"))) / _SECOND), origin


def _kind_of_time(origin: str) -> str:
    if origin == "zero":
        return "a number or a duration"
    return f"a date {'with' if origin.endswith('Z') else 'without'} a time zone"


def times(name: str, values: Any) -> Array:
    """Return a vector of times. Durations are read in seconds, and dates from the first one."""
    if not _holds(given := np.asarray(values), _STAMPS):
        return vector(name, seconds(name, values))
    _, origin = time(name, given.flat[0])
    return np.array([time(name, value, origin)[0] for value in given.flat])


def labelled(name: str, value: Any) -> dict[Any, Any] | None:
    """Return what has labels as a dict by label, and None for what has only positions.

    A table's labels are its columns if it has one row or numbered rows, and otherwise its rows.
    """
    if sparse.issparse(value):  # a COO array has `coords`, and a DOK array is a dict
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    if names := getattr(getattr(value, "dtype", None), "names", None):
        return {field: np.squeeze(value[field])[()] for field in names}
    if hasattr(value, "coords") and getattr(value, "ndim", 0) in (1, 2):  # xarray
        value = value.to_pandas()
    if hasattr(value, "iterrows"):
        by_row = _numbered(value.columns) or not (len(value) == 1 or _numbered(value.index))
        value = value.T if by_row else value
        value = value.iloc[0] if len(value) == 1 else value
    elif hasattr(value, "columns"):  # a table without row labels, such as Polars'
        return {column: np.squeeze(np.asarray(value[column]))[()] for column in value.columns}
    if not hasattr(value, "keys") or _numbered(labels := list(value.keys())):
        return None
    if len(set(labels)) < len(labels):
        raise InputError(f"{name} has the labels {labels}; pass each label once.")
    return {label: value[label] for label in labels}


def _numbered(labels: Collection[Any]) -> bool:
    return list(labels) == list(range(len(labels)))


def mapping(name: str, value: Any, example: str) -> dict[Any, Any]:
    """Return anything with labels as a dict, and None as an empty one."""
    result = {} if value is None else labelled(name, value)
    if result is None:
        raise InputError(f"{name} is {reprlib.repr(value)}; pass a dict, as in {example}.")
    return result


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Return the option that `value` names, whatever its case."""
    for option in options:
        if isinstance(value, str) and value.strip().lower() == option.lower():
            return option
    raise InputError(f"{name} is {value!r}; pass one of {', '.join(map(repr, options))}.")


def memory(request: str, size: float, remedy: str) -> None:
    """Refuse a request that needs more than `MEMORY_LIMIT` bytes, before it allocates them."""
    if size > MEMORY_LIMIT:
        raise SizeError(
            f"{request} needs about {size / 2**30:.3g} GiB, and the limit is "
            f"{MEMORY_LIMIT / 2**30:.3g} GiB. {remedy}, or raise sdre_id.checks.MEMORY_LIMIT."
        )

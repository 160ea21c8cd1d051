"""Validation of a caller's input, done once at the public boundary.

Each function returns a clean copy, or raises an `InputError` that names the quantity.
"""

import math
import reprlib
from collections.abc import Collection
from numbers import Integral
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
    if 0 < result.size < 2000 and math.isfinite(ddot(flat := result.ravel(), flat)):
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
        result = np.array(value, dtype=complex if np.iscomplexobj(value) else float, order="C")
    except SizeError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is {reprlib.repr(value)}; pass numbers, in rows of equal length."
        ) from error
    if np.ma.isMaskedArray(value):
        result[np.ma.getmaskarray(value)] = np.nan
    if not np.iscomplexobj(result):
        return result
    # A spectral solver leaves a small imaginary part, which is error and not information.
    known = np.isfinite(result)
    imaginary = np.abs(result.imag).max(initial=0, where=known)
    if imaginary > 1e-4 * np.abs(result.real).max(initial=0, where=known):
        raise InputError(f"{name} has imaginary parts up to {imaginary:.3g}; pass real values.")
    return np.where(known, result.real, np.nan)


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
    if not sparse.issparse(matrix):
        return matrix
    memory(f"A dense matrix of shape {matrix.shape}", 8 * math.prod(matrix.shape), "Use less data")
    return matrix.toarray()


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
    result = value if isinstance(value, Integral) else number(name, value)
    if result != int(result) or result < minimum:
        raise InputError(f"{name} is {value!r}; pass a whole number of at least {minimum}.")
    return int(result)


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

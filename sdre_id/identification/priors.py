"""Reading what a user believes about the coefficients before any data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..models import Library
from .posterior import Posterior, unknown

Prior = Posterior | Mapping[str, Any] | None
"""An earlier posterior, or a mean and a standard deviation by name: `{"y_xx": (1, 0.5)}`."""


def read(library: Library, prior: Prior) -> tuple[Array, Array, Array]:
    """Return which k of the unknown coefficients `prior` speaks of, their mean and covariance.

    The shapes are (k,), (k,) and (k, k). What it says of a known coefficient is ignored.
    """
    if isinstance(prior, Posterior):
        positions, chosen = [], []
        for j, name in enumerate(prior.names):
            try:
                positions.append(library.index(name))
                chosen.append(j)
            except InputError as error:
                if name in prior.active:
                    raise InputError(
                        f"The prior's equation has the term {name!r}, which {library} lacks; add "
                        "the term, or pass the others as in prior={'y_xx': (1, 0.1)}."
                    ) from error
        mean, covariance = prior.mean[chosen], prior.covariance[np.ix_(chosen, chosen)]
        # What was known there is nearly certain here, and rounding must not make the rest singular.
        floor = 1e-12 * covariance.diagonal() + (1e-9 * np.where(mean, mean, 1e-3)) ** 2
        covariance = covariance + np.diag(floor)
    elif isinstance(prior, Mapping | None):
        pairs = {name: _pair(name, value) for name, value in (prior or {}).items()}
        names = library.by_name("prior", {name: mean for name, (mean, _) in pairs.items()})
        positions = [library.index(name) for name in names]
        mean, std = np.reshape(list(pairs.values()), (-1, 2)).T
        covariance = np.diag(std**2)
    else:
        raise InputError(
            f"prior is {prior!r}; pass a posterior, or a mean and a standard deviation by name, "
            f"as in {{{library.names[0]!r}: (1, 0.5)}}."
        )
    free = unknown(library)
    used = np.isin(positions, free)
    where = np.searchsorted(free, np.array(positions, int)[used])
    return where, mean[used], covariance[np.ix_(used, used)]


def read_signs(library: Library, signs: Mapping[str, float] | None) -> Array:
    """Return +1, −1 or 0 for each unknown coefficient."""
    given = library.by_name("signs", signs)
    for name, sign in given.items():
        if sign not in (-1, 1):
            raise InputError(f"signs[{name!r}] is {sign:g}; pass +1 or -1.")
    return np.array([given.get(library.names[j], 0.0) for j in unknown(library)])


def _pair(name: str, value: Any) -> tuple[float, float]:
    pair = checks.array(f"prior[{name!r}]", value)
    if pair.shape != (2,) or pair[1] <= 0:
        raise InputError(
            f"prior[{name!r}] is {value!r}; pass a mean and a positive standard deviation, such as "
            "(1, 0.5). To fix a coefficient, pass known= to the library."
        )
    return pair[0], pair[1]

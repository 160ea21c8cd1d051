"""From evidence to a short equation with honest uncertainty."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ..checks import Array
from ..models import Library
from . import mismatch, priors
from .evidence import Evidence
from .posterior import SUPPORT, Posterior, unknown, with_known
from .regression import precision_root
from .subsets import Subset, search

AFTER_CHANGE = 0.3
"""The relative deviation with which a coefficient is still believed when the plant has changed."""


class Selection:
    """Turns evidence into a posterior whose mean is zero for the terms that it doesn't support.

    The tilt counts as one more term, the first in every array here. So a plant is taken to be
    accurate in time unless the data say otherwise.

    Attributes:
        prior: The user's prior, as evidence.
    """

    def __init__(
        self, library: Library, prior: priors.Prior, signs: Mapping[str, float] | None
    ) -> None:
        self._library, self._free = library, unknown(library)
        self._signs = np.append(0, priors.read_signs(library, signs))
        self._orders = orders = mismatch.damping(library)
        self._damping = np.append(0, orders[self._free])
        self._known_damping = (orders * library.vector({})).any()
        self._leading = np.sign(self._damping) * (np.abs(self._damping) == np.abs(orders).max())
        # Of two terms that the data can't tell apart, keep the one that control depends on.
        self._favoured = (self._damping != 0) | np.isin([-1, *self._free], library.input_terms)

        where, mean, covariance = priors.read(library, prior)
        root = precision_root("The prior's covariance", covariance)
        self.prior = Evidence.prior(len(self._free), where, mean, root)
        self._claimed = np.full(len(self._signs), np.inf)  # the std of each term that it asserts
        self._claimed[where + 1] = np.where(mean, np.sqrt(covariance.diagonal()), np.inf)

    def posterior(self, evidence: Evidence, skipped: int = 0) -> Posterior:
        """Return the posterior whose mean is the best short equation.

        Leaving terms out sharpens the mean, but it may be a mistake. So the covariance doesn't
        shrink: it is the mean square error of that mean under the posterior of the whole library.
        """
        whole = Subset(evidence.with_prior(), np.ones(len(self._signs), bool))
        best = self._best(whole)
        mean = self._damped(best, np.append(0, evidence.sizes[:-1]))[1:]
        root = np.column_stack([whole.root[1:], mean - whole.mean[1:]])
        library, present = self._library, self._free[best.chosen[1:]].tolist()
        active = [n for j, n in enumerate(library.names) if j in present or library.known.get(n)]
        details = {"active": active, "unexplained": evidence.unexplained, "skipped": skipped}
        return with_known(library, mean, root @ root.T, **details)

    def after_change(self, posterior: Posterior) -> Evidence:
        """Return what is left of a posterior when the plant has changed: its rough sizes."""
        mean, std = posterior.mean[self._free], posterior.std[self._free]
        where = np.flatnonzero(np.abs(mean) > SUPPORT * std)
        root = np.diag(1 / (AFTER_CHANGE * mean[where]))
        return Evidence.prior(len(mean), where, mean[where], root)

    def well_posed(self, posterior: Posterior) -> bool:
        """Whether the highest even derivative in the equation, if there is one, damps."""
        orders = self._orders * np.sign(posterior.mean)
        return bool(orders.min() > -orders.max() or not orders.any())

    def _best(self, whole: Subset) -> Subset:
        # A term of the prior stays until the data know more about it than the prior did.
        kept = whole.std > self._claimed / 2
        price = np.where(kept, -np.inf, SUPPORT**2)
        price[0] = 4  # implicit Euler plants are common, so the tilt needs less support
        clear = whole.mean**2 > price * whole.std**2
        # Without clear evidence, the highest even derivative is taken to damp, or to be absent.
        options = price, np.where(self._signs, self._signs, self._leading * ~clear), self._favoured
        best = search(Subset(whole.rows, clear), *options)
        if best.misfit - whole.misfit < SUPPORT**2 and (best.chosen == clear).all():
            return best
        # Some terms matter only together, and a search from the other end finds those.
        prices = (price - 4 * self._favoured).clip(0)
        return min(best, search(whole, *options), key=lambda s: s.misfit + prices @ s.chosen)

    def _damped(self, best: Subset, sizes: Array) -> Array:
        """Return the mean of `best`, with some diffusion if it has none but the data allow for it.

        A model without damping has fine modes that neither decay nor feel the input, and asks for
        enormous gains. So diffusion in doubt gets its mean given that it is positive, but no more
        weight than the largest other term.
        """
        mean = np.where(best.chosen, best.mean, 0.0)
        largest = np.abs(mean * sizes).max()
        if self._known_damping or self._damping[best.chosen].any() or not largest:
            return mean
        doubtful = (self._damping == 2) & (self._signs >= 0) & (best.std * sizes > 0.01 * largest)
        m, s = best.mean[doubtful], best.std[doubtful]
        positive = m + s * np.sqrt(2 / np.pi) / special.erfcx(-m / s / np.sqrt(2))
        mean[doubtful] = np.minimum(positive, largest / sizes[doubtful])
        rows = best.rows.copy()
        rows[:, -1] -= rows[:, :-1] @ (mean * doubtful)
        return np.where(best.chosen, Subset(rows, best.chosen).mean, mean)

"""From evidence to a short equation with honest uncertainty."""

from collections.abc import Mapping

import numpy as np

from ..checks import Array
from ..models import Library, StencilTerm
from . import priors
from .evidence import Evidence, solve
from .posterior import SUPPORT, Posterior, unknown, with_known
from .regression import precision_root, triangle


class Selection:
    """Turns evidence into a posterior whose mean is zero for the terms that it doesn't support.

    Attributes:
        prior: The user's prior, as evidence.
    """

    def __init__(
        self, library: Library, prior: priors.Prior, signs: Mapping[str, float] | None
    ) -> None:
        self._library, self._free = library, unknown(library)
        self._signs = priors.read_signs(library, signs)
        self._damping = np.array([_damping(term) for term in library.terms])
        # Of two terms that the data can't tell apart, keep the one that control depends on.
        self._favoured = (self._damping != 0)[self._free] | np.isin(self._free, library.input_terms)

        q = len(self._free)
        where, mean, covariance = priors.read(library, prior)
        root = precision_root("The prior's covariance", covariance)
        rows = np.zeros((q + 2, q + 2))
        rows[: len(where), where + 1], rows[: len(where), -1] = root, root @ mean
        self.prior = Evidence(triangle(rows), np.zeros(q + 1))
        self._claimed = np.full(q, np.inf)  # the deviation of each term that the prior asserts
        self._claimed[where] = np.where(mean, np.sqrt(covariance.diagonal()), np.inf)

    def posterior(self, evidence: Evidence, skipped: int = 0) -> Posterior:
        """Drop terms one at a time, first those with a forbidden sign, then the least supported.

        That sharpens the mean, but it may be a mistake. So the covariance doesn't shrink: it is
        the mean square error of the short equation under the posterior of the whole library.
        """
        rows = evidence.with_prior()
        whole, spread = solve(rows)
        # A term of the prior stays until the data know more about it than the prior did.
        kept = np.linalg.norm(spread[1:], axis=1) > self._claimed / 2
        terms, estimate, root = np.arange(len(self._free)), whole, spread
        while True:
            scores = estimate[1:] / np.sqrt((root[1:] ** 2).sum(axis=1))
            supported = np.abs(scores) > SUPPORT
            rank = np.where(supported | kept[terms], np.inf, np.abs(scores) + self._favoured[terms])
            rank = np.where(scores * self._signs[terms] < 0, -np.abs(scores), rank)
            if rank.min(initial=np.inf) == np.inf:
                break
            terms = terms[np.arange(len(terms)) != rank.argmin()]
            estimate, root = solve(triangle(rows[:, [0, *terms + 1, -1]]))

        mean = np.zeros(len(self._free))
        mean[terms] = estimate[1:]
        shift = mean - whole[1:]
        covariance = spread[1:] @ spread[1:].T + shift[:, None] * shift
        library, present = self._library, self._free[terms]
        active = [n for j, n in enumerate(library.names) if j in present or library.known.get(n)]
        return with_known(library, mean, covariance, active=active, skipped=skipped)

    def well_posed(self, posterior: Posterior) -> bool:
        """Whether the highest even derivative in the equation, if there is one, damps."""
        orders = self._damping * np.sign(posterior.mean)
        return bool(orders.min() > -orders.max() or not orders.any())


def _damping(term: object) -> int:
    """Return the order of a linear term with an even derivative, with the sign that damps.

    That is 2 for y_xx and −4 for y_xxxx. Any other term gives 0.
    """
    if not isinstance(term, StencilTerm) or term.power or any(k % 2 for k in term.derivative[0]):
        return 0
    order = sum(term.derivative[0])
    return order if order % 4 else -order

"""From evidence to a short equation with honest uncertainty."""

from collections.abc import Mapping

import numpy as np
from scipy import special
from scipy.linalg import lapack

from ..checks import Array
from ..models import Library
from . import mismatch, priors
from .evidence import Evidence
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
        self._damping = mismatch.damping(library)
        self._known_damping = (self._damping * library.vector({})).any()
        highest = np.abs(self._damping) == np.abs(self._damping).max()
        self._leading = (np.sign(self._damping) * highest)[self._free]
        # Of two terms that the data can't tell apart, keep the one that control depends on.
        self._favoured = (self._damping != 0)[self._free] | np.isin(self._free, library.input_terms)

        q = len(self._free)
        where, mean, covariance = priors.read(library, prior)
        root = precision_root("The prior's covariance", covariance)
        self.prior = Evidence.prior(q, where, mean, root)
        self._claimed = np.full(q, np.inf)  # the deviation of each term that the prior asserts
        self._claimed[where] = np.where(mean, np.sqrt(covariance.diagonal()), np.inf)

    def posterior(self, evidence: Evidence, skipped: int = 0) -> Posterior:
        """Return the posterior whose mean is the best short equation.

        Leaving terms out sharpens the mean, but it may be a mistake. So the covariance doesn't
        shrink: it is the mean square error of that mean under the posterior of the whole library.
        """
        rows = evidence.with_prior()
        whole = Subset(rows, np.ones(len(self._free), bool))
        # A term of the prior stays until the data know more about it than the prior did.
        kept = whole.std > self._claimed / 2
        price = np.where(kept, -np.inf, SUPPORT**2)
        clear = (np.abs(whole.mean) > SUPPORT * whole.std) | kept
        # Without clear evidence, the highest even derivative is taken to damp, or to be absent.
        signs = np.where(self._signs, self._signs, self._leading * ~clear)
        best = self._search(Subset(rows, clear), price, signs)
        if best.misfit - whole.misfit > SUPPORT**2 or (best.chosen != clear).any():
            # Some terms matter only together, and a search from the other end finds those.
            other = self._search(whole, price, signs)
            prices = (price - 4 * self._favoured).clip(0)
            best = min(best, other, key=lambda subset: subset.misfit + prices @ subset.chosen)

        mean = self._damped(best, evidence.sizes[:-1])
        covariance = whole.root @ whole.root.T + np.outer(mean - whole.mean, mean - whole.mean)
        library, present = self._library, self._free[best.chosen]
        active = [n for j, n in enumerate(library.names) if j in present or library.known.get(n)]
        details = {"active": active, "unexplained": evidence.unexplained, "skipped": skipped}
        return with_known(library, mean, covariance, **details)

    def after_change(self, posterior: Posterior) -> Evidence:
        """Return what is left of a posterior when the plant has changed: its rough sizes."""
        mean, std = posterior.mean[self._free], posterior.std[self._free]
        where = np.flatnonzero(np.abs(mean) > SUPPORT * std)
        return Evidence.prior(len(mean), where, mean[where], np.diag(1 / (0.3 * mean[where])))

    def well_posed(self, posterior: Posterior) -> bool:
        """Whether the highest even derivative in the equation, if there is one, damps."""
        orders = self._damping * np.sign(posterior.mean)
        return bool(orders.min() > -orders.max() or not orders.any())

    def _damped(self, best: "Subset", sizes: Array) -> Array:
        """Return the mean of `best`, with some damping if it has none but the data allow for it.

        A model without damping has fine modes that neither decay nor feel the input, and asks for
        enormous gains. So diffusion in doubt gets its mean given that it is positive, but no more
        weight than the largest other term.
        """
        mean, damping = np.where(best.chosen, best.mean, 0.0), self._damping[self._free]
        largest = np.abs(mean * sizes).max(initial=0)
        doubtful = (damping == 2) & (self._signs >= 0) & (best.std * sizes > 0.01 * largest)
        if self._known_damping or damping[best.chosen].any() or not (largest and doubtful.any()):
            return mean
        m, s = best.mean[doubtful], best.std[doubtful]
        positive = m + s * np.sqrt(2 / np.pi) / special.erfcx(-m / s / np.sqrt(2))
        mean[doubtful] = np.minimum(positive, largest / sizes[doubtful])
        rows = best.rows.copy()
        rows[:, -1] -= rows[:, 1:-1] @ (mean * doubtful)
        return np.where(best.chosen, Subset(rows, best.chosen).mean, mean)

    def _search(self, subset: "Subset", price: Array, signs: Array) -> "Subset":
        """Drop or else add one term at a time, while that lowers χ² plus each term's `price`."""
        barred = np.zeros_like(subset.chosen)
        for _ in range(4 * len(price)):
            wrong = subset.mean * signs < 0
            worth = np.where(wrong | barred, -np.inf, (subset.mean / subset.std) ** 2 - price)
            drops, adds = np.where(subset.chosen, -worth, 0), np.where(subset.chosen, 0, worth)
            gains = drops if drops.max() > 0 else adds
            j = (gains * np.where(self._favoured, 0.5 if gains is drops else 1.1, 1)).argmax()
            if gains[j] <= 0:
                break
            barred[j] = wrong[j]
            subset = Subset(subset.rows, subset.chosen ^ (np.arange(len(price)) == j))
        return subset


class Subset:
    """The fit with only the `chosen` terms, from the posterior's triangle `rows` for (a, μ).

    Attributes:
        misfit: Its χ².
        mean, std: The estimate of each chosen term, and that of any other if it alone were added.
        root: L, where LLᵀ is the covariance of the chosen terms.
    """

    def __init__(self, rows: Array, chosen: Array) -> None:
        self.rows, self.chosen, k = rows, chosen, np.count_nonzero(chosen) + 1
        order = np.argsort(~chosen, kind="stable")
        factor = triangle(rows[:, [0, *(order + 1).tolist(), -1]])
        self.root = lapack.dtrtri(factor[:k, :k])[0][1:]
        others, residual = factor[k:, k:-1], factor[k:, -1]
        variance = 1 / (others**2).sum(axis=0)
        self.misfit = residual @ residual
        self.mean, self.std = np.empty((2, len(chosen)))
        self.mean[order] = np.concatenate(
            [self.root @ factor[:k, -1], residual @ others * variance]
        )
        self.std[order] = np.sqrt(np.concatenate([(self.root**2).sum(axis=1), variance]))

"""The regression of Algorithm 2 in the slides."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..checks import Array
from .posterior import Posterior
from .regression import BayesianRegression

if TYPE_CHECKING:
    from ..models import Library


class PublishedIdentifier:
    """Regress (x_{k+1} − x_k)/Δt − Bu_k on the terms F_j(x_{k+1}), until μ stops moving."""

    usable = True

    def __init__(
        self,
        library: "Library",
        B: Any = None,
        *,
        prior: Any = None,
        sigma: float | None = 1e-3,
        tol_mu: float = 1e-5,
    ) -> None:
        self.library, self._sigma = library, sigma
        self._B = None if B is None else checks.input_matrix("B", B, library.states)
        self._tolerance = checks.positive("tol_mu", tol_mu, zero=True)
        names = list(library.names)
        self._free = np.array([name not in library.known for name in names])
        self._known = np.array([library.known.get(name, 0.0) for name in names], float)
        self._mean = np.array([float(name == "y_xx") for name in names])
        self._variance = np.full(len(names), 2e5)
        if isinstance(prior, Posterior):
            prior = dict(zip(prior.names, zip(prior.mean, prior.std, strict=True), strict=True))
        for name, (mean, std) in (prior or {}).items():
            self._mean[names.index(name)], self._variance[names.index(name)] = mean, std**2
        self.reset()

    def reset(self) -> None:
        """Go back to the prior."""
        self._regression = BayesianRegression(
            self._mean[self._free], self._variance[self._free], sigma=self._sigma
        )
        self.frozen = False
        self.events: list[str] = []
        self._publish()

    def update(self, x: Array, u: Array, x_next: Array, dt: float) -> None:
        """Learn that holding u, of shape (m,), for dt took x to x_next, both of shape (n,)."""
        self.events = []
        if self.frozen:
            return
        X = self.library.columns(x_next, u).T
        Y = (x_next - x) / dt - X @ self._known - (0 if self._B is None else self._B @ u)
        before = self.posterior.mean
        self._regression.update(X[:, self._free], Y)
        self._publish()
        self.frozen = bool(np.abs(self.posterior.mean - before).max() < self._tolerance)

    def interrupt(self) -> None:
        """Do nothing: each transition stands alone."""

    def state(self) -> dict[str, Any]:
        """Return all that was learnt, for `restore`."""
        return {"regression": self._regression.state(), "frozen": self.frozen}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from the `state` of an identifier with the same settings."""
        self._regression.restore(state["regression"])
        self.frozen = bool(state["frozen"])
        self._publish()

    def _publish(self) -> None:
        mean, covariance = self._known.copy(), np.zeros(2 * self._known.shape)
        mean[self._free] = self._regression.mean
        covariance[np.ix_(self._free, self._free)] = self._regression.covariance
        self.posterior = Posterior(self.library, mean, covariance)

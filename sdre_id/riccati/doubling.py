"""The cold start on a dense model, by matrix products. They are much quicker than a Schur form."""

import math

import numpy as np

from ..checks import Array
from .common import Failure, inverse, norm


def first_shift(A: Array, B: Array, Q: Array) -> float:
    """Guess the geometric mean of the fastest and the slowest closed-loop pole."""
    fastest = abs(A).sum(axis=0).max() + math.sqrt(abs(np.vdot(B, Q @ B)))
    return float(fastest * math.pi / (len(A) + 1)) or 1.0


def doubling(A: Array, B: Array, Q: Array, shift: float) -> Array:
    """Return P with AᵀP + PA − PBBᵀP + Q = 0, by structure-preserving doubling.

    This is the method of Chu, Fan and Lin (2005). P is the cost over a horizon that doubles with
    each pass, E the transition over that horizon, and G its Gramian. Q must see every mode of A
    that isn't stable.
    """
    identity = np.eye(len(A))
    M = inverse(A - shift * identity)
    G = (M @ B) @ (M @ B).T
    W = 2 * shift * inverse(identity + G @ Q)
    E, G, P = identity + W @ M, W @ G, M.T @ Q @ W @ M
    for _ in range(34):
        W = inverse(identity + G @ P)
        WE = W @ E
        P = P + E.T @ (P @ WE)
        G = G + E @ (W @ G) @ E.T
        E = E @ WE
        size = norm(E)
        if size < 1e-4:
            return (P + P.T) / 2
        if not size < 1e30:
            break
    raise Failure("doubling did not converge")

"""The checked dense solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from .. import checks
from ..checks import Array
from ..errors import RiccatiError
from .weights import input_weight, symmetric


@dataclass(frozen=True)
class CareSolution:
    """The stabilising solution P (n, n), its gain K (m, n) and its relative residual."""

    P: Array
    K: Array
    residual: float


def solve_care(A: Any, B: Any, Q: Any, R: Any) -> CareSolution:
    """Solve AᵀP + PA − PBR⁻¹BᵀP + Q = 0 for the stabilising P."""
    A = checks.square("A", A)
    n = A.shape[0]
    checks.memory(f"A dense Riccati solution for {n} states", 200 * n * n, "Call lqr_gain")
    B = checks.input_matrix("B", B, n)
    Q, R = checks.dense(symmetric("Q", Q, n)), input_weight(R, B.shape[1])
    return dense_solution(checks.dense(A), B, Q, R)


def dense_solution(A: Array, B: Array, Q: Array, R: Array) -> CareSolution:
    n = len(A)
    G = B @ np.linalg.solve(R, B.T)
    try:
        U = linalg.schur(np.block([[A, -G], [-Q, -A.T]]), sort="lhp")[1]
        P = np.linalg.solve(U[:n, :n].T, U[n:, :n].T)
    except (np.linalg.LinAlgError, ValueError) as error:
        raise RiccatiError("The Riccati equation has no stabilising solution.") from error
    P = (P + P.T) / 2
    terms = A.T @ P, P @ A, -P @ G @ P, Q
    residual = float(np.linalg.norm(sum(terms)) / (sum(map(np.linalg.norm, terms)) or 1))
    if not residual < 1e-4 or np.linalg.eigvals(A - G @ P).real.max() > -1e-9:
        raise RiccatiError("The Riccati equation has no stabilising solution.")
    return CareSolution(P, np.linalg.solve(R, B.T @ P), residual)

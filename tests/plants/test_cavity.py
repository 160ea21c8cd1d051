import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdre_id import SdreIdError
from sdre_id.plants import CavityPlant


@given(st.integers(0, 1000), st.integers(4, 25))
def test_pressure_solves_the_neumann_problem(seed, points):
    source = np.random.default_rng(seed).normal(size=(points - 2, points - 2))
    p = CavityPlant(0.1, points=points).pressure(source)
    laplacian = (np.diff(p, 2, 0)[:, 1:-1] + np.diff(p, 2, 1)[1:-1]) * (points - 1) ** 2
    assert laplacian == pytest.approx(source - source.mean(), abs=1e-10)
    assert not np.diff(p, axis=0)[[0, -1]].any()
    assert not np.diff(p, axis=1)[:, [0, -1]].any()


def test_steady_flow_approaches_ghia_at_reynolds_100():
    """Ghia, Ghia and Shin (1982): on x₁ = ½ the horizontal velocity falls to about −0.21."""
    lowest = []
    for points in (17, 33):
        plant, y = CavityPlant(0.01, dt=0.01, points=points), np.zeros((points, points, 2))
        for _ in range(1500):
            y = plant(y, 1)
        lowest.append(y[:, points // 2, 0].min())
    # The pressure's wall condition makes the scheme first-order, so this cancels its error.
    assert 2 * lowest[1] - lowest[0] == pytest.approx(-0.21, abs=0.01)


def test_a_batch_equals_its_members():
    rng = np.random.default_rng(0)
    x, u, viscosity = rng.normal(size=(3, 21, 21, 2)), rng.normal(size=(3, 1)), [0.01, 0.05, 0.1]
    alone = [CavityPlant(viscosity[i])(x[i], u[i]) for i in range(3)]
    assert CavityPlant(viscosity)(x, u) == pytest.approx(np.array(alone), abs=1e-12)


def test_refusals():
    for viscosity in (0, 0.7):
        with pytest.raises(SdreIdError, match="viscosity is"):
            CavityPlant(viscosity)
    with pytest.raises(SdreIdError, match="x has shape"):
        CavityPlant(0.1)(np.zeros((2, 21, 21)), 1)
    with pytest.raises(SdreIdError, match="x has shape"):
        CavityPlant([0.1, 0.2])(np.zeros((21, 21, 2)), 1)
    with pytest.raises(SdreIdError, match="blew up"):
        CavityPlant(0.1)(np.random.default_rng(0).normal(0, 1e200, (21, 21, 2)), 1)

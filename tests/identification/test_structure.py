"""A user's own terms are identified as well as strings are."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from sdre_id import Grid, Library, Term, identify
from sdre_id.identification import WeakFormIdentifier
from sdre_id.identification.structure import field_size


def stencil(name, grid, order=2):
    model = Library([name], grid=grid, order=order).model([1])
    return sparse.csr_array(model.A(np.zeros(grid.size)))


@pytest.mark.parametrize("on_grid", [True, False])
def test_own_terms_give_what_strings_give(on_grid):
    grid = Grid((0, 2 * np.pi), points=48, boundary="periodic")
    x, t = grid.nodes, 0.02 * np.arange(50)[:, None]
    decay = 0.8 * np.exp(-0.3 * t)  # Burgers' equation, by the Cole-Hopf transformation
    states = 0.6 * decay * np.sin(x) / (1 + decay * np.cos(x))
    states += 0.002 * np.random.default_rng(0).normal(size=states.shape)
    D = stencil("y_x", grid)
    terms = [
        Term("diffusion", A=stencil("y_xx", grid)),
        Term("advection", A=lambda y: -sparse.diags_array(y) @ D),
        Term("growth", A=sparse.eye_array(48)),
    ]
    library = Library(terms, grid=grid) if on_grid else Library(terms, states=48)
    own = identify(library, states, dt=0.02)
    strings = identify(Library(["y_xx", "y*y_x", "y"], grid=grid), states, dt=0.02)
    assert own.mean * [1, -1, 1] == approx(strings.mean, rel=1e-6)
    assert own.std == approx(strings.std, rel=1e-4) and own.library is library
    assert own.mean == approx([0.3, 1, 0], rel=0.02)


def test_two_fields_without_a_grid():
    n, dt = 128, 0.01
    grid = Grid((-10, 10), points=n, boundary="periodic")
    x, t = grid.nodes, dt * np.arange(100)[:, None]
    h = 1.5 / np.cosh(1.5 * (x - t)) * np.exp(1j * (x + 0.625 * t))  # a moving soliton
    states = np.hstack([h.real, h.imag])
    states += 0.01 * states.std() * np.random.default_rng(0).normal(size=states.shape)
    i = sparse.csr_array([[0, -1.0], [1, 0]])
    terms = [
        Term("i h_xx", A=sparse.kron(i, stencil("y_xx", grid, 8))),
        Term("i|h|²h", A=lambda z: sparse.kron(i, sparse.diags_array(z[:n] ** 2 + z[n:] ** 2))),
    ]
    library = Library(terms, states=2 * n)
    assert field_size(library) == n
    assert identify(library, states, dt=dt).mean == approx([0.5, 1], abs=2e-3)


def test_terms_that_mix_fields_have_their_truncation_error():
    grid, t = Grid((0, 1), points=21), 0.01 * np.arange(60)[:, None]
    waves = [(np.sin(k * grid.nodes), 2 * k) for k in np.pi * np.array([1, 2, 4])]
    states = sum(np.hstack([y * np.cos(w * t), -w * y * np.sin(w * t)]) for y, w in waves)
    terms = [
        Term("speed", A=np.kron([[0, 1], [0, 0]], np.eye(19))),
        Term("tension", A=sparse.kron([[0, 0], [1, 0]], stencil("y_xx", grid))),
    ]
    posterior = identify(Library(terms, states=38, known={"speed": 1}), states, dt=0.01)
    assert posterior["tension"] == approx(4, rel=1e-3)  # the stencil alone is 3% off


def test_a_string_that_starts_from_rest_is_not_taken_to_grow():
    grid, t = Grid((0, 1), points=25), 0.01 * np.arange(4)[:, None]
    y, w = np.sin(np.pi * grid.nodes), 2 * np.pi
    states = np.hstack([y * np.cos(w * t), -w * y * np.sin(w * t)])
    terms = [
        Term("speed", A=np.kron([[0, 1], [0, 0]], np.eye(23))),
        Term("tension", A=sparse.kron([[0, 0], [1, 0]], stencil("y_xx", grid))),
        Term("damping", A=np.kron([[0, 0], [0, -1]], np.eye(23))),
    ]
    library = Library(terms, states=46, known={"speed": 1})
    for seed in range(20):
        identifier = WeakFormIdentifier(library)
        x = states + 0.005 * np.random.default_rng(seed).normal(size=states.shape)
        for k in range(3):
            identifier.update(x[k], np.zeros(0), x[k + 1], 0.01)
            assert not identifier.usable or identifier.posterior["tension"] > 0
        assert identifier.usable


def test_states_that_are_not_on_a_line_stay_scalars():
    random = np.random.default_rng(0)
    chain = np.diag(10 ** random.uniform(-2, 2, 39), 1)
    for A in random.normal(size=(40, 40)), np.eye(40), chain:
        assert field_size(Library([Term("A", A=A)], states=40)) is None

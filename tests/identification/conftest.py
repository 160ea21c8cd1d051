"""Recordings made without the package's own plants, so that the tests check it from outside."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import fsolve

from sdre_id.identification import WeakFormIdentifier
from sdre_id.models import Grid, Library, Term

SEVEN = ["y_xx", "y_x", "y", "y^2", "y^3", "y*y_x", "y_xxx"]


def run(model, x, inputs, dt, implicit=False):
    states = [np.array(x, float)]
    for u, h in zip(inputs, np.broadcast_to(dt, len(inputs)), strict=True):
        x = states[-1]
        if implicit:
            residual = lambda y, x=x, u=u, h=h: y - x - h * model.f(y, u)  # noqa: E731
            states.append(fsolve(residual, x, xtol=1e-13, full_output=True)[0])
        else:
            rate = lambda t, y, u=u: model.f(y, u)  # noqa: E731
            states.append(solve_ivp(rate, (0, h), x, rtol=1e-9, atol=1e-12).y[:, -1])
    return np.array(states)


def stream(identifier, states, inputs, dt):
    """Feed every transition, and return the events with their steps."""
    events = []
    for k, u in enumerate(inputs):
        identifier.update(states[k], u, states[k + 1], dt)
        events += [(k, event) for event in identifier.events]
    return events


def learnt(library, B, states, inputs, dt, **options):
    identifier = WeakFormIdentifier(library, B, **options)
    stream(identifier, states, inputs, dt)
    return identifier


@pytest.fixture(scope="session")
def tools():
    return SimpleNamespace(run=run, stream=stream, learnt=learnt, SEVEN=SEVEN)


@pytest.fixture(scope="session")
def wave():
    """A steepening, growing wave with one box actuator, on its own grid and on a finer one."""
    coefficients, dt = {"y_xx": 0.02, "y": 0.4, "y*y_x": -1.0}, 0.02
    inputs = -2 * 0.9 ** np.arange(40.0)[:, None]

    def system(points):
        library = Library(SEVEN, grid=Grid((0, 2), points=points))
        nodes = library.grid.nodes
        B = 1.0 * (np.abs(nodes - 0.7) < 0.2001)[:, None]
        return library, B, library.model(coefficients, B), np.sin(np.pi * nodes / 2) ** 3

    (library, B, model, x0), (*_, fine, fine_x0) = system(61), system(181)
    return SimpleNamespace(
        library=library,
        B=B,
        truth=model.coefficients,
        dt=dt,
        inputs=inputs,
        x0=x0,
        exact=run(model, x0, inputs, dt, implicit=True),
        real=run(fine, fine_x0, inputs, dt)[:, 2::3],
    )


@pytest.fixture(scope="session")
def pendulum():
    terms = [
        Term("velocity", A=[[0, 1], [0, 0]]),
        Term("gravity", A=lambda x: [[0, 0], [-np.sinc(x[0] / np.pi), 0]]),
        Term("friction", A=[[0, 0], [0, -1]]),
        Term("torque", B=[[0], [1]]),
    ]
    library = Library(terms, states=2, known={"velocity": 1})
    model = library.model({"gravity": 9.81, "friction": 0.3, "torque": 2})
    inputs = np.random.default_rng(0).normal(size=(150, 1))
    states = run(model, [1.5, 0], inputs, 0.02)
    return SimpleNamespace(library=library, model=model, inputs=inputs, states=states, dt=0.02)

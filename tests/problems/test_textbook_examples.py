"""The examples of ODEs, few sensors and python-control give the manual's numbers."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *arguments])
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        pyplot.close("all")
        assert len(list(tmp_path.glob("*.png"))) == 1
        return names

    return example


def test_pendulum(run):
    names = run("pendulum")
    np.testing.assert_allclose(names["learnt"].means[-1], [1, 9.81 / 0.8, 0.5, 2], rtol=1e-3)
    assert names["learnt"].cost < 1.3 * names["known"].cost


def test_few_sensors(run):
    names = run("few_sensors")
    assert names["few"].cost == pytest.approx(0.002385, rel=1e-3)
    assert names["full"].cost == pytest.approx(0.002370, rel=1e-3)


def test_textbook(run):
    names = run("textbook", "lorenz")
    assert (names["lqr"].cost, names["sdre"].cost) == pytest.approx((495.9, 302.3), rel=1e-3)


def test_python_control(run):
    names = run("python_control")
    np.testing.assert_allclose(names["response"].states.T, names["result"].states, atol=1e-7)


def test_recovery_regions(run):
    regions = run("recovery_regions", "0")["regions"]
    for lqr, sdre in regions[:2], regions[2:]:
        assert 0 < lqr.recovered.sum() < sdre.recovered.sum() < sdre.recovered.size
        assert sdre.recovered[lqr.recovered].all()

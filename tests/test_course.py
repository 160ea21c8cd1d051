"""Each lesson runs, its checks tell right from wrong, and its text says what its cells show."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("jupytext")
SCRIPT = Path(__file__).parents[1] / "examples/course/notebooks.py"
course = SimpleNamespace(**runpy.run_path(str(SCRIPT)))

# For each exercise, a slip that a student might make: (right, wrong).
SLIPS = {
    "scalar_riccati": ("a + np.sqrt", "a - np.sqrt"),
    "cost_matrix": ("(A - B @ K).T", "(A - B @ K)"),
    "policy_iteration": ("np.linalg.solve(R, B.T @ cost_matrix(A, B, Q, R, K))", "B.T @ P / R"),
    "my_A": ("else 1.0", "else 0.0"),
    "sdre_input": ("A(x), B", "A(0 * x), B"),
    "bad_state": ("[1 / c, 0]", "[1 / c, -2 / c]"),
    "second_difference": ("(n + 1) ** 2", "n**2"),
    "implicit_step": ("11 - 33", "11 - 11"),
    "actuator": ("nodes < 0.5", "abs(nodes - 0.5) < 0.21"),
    "posterior": ("X.T @ X / sigma**2", "X.T @ X / sigma"),
    "update": ("sigma**2 + a", "1 + a"),
    "experiment": ("[0.5] * 7 + [1.0] * 3", "np.linspace(0, 1, 10)"),
    "learn_and_control": ("[[x_next]]", "[[x]]"),
    "tame": ("problems.SEVEN_TERMS", "['y_xx', 'y', 'y^2']"),
    "halving_noise": ("np.sqrt(12)", "np.sqrt(6)"),
    "weak_second_derivative": ("- 4 * s**4", "+ 4 * s**4"),
    "no_return": ("(np.sqrt(1 + 4 * u_max) - 1) / 2", "u_max"),
    "td3_target": ("np.maximum", "np.minimum"),
    "critic": ("-k * x_next", "u"),
    "actor": ("w[1] / w[2]", "w[1] / w[0]"),
}


def claims_1(v):
    assert v.run.cost == pytest.approx(v.x0 @ v.P @ v.x0, rel=0.01)
    assert v.speeds[-1] == pytest.approx(9.81**0.5, rel=0.03)
    assert v.speeds[0] == pytest.approx([1, v.prices[0] ** -0.5], rel=0.01)
    assert "stabilised" in v.refusal


def claims_2(v):
    lqr, sdre = v.cubic.trials
    assert 1.8 < lqr.cost / sdre.cost < 2.3 and abs(sdre.gap) < 0.002
    assert v.best < v.costs.min() < 1.01 * v.best and v.costs.max() > v.linear
    assert v.alphas[v.costs.argmin()] != 0
    assert v.lost.failure and abs(v.saved.states[-1]).max() < 0.05


def claims_3(v):
    assert (v.rates > 0).sum() == 1 and v.rates[-1] == pytest.approx(1.13, abs=0.01)
    assert 0.49 < 2 / -v.rates[0] / v.h**2 < 0.52
    assert v.laws["current"].cost > 1000 * v.laws["predicted"].cost


def claims_4(v):
    assert v.designs[0.3].std[1] > 0.95 and v.designs[1.5].std.max() < 0.15
    assert v.designs[1.02].std.min() > 0.5 and v.designs[1.02].covariance.sum() < 0.05**2
    assert v.belief.mean == pytest.approx([0.01, 0, 0, 0, 0, 1, 0], abs=1e-5)


def claims_5(v):
    assert v.cost == pytest.approx(v.published.cost, rel=1e-4)
    assert abs(v.online.means - v.online.true_coefficients)[1:].max() < 1e-3
    assert v.first.cost > v.second.cost == pytest.approx(v.known.cost, rel=1e-5)
    assert v.regret.min() < 0
    assert (abs(v.noisy.means - v.noisy.true_coefficients) < 4 * v.noisy.stds)[-1].all()


def claims_6(v):
    assert abs(v.diffusion["as published"][-2]) < 0.1
    assert v.diffusion["online"] == pytest.approx(np.ones(6), abs=0.1)
    assert v.beliefs[0].std.min() > 1 > 10 * v.beliefs[0.3].std.max() and v.bills[0.3] > v.bills[0]
    assert (v.limited[0.1].inputs == pytest.approx(-0.1)) and v.limited[0.1].states[-1].max() > 0.2
    assert abs(v.clipped.states[-1]).max() > 5 * abs(v.planned.states[-1]).max()
    assert v.costs["without y*y_x"] < 1.1 * v.costs["full library"]
    assert v.misses["without y*y_x"] > 0.3 > 100 * v.misses["full library"]
    assert "unexplained" in str(v.controller.posterior)
    assert v.controller.posterior["y_x"] > 3 * v.controller.posterior.std[1]


def claims_7(v):
    td3, online = v.gaps["TD3, told a"], v.gaps["online, told the terms"]
    assert td3[3] < 20 and min(td3[0], td3[-1]) > 5 * td3[3] and max(td3) > max(online)
    assert v.results.select("TD3, told a").trials[0].samples == 3000
    assert max(v.online.cost, v.deep.cost) < v.free.cost / 3


@pytest.fixture
def shown(monkeypatch):
    """The figures that a lesson shows. Each is laid out, which parses its mathematics."""
    figures = []

    def show():
        figures.append(plt.gcf())
        plt.gcf().draw_without_rendering()
        plt.close("all")

    monkeypatch.setattr(plt, "show", show)
    return figures


@pytest.mark.parametrize("lesson", course.LESSONS, ids=lambda path: path.stem)
def test_solutions_pass_and_blanks_fail(lesson, shown):
    if "hyperl" in lesson.read_text(encoding="utf-8"):
        pytest.importorskip("torch")
    solved, blank = (
        [cell for cell in course.notebook(lesson, solved=solved).cells if cell.cell_type == "code"]
        for solved in (True, False)
    )
    exercises = [i for i, cell in enumerate(solved) if cell.source != blank[i].source]
    checks = [i for i, cell in enumerate(solved) if "check" in cell.metadata.get("tags", ())]
    assert len(exercises) >= 2 and checks == [i + 1 for i in exercises]

    names = {}
    for i, cell in enumerate(solved):
        if i == exercises[0]:
            globals()[f"claims_{lesson.stem[0]}"](SimpleNamespace(**names))
        if i in exercises:
            check = solved[i + 1].source
            with pytest.raises(NotImplementedError):
                exec(f"{blank[i].source}\n{check}", dict(names))
            right, wrong = SLIPS[re.findall(r"^def (\w+)", cell.source, re.MULTILINE)[-1]]
            assert right in cell.source
            with pytest.raises(AssertionError):
                exec(f"{cell.source.replace(right, wrong)}\n{check}", dict(names))
        exec(compile(cell.source, f"{lesson.name}, code cell {i + 1}", "exec"), names)
    assert len(shown) >= 2


def test_the_script_writes_valid_notebooks_and_keeps_edited_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["notebooks.py", str(tmp_path)])
    course.main()
    for name, solved in ("students", False), ("solutions", True):
        paths = sorted((tmp_path / name).iterdir())
        assert len(paths) == 7
        for path in paths:
            book = nbformat.read(path, as_version=4)
            nbformat.validate(book)
            text = "\n".join(cell.source for cell in book.cells)
            assert "**Goals.**" in text
            assert ("SOLUTION" in text) == ("*Answer.*" in text) == solved
    paths[0].write_text("my notes")
    course.main()
    assert paths[0].read_text() == "my notes"

"""Runs of several named fields: their arguments, results, files, figures and environments."""

import numpy as np
import pytest

from sdre_id import Grid, Library, Problem, Result, SDREController, SdreIdError, problems, simulate
from sdre_id.models import point_sensors

GRID = Grid((0, 1), points=9, boundary="neumann")


@pytest.fixture(scope="module")
def problem():
    text = "a_t = a_xx - b; q'' = a(0.5) - q + push; b_t = k*b_xx + a"
    library = Library.from_equations(text, grid=GRID, boundary={"b": "dirichlet"}, inputs="push")
    x0, Q = {"b": np.sin, "a": 1, "q": 2, "q'": 0}, {"a": GRID.weights, "q": 3, "q'": 0, "b": 5}
    B = {"b": lambda x: np.column_stack([0 * x, x])}
    return Problem(library, {"k": 1}, B=B, x0=x0, Q=Q, R=1, dt=0.1, t_end=0.3)


def test_arguments_go_by_the_fields_names(problem):
    inner = GRID.nodes[1:-1]
    assert problem.x0 == pytest.approx([1] * 9 + [2, 0, *np.sin(inner)])
    assert problem.Q.diagonal() == pytest.approx([*GRID.weights, 3, 0] + [5] * 7)
    assert (
        pytest.approx(np.array([np.eye(18)[10], [0] * 11 + [*inner]]))
        == problem.model.B(problem.x0).T
    )
    C = point_sensors(problem.library, {"q": None, "b": [0.25, 0.5]})
    assert C @ problem.x0 == pytest.approx([2, np.sin(0.25), np.sin(0.5)])
    assert point_sensors(problems.cart_pole().model, ["theta", "p"]).argmax(axis=1).tolist() == [
        2,
        0,
    ]
    with pytest.raises(SdreIdError, match="names 'T'"):
        problem.replace(B={"T": 1})


def test_a_result_keeps_the_names_in_its_file_and_its_figures(problem, tmp_path):
    simulate(problem, SDREController.from_problem(problem)).save(tmp_path / "run.npz")
    run = Result.load(tmp_path / "run.npz")
    assert np.array_equal(np.column_stack([run[name] for name in run.fields]), run.states)
    axes = run.plot(path=tmp_path / "run.png").axes
    assert {"a", "b", "q", "q'", "input push", "input u2"} <= {ax.get_title() for ax in axes}
    assert [image.get_array().shape for ax in axes for image in ax.images] == [(9, 4), (7, 4)]
    run.animate(path=tmp_path / "run.gif", frames=2)
    assert (tmp_path / "run.gif").stat().st_size > 1000


def test_a_black_box_converges_as_its_grid_is_refined(problem):
    smooth = problem.replace(x0={"a": 1, "b": lambda x: np.sin(np.pi * x), "q": 2, "q'": 0})
    ends = [simulate(smooth.black_box(refine=k)).states[-1] for k in (1, 2, 4)]
    assert np.divide(*np.abs(np.diff(ends, axis=0)).max(axis=1)) == pytest.approx(4, rel=0.1)


def test_an_environment_varies_a_typed_parameter():
    envs = pytest.importorskip("sdre_id.envs")
    problem = problems.fitzhugh_nagumo(11).replace(t_end=0.05)
    env = envs.Env(problem, limits=(-1, 1), mu={"e": 0.3})
    env.reset()
    wanted = simulate(problem.replace(coefficients=problem.coefficients | {"e": 0.3}))
    assert env.step(np.zeros(4))[0] == pytest.approx(wanted.states[1])

"""Every example runs in an empty folder, prints its numbers and saves its picture."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from sdre_id import simulate

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
LEARNING = {"allen_cahn", "burgers", "kdv", "allen_cahn_2d"}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    names = runpy.run_path(str(path), run_name="__main__")
    plt.close("all")
    printed = capsys.readouterr().out
    assert any(character.isdigit() for character in printed)
    pictures = list(tmp_path.glob("*.png"))
    assert bool(pictures) == (".png" in path.read_text(encoding="utf-8"))
    assert all(plt.imread(picture).std() > 0.05 for picture in pictures)

    if path.stem in LEARNING:
        learnt = names["learnt"]
        assert learnt.cost < simulate(names["problem"]).cost / 2
        np.testing.assert_allclose(learnt.means[-1], learnt.true_coefficients[-1], atol=1e-3)
        assert f"{learnt.cost:.6g}" in printed

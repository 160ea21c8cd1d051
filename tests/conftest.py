import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def data():
    """The folder of public test data, which is not part of the project."""
    folder = os.environ.get("SDRE_ID_TEST_DATA")
    if not folder:
        pytest.skip("set SDRE_ID_TEST_DATA to the folder of public test data")
    return Path(folder)

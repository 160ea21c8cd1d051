import ast
import importlib
import inspect
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sdre_id

ROOT = Path(sdre_id.__file__).parent
LAYERS = [
    {"errors", "checks", "storage", "progress", "linalg"},
    {"models"},
    {"riccati", "identification", "integrators"},
    {"plants", "optimal"},
    {"problems"},
    {"controllers"},
    {"simulation"},
    {"envs", "interop", "hyperl"},
]
ROW = {name: row for row, layer in enumerate(LAYERS) for name in layer}
WITHIN_A_ROW = {("hyperl", "envs")}


def imported_parts(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = ""
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package) + "."
            for alias in node.names:
                top, *rest = (base + alias.name).split(".")
                if top == "sdre_id":
                    yield rest[0]


def test_imports_run_one_way():
    upwards = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for part in set(imported_parts(path)) - {own}:
            if not (ROW[part] < ROW[own] or ROW[part] == 0 or (own, part) in WITHIN_A_ROW):
                upwards.append(f"{path.relative_to(ROOT)} imports {part}")
    assert upwards == []


def test_importing_and_controlling_load_no_heavy_package():
    program = """
import sys
from sdre_id import *
problem = problems.allen_cahn()
simulate(problem, OnlineRLController.from_problem(problem))
print(sorted({"torch", "gymnasium", "matplotlib", "control"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("part", sorted(ROW))
def test_every_public_name_has_a_docstring(part):
    if part in ("envs", "hyperl"):
        pytest.importorskip("gymnasium" if part == "envs" else "torch")
    module, missing = importlib.import_module(f"sdre_id.{part}"), []
    for name in getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"]):
        item = getattr(module, name)
        if not getattr(item, "__module__", "").startswith("sdre_id"):
            continue
        members = vars(item) if inspect.isclass(item) else {}
        for key, value in {name: item, **members}.items():
            documented = inspect.isroutine(value) or isinstance(value, type | property)
            if key[0] != "_" and documented and not inspect.getdoc(getattr(item, key, item)):
                missing.append(f"{name}.{key}")
    assert missing == []

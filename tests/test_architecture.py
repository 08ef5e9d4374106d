"""The parts import each other in the order of docs/architecture.md, and pyproject.toml declares what the code needs."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
ORDER = [
    "errors", "wording", "console", "arrays", "compiled", "cases", "data", "formula", "model", "contract", "engine",
    "methods", "inference", "analysis", "judge", "results", "run", "studies", "report", "fitted", "compared", "studied",
    "api", "cli", "__main__", "__init__",
]  # fmt: skip
# The file of each module, by its name below `glmmbench`.
FILES = {
    (*package.split(".")[1:], *path.relative_to(ROOT / folder).with_suffix("").parts): path
    for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items()
    for path in (ROOT / folder).rglob("*.py")
}


def imports():
    """(importing module, imported name), each split at its dots. Imports inside functions count."""
    for module, path in FILES.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, f"{start}{alias.name}".split(".")) for alias in node.names)


def test_a_part_imports_only_those_before_it():
    own = [(module, name) for module, name in imports() if name[0] == "glmmbench"]
    assert [(module, name) for module, name in own if ORDER.index(name[1]) > ORDER.index(module[0])] == []
    assert [name for module, name in own if module[0] == "analysis" and name[1] == "wording"] == []
    assert [name for module, name in own if module[0] == "report" and name[1] == "engine"] == []
    assert [name for module, name in own if module[0] != "methods" and name[1] == "methods" and name[2:]] == []


def test_no_modules_import_each_other_in_a_circle():
    needs = {module: set() for module in FILES}
    for module, name in imports():
        # The name is that of a module, or of something in one.
        candidates = [(*name[1:stop], *last) for stop in (None, -1) for last in ((), ("__init__",))]
        if name[0] == "glmmbench":
            needs[module].add(next(candidate for candidate in candidates if candidate in FILES))
    TopologicalSorter(needs).prepare()  # raises an error that lists the circle


def test_the_declared_libraries_are_those_that_are_imported():
    project = PROJECT["project"]
    extras = [line for extra, lines in project["optional-dependencies"].items() if extra != "dev" for line in lines]
    # dask[distributed] is imported by the name of its extra.
    declared = {re.findall(r"[\w-]+", line.split(">")[0])[-1] for line in project["dependencies"] + extras}
    imported = {name[0].replace("_", "-") for _, name in imports() if name[0] not in sys.stdlib_module_names}
    assert {{"bs4": "beautifulsoup4"}.get(name, name) for name in imported} - {"glmmbench"} == declared

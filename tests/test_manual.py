"""Runs each page's python and sh blocks in order, in a folder that holds owls.csv, and follows its links.

The reference page is held to the real names and signatures.
"""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import glmmbench
from glmmbench.fitted import FittedModel
from glmmbench.report.fit.checked import Checks
from glmmbench.report.fit.means import Means
from glmmbench.studied import PowerResult

from catalogue import TESTS, data_path

PAGES = [TESTS.parent / "README.md", *sorted((TESTS.parent / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
REFERENCE = {
    "glmmbench": glmmbench,
    "A model": glmmbench.Model,
    "A fit": FittedModel,
    "Means": Means,
    "Checks": Checks,
    "A run": glmmbench.Run,
    "A study": PowerResult,
}


def examples(page):
    return [block for block in BLOCK.findall(page.read_text("utf-8")) if block[0] in ("python", "sh")]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    for name in ("owls", "prussian"):
        shutil.copy(data_path(name), tmp_path)
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    for language, code in examples(page):
        command = [sys.executable, "-c", code] if language == "python" else ["sh", "-ec", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def documented(heading):
    """Each name in the first column of that section's table, with its arguments as they are written."""
    section = (TESTS.parent / "docs" / "python.md").read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    return dict(re.findall(r"`(\w+)(\(.*?\))?`", first_cells))


def arguments_of(function):
    found = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in found if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


@pytest.mark.parametrize("heading", REFERENCE)
def test_the_reference_has_real_names_and_signatures(heading):
    owner = REFERENCE[heading]
    for name, arguments in documented(heading).items():
        assert name in {*dir(owner), *getattr(owner, "__dataclass_fields__", ())}
        if arguments or inspect.isfunction(getattr(owner, name, None)):
            assert arguments == arguments_of(getattr(owner, name)), name


# Most of a model's members serve the engines, as do those that a fit inherits from `Fit`.
@pytest.mark.parametrize("heading", [heading for heading in REFERENCE if heading != "A model"])
def test_the_reference_leaves_nothing_out(heading):
    owner = REFERENCE[heading]
    public = owner.__all__ if owner is glmmbench else [name for name in vars(owner) if not name.startswith("_")]
    assert set(public) - {"of", "settings"} <= documented(heading).keys()

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CASE = """
title = "A normal sample"
[simulate]
rows = 25
columns.x = { normal = [0, 1] }
[model]
formula = "y ~ 1"
family = "gaussian"
truth = { cond = { "(Intercept)" = 0.0 }, disp = { sigma = 1.0 } }
"""


class Desk:
    """A user's folder, with the case `./normal` and the method `average.py`."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "normal").mkdir()
        (folder / "normal" / "case.toml").write_text(CASE)
        shutil.copy(Path(__file__).with_name("average.py"), folder)

    def start(self, *arguments, **options):
        command = [sys.executable, "-c", "from glmmbench.cli import main; main()", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.folder, encoding="utf-8", **pipes, **options)

    def run(self, *arguments, status=0):
        process = self.start(*arguments)
        output = process.communicate(timeout=900)[0]
        assert process.returncode == status, output
        return output

    def lines(self, name, file="replicates"):
        path = self.folder / "results" / name / f"{file}.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def estimates(self, name):
        return [(line["scenario"], line["replicate"], line["estimate"]) for line in self.lines(name)]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)

"""Drive the real command, in this process or in one of its own."""

import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

from glmmbench.cli import main

PROBE = Path(__file__).with_name("probe.py")
COMMAND = [sys.executable, "-m", "glmmbench"]

COUNTS = "y,x,g\n" + "".join(f"{(row * 7) % 5 + row // 8},{row / 10},{'abc'[row % 3]}\n" for row in range(24))
CASE = """
title = "Made-up counts"
data = "counts.csv"
[model]
name = "slope"
formula = "y ~ x"
[variants.groups]
formula = "y ~ x + g"
"""


class Ended(NamedTuple):
    status: int
    out: str
    err: str


def probe(**options):
    return str(PROBE) + ":" * bool(options) + ",".join(f"{name}={value}" for name, value in options.items())


def write_case(folder):
    folder.mkdir(parents=True)
    (folder / "counts.csv").write_text(COUNTS)
    (folder / "case.toml").write_text(CASE)
    return folder


def glmmbench(*arguments):
    out, err = StringIO(), StringIO()
    argv = ["glmmbench", *map(str, arguments)]
    with patch.object(sys, "argv", argv), patch("gc.freeze"), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ending:
            return Ended(ending.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command must end with an exit status")


def start(*arguments, cwd):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=cwd, **pipes)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def logged(log):
    """The process ids on each line of a probe's log."""
    return [[*map(int, line.split())] for line in log.read_text().splitlines()] if log.exists() else []


def all_ended(process_ids):
    def is_alive(process_id):
        try:
            return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_for(lambda: not any(map(is_alive, process_ids)), 20)

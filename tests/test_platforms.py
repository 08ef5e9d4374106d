"""What Windows and macOS do differently, fed in on any system."""

import errno
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import typer.main

from glmmbench.methods._shared.r.session import RSession
from glmmbench.results.files import write_csv
from glmmbench.run.discovery import load_method
from glmmbench.run.processes import child

from catalogue import TESTS, data_path
from commands import COMMAND, COUNTS, glmmbench

needs_posix = pytest.mark.skipif(os.name == "nt", reason="The stand-in programs are shell scripts.")


def dead_windows_pipe():
    error = OSError(errno.EINVAL, "Invalid argument")
    return Mock(**{f"{call}.side_effect": error for call in ("write", "flush", "close")})


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_a_formula_is_not_a_home_folder_on_windows(tmp_path, monkeypatch):
    (tmp_path / "counts.csv").write_text(COUNTS)
    command = type(typer.main.get_command(typer.Typer(callback=lambda: None)))
    monkeypatch.setattr(sys.modules[command.main.__module__], "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(os.path, "expanduser", lambda text: text.replace("~", "C:\\Users\\") if text == "~1" else text)
    ended = glmmbench("fit", tmp_path / "counts.csv", "y ~ x", "--zi", "~1", "-m", "statsmodels", "--json")
    assert [row["component"] for row in json.loads(ended.out)["coefficients"]] == ["cond", "cond", "zi"]


def test_writing_to_a_dead_worker_on_windows_says_how_it_ended(monkeypatch):
    worker = child.Child(threads=1, memory_mb=1024)
    try:
        worker.kill()
        with worker._popen.stdin:
            worker._popen.stdin = dead_windows_pipe()
        worker.start(iter, [1])
        with pytest.raises(child.ChildError, match="Its process"):
            worker.receive(60)
    finally:
        worker.close()


def test_writing_to_a_dead_r_on_windows_gives_its_last_words():
    session = RSession.__new__(RSession)
    session.process = Mock(stdin=dead_windows_pipe(), stdout=(line for line in [b"cannot allocate vector"]))
    with pytest.raises(RuntimeError, match=r"R ended without an answer\. cannot allocate"):
        session.call({})


def test_workers_on_windows_are_out_of_the_reach_of_ctrl_c(monkeypatch):
    windows = Mock(CREATE_NEW_PROCESS_GROUP=0x200)
    monkeypatch.setattr(child, "subprocess", windows)
    monkeypatch.setattr(child, "sys", SimpleNamespace(platform="win32", executable="python.exe"))
    child._python("-c", "")
    assert windows.Popen.call_args.kwargs["creationflags"] == 0x200


@pytest.mark.parametrize(("level", "start"), [("Åland", b"\xef\xbb\xbfsite"), ("Aland", b"site")])
def test_csv_tells_excel_when_it_is_not_ascii(tmp_path, level, start):
    write_csv(tmp_path / "table.csv", ["site"], [[level]])
    assert (tmp_path / "table.csv").read_bytes() == start + f"\r\n{level}\r\n".encode()


@pytest.mark.slow
@needs_posix
def test_pymc_needs_no_working_compiler(tmp_path):
    if reason := load_method("pymc").unavailable():
        pytest.skip(reason)
    write_program(tmp_path / "clang++", """[ $# -le 2 ] || { echo "ld: library 'd64' not found" >&2; exit 1; }""")
    flags = {"PYTENSOR_FLAGS": f"cxx={tmp_path / 'clang++'},base_compiledir={tmp_path}"}
    command = [*COMMAND, "fit", data_path("cbpp"), "incidence ~ period + (1|herd)", "-m", "pymc", "--json"]
    done = subprocess.run(command, env=os.environ | flags, capture_output=True, text=True)
    assert json.loads(done.stdout)["status"] == "ok", done.stdout


@needs_posix
@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed.")
class TestMake:
    """With stand-ins for Python, which log their arguments and make an environment that holds themselves."""

    @pytest.fixture(autouse=True)
    def clone(self, tmp_path):
        self.folder = tmp_path
        for name in ("Makefile", "pyproject.toml"):
            shutil.copy(TESTS.parent / name, tmp_path)
        (tmp_path / "path").mkdir()
        for program in ("make", "touch", "mkdir", "cp"):
            (tmp_path / "path" / program).symlink_to(shutil.which(program))

    def python(self, path, is_recent, scripts="bin"):
        copies = "; ".join(f'cp "$0" .venv/{scripts}/{name}' for name in ("python", "uv", "glmmbench"))
        write_program(
            self.folder / path,
            f'[ "$1" = -c ] && exit {int(not is_recent)}\n'
            f'echo "ran {"recent" if is_recent else "old"} $*"\n'
            f'if [ "$2" = venv ]; then mkdir -p .venv/{scripts}; {copies}; fi',
        )

    def make(self, *arguments):
        environment = {"PATH": str(self.folder / "path")}
        return subprocess.run(["make", *arguments], cwd=self.folder, env=environment, capture_output=True, text=True)

    def test_apples_python_is_refused_before_anything_is_made(self):
        self.python("path/python3", is_recent=False)
        done = self.make("report")
        assert done.returncode and "Python 3.11 or later" in done.stderr
        assert not (self.folder / ".venv").exists()

    def test_a_recent_python_is_found_and_replaces_an_environment_of_an_old_one(self):
        for path in ("path/python3", ".venv/bin/python", ".venv/bin/uv"):
            self.python(path, is_recent=False)
        (self.folder / ".venv" / "pyvenv.cfg").touch()
        self.python("path/python3.12", is_recent=True)
        printed = self.make("report").stdout
        assert "ran recent -m venv --clear .venv" in printed and "ran recent run-all" in printed

    def test_windows_keeps_its_programs_in_scripts(self):
        self.python("path/python", is_recent=True, scripts="Scripts")
        assert "ran recent run-all" in self.make("report", "OS=Windows_NT").stdout

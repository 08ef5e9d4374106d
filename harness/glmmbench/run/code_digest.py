"""A hash of the code behind a method's fits, so that a resumed run keeps none that other code made."""

import hashlib
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from modulefinder import ModuleFinder
from pathlib import Path

import cloudpickle

import glmmbench.methods
from glmmbench.contract import Method
from glmmbench.run.discovery import FILE_MODULE_PREFIX

_ONLY_SHOW_FITS = ("report", "cli")


def code_digest(method: Method) -> str:
    """Changes with the method's own files, and with ours, which any method may call."""
    return hashlib.sha256(_our_code() + _their_code(method)).hexdigest()


@cache
def _our_code() -> bytes:
    harness = Path(glmmbench.__file__).parent
    paths = _sources([harness, *glmmbench.methods.__path__])
    return _hash(path for path in paths if not any(path.is_relative_to(harness / part) for part in _ONLY_SHOW_FITS))


def _their_code(method: Method) -> bytes:
    top = type(method).__module__.partition(".")[0]
    if top == "glmmbench":
        return b""
    if folders := getattr(sys.modules.get(top), "__path__", None):
        return _hash(_sources(folders))
    try:
        path = Path(inspect.getfile(type(method)))
        return _hash([path, *_imported_neighbours(path)] if top.startswith(FILE_MODULE_PREFIX) else [path])
    except (OSError, TypeError):  # defined at a prompt or in a notebook
        return bytes(cloudpickle.dumps(method))


def _imported_neighbours(path: Path) -> list[Path]:
    finder = ModuleFinder([str(path.parent)], excludes=["glmmbench"])
    with suppress(SyntaxError):  # the fit will say so
        finder.run_script(str(path))
    return sorted(Path(file) for module in finder.modules.values() if (file := vars(module)["__file__"]))


def _sources(folders: Iterable[str | Path]) -> list[Path]:
    return [path for folder in folders for path in sorted(Path(folder).rglob("*")) if path.suffix in (".py", ".R")]


def _hash(paths: Iterable[Path]) -> bytes:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).digest()

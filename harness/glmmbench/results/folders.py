"""Choose a run's folder, and keep every other run out of it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from glmmbench.data.paths import user_path
from glmmbench.errors import InputError
from glmmbench.results.files import safe_name


@contextmanager
def run_folder(out: Path, stem: str, name: str | None = None, resume: bool = False) -> Iterator[Path]:
    """`out`/results/STEM-DATE-TIME or NAME, locked. It is new unless `resume` finds one to continue."""
    folder = _choose(out / "results", safe_name(stem), name, resume)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"The run in {folder} is still going. Wait for it, or leave out --resume.") from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            (folder / ".lock").unlink()
        lock.release()


def report_folder(results_folder: Path, out: Path | None = None) -> Path:
    """reports/RUN under `out`, or else beside the results/ that holds the run."""
    folder = Path(os.path.abspath(results_folder))  # noqa: PTH100 - results/ may be a link to another disk
    if out is None:
        out = folder.parent.parent if folder.parent.name == "results" else Path()
    return user_path(out) / "reports" / folder.name


def check_run_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
        raise InputError(f"'{name}' cannot name a run: use up to 100 letters, digits, spaces, dots and dashes.")
    return name


def _choose(results: Path, stem: str, name: str | None, resume: bool) -> Path:
    name = None if name is None else check_run_name(name)
    try:
        results.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {results}: {error.strerror}. Choose another with --out.") from error
    if name is not None:
        try:
            (results / name).mkdir(exist_ok=resume)
        except FileExistsError:
            raise InputError(f"{results / name} exists. Choose another --name, or continue it with --resume.") from None
        return results / name
    if resume and (latest := _latest(results, stem)):
        return latest
    dated = f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = results / (dated if attempt == 1 else f"{dated}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _latest(results: Path, stem: str) -> Path | None:
    pattern = re.compile(rf"{re.escape(stem)}-(\d{{8}}-\d{{6}})(?:-(\d+))?")
    found = [
        (match[1], int(match[2] or 1), path) for path in results.iterdir() if (match := pattern.fullmatch(path.name))
    ]
    return max(found)[2] if found else None

"""Copy a stored run."""

import shutil
from pathlib import Path

from glmmbench.errors import InputError

_ARRAYS = ("draws", "modes")


def copy_run(folder: Path, target: Path, with_arrays: bool) -> Path:
    """The report needs none of the arrays, which are nearly all of a run's size. Nothing is overwritten."""
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} exists. Remove it first, or choose another name.")
    left_out = shutil.ignore_patterns(".*", *(() if with_arrays else _ARRAYS))
    shutil.copytree(folder, target, ignore=left_out, dirs_exist_ok=True)
    return target

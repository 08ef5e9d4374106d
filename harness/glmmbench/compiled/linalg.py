"""SciPy's LAPACK without `scipy.linalg`, whose import takes longer than all else in a process's first fit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from operator import attrgetter
from typing import Any, Literal

from numba.extending import get_cython_function_address


@contextmanager
def _extension(name: str) -> Iterator[bool]:
    """Whether that module of the package can be imported alone, within the block. A later import finds no trace."""
    whole, package = f"scipy.linalg.{name}", find_spec("scipy.linalg")
    spec = package and PathFinder.find_spec(whole, package.submodule_search_locations)
    if "scipy.linalg" in sys.modules or not (spec and spec.loader):
        yield False
        return
    try:
        sys.modules[whole] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
        yield True
    finally:
        if "scipy.linalg" not in sys.modules:
            sys.modules.pop(whole, None)


def address(library: Literal["blas", "lapack"], function: str) -> int:
    with _extension(f"cython_{library}"):
        return int(get_cython_function_address(f"scipy.linalg.cython_{library}", function))


def _wrappers() -> Any:
    with _extension("_flapack") as is_alone:
        return import_module("scipy.linalg._flapack" if is_alone else "scipy.linalg.lapack")


dpotrf, dpotri, dsyevd, dtrtri = attrgetter("dpotrf", "dpotri", "dsyevd", "dtrtri")(_wrappers())

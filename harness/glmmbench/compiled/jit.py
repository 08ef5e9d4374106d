"""How our numerics are compiled and cached.

numba's own cache watches only the file that defines a function, so it goes stale when a callee's file changes, and it
lives beside the source, which may be read-only. Ours lives in the user's cache folder, under a hash of the defining
file and of every file whose compiled code that one imports.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys
from numba.extending import overload
from platformdirs import user_cache_path

from glmmbench.compiled.linking import ForCalling, ForLinking

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_REORDER = {"contract", "reassoc", "nsz"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_LINKED = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": ForLinking}
_compiled_modules = {ForLinking.__module__}
_entry_points: dict[tuple[Any, Hashable], Callable[..., Any]] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    It allocates nothing, and so runs without reference counting, which makes slices free and compilation quicker.
    """
    dispatcher = numba.njit(function, fastmath=_REORDER, _nrt=False, pipeline_class=ForCalling, **_OPTIONS)
    _compiled_modules.add(function.__module__)
    dispatcher._cache = _disk_cache(function, function.__module__)
    return dispatcher


def unchecked(function: Any, kind: Hashable, *arguments: Any) -> Any:
    """Call a kernel without numba's look at each argument's type, which takes longer than a small model's rows.

    Every call of one `kind` must pass the same types and layouts as the first.
    """
    if (entry := _entry_points.get((function, kind))) is None:
        entry = _entry_points[function, kind] = function.compile(tuple(map(numba.typeof, arguments)))
    return entry(*arguments)


def routine(function: Function) -> Function:
    """Compile a function that only other compiled code calls, and that allocates nothing."""
    _compiled_modules.add(function.__module__)
    return cast(Function, numba.njit(function, fastmath=_REORDER, **_LINKED))


def inlined(function: Function) -> Function:
    """A routine that is copied into its callers. A call passes seven words or more for each array in its arguments."""
    _compiled_modules.add(function.__module__)
    return cast(Function, numba.njit(function, inline="always", _nrt=False, **_OPTIONS))


view = inlined
"""For a function that gives a slice of an array. Without reference counting, only inlined code may do so."""


def scalar(function: Function) -> Function:
    """Compile a function of numbers that is inlined into row loops, with its arithmetic kept in the order written."""
    _compiled_modules.add(function.__module__)
    return cast(Function, numba.njit(function, fastmath={"contract"}, forceinline=True, **_LINKED))


def by_first_argument(interface: Function, implementations: dict[type, Any]) -> Function:
    """Make `interface` callable from compiled code: the class of its first argument, a named tuple, picks the routine.

    Only the routines of the classes that are really used get compiled.
    """
    _compiled_modules.add(interface.__module__)

    @overload(interface, jit_options={"fastmath": _REORDER, **_LINKED}, strict=False)
    def choose(*arguments: Any) -> Any:
        return implementations[arguments[0].instance_class].py_func

    return interface


def loop_with(template: Any, arguments: str, name: str, **parts: Any) -> CFunc:
    """Compile a copy of `template` for `addresses.call_c`, so that its callers are compiled once for all such copies.

    `parts` replace its globals of those names, since a closure would miss the disk cache. `arguments` has a letter for
    each: n for an integer, and v for a pointer to a vector of floats.
    """
    function = FunctionType(template.__code__, template.__globals__ | parts)
    function.__qualname__, module = name, next(iter(parts.values())).__module__
    kinds = tuple(numba.intp if letter == "n" else numba.types.CPointer(numba.float64) for letter in arguments)
    options = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
    compiled = CFunc(function, (kinds, numba.void), locals={}, options=options)
    compiled._cache = _disk_cache(function, module)
    compiled.compile()
    return compiled


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if code inside the block has to be compiled rather than loaded from disk."""

    class FirstPass(event.Listener):
        told = False

        def on_start(self, event: event.Event) -> None:
            if not self.told:
                self.told = True
                notify()

        def on_end(self, event: event.Event) -> None:
            pass

    with event.install_listener("numba:run_pass", FirstPass()):
        yield


class _OptionalCache(caching.FunctionCache):
    """A damaged file or a full disk costs a compilation, never a fit."""

    def load_overload(self, sig: Any, context: Any) -> Any:
        rtsys.initialize(context)  # numba's own also imports all that only compiling needs
        with suppress(Exception):  # unpickling a damaged file can raise anything
            return self._load_overload(sig, context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            self._forget_if_damaged()
            super().save_overload(sig, data)

    def _forget_if_damaged(self) -> None:
        """numba adds to the index that it finds, so one that cannot be read would never be replaced."""
        try:
            self._cache_file._load_index()
        except Exception:
            for path in Path(self.cache_path).glob(f"{self._impl.filename_base}.*"):
                path.unlink()


def _disk_cache(function: Callable[..., Any], module: str) -> Any:
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("glmmbench") / "kernels")
    shared_setting = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(root / f"{module}-{_fingerprint(module)}")
    try:
        return _OptionalCache(function)
    except RuntimeError:  # no folder can be written
        return caching.NullCache()
    finally:
        numba.config.CACHE_DIR = shared_setting


@cache
def _fingerprint(name: str) -> str:
    module = sys.modules[name]
    imported = {getattr(value, "__module__", getattr(value, "__name__", "")) for value in vars(module).values()}
    digest = hashlib.sha256(Path(cast(str, module.__file__)).read_bytes())
    for other in sorted(imported & (_compiled_modules | {__name__}) - {name}):
        digest.update(_fingerprint(other).encode())
    return digest.hexdigest()[:12]

"""The machine, the interpreter and the software that a run uses."""

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from glmmbench.contract import Method

CORE_PACKAGES = ("glmmbench", "numpy", "scipy", "numba", "pandas", "arviz-stats")


@cache
def available_cores() -> int:
    """The cores that this process may use, which under a batch scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def rare_collections() -> Iterator[None]:
    """Importing and compiling make many lasting objects, which Python's collector would walk over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def describe_machine() -> dict[str, str | int | float]:
    import hashlib
    import platform

    import psutil

    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):  # on Linux, `platform` knows only the architecture
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t :")
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "cores": available_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "python": platform.python_version(),
        # Equal for two runs on one machine between restarts. Machines in a CI pool share their name and processor.
        "session": hashlib.sha256(repr((platform.node(), round(psutil.boot_time()))).encode()).hexdigest()[:8],
    }


def package_versions(names: Iterable[str] = ()) -> dict[str, str]:
    """The versions of our own dependencies, and of those of `names` that are installed."""
    return {name: version for name in (*CORE_PACKAGES, *names) if (version := _version(name))}


def method_versions(method: "Method") -> dict[str, str]:
    """The versions of all that a method's fits depend on."""
    return package_versions(method.packages) | method.versions()


@cache
def _version(name: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    with suppress(PackageNotFoundError):
        return version(name)
    return None

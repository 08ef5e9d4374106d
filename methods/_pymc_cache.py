"""Keep PyTensor 2's disk cache from giving a wrong posterior.

numba names compiled code by the function's name and a counter that starts at 1 in every process. PyTensor caches
different operations under one function name, so two of them that were compiled by different processes can share a
symbol. LLVM then keeps one for both, and `x[:n]` may silently compute `x[n:]` (github.com/numba/numba/issues/10486).
PyTensor 3 makes the numbers random.
"""

import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import pytensor
from numba.core.bytecode import FunctionIdentity
from pytensor.link.numba import cache


@contextmanager
def unique_symbols() -> Iterator[None]:
    """Compile with a counter that starts anywhere, into a folder that holds no code numbered from 1."""
    usual = cache.NUMBA_CACHE_PATH
    if pytensor.__version__.startswith("2."):
        FunctionIdentity._unique_ids = itertools.count(secrets.randbits(96))
        cache.NUMBA_CACHE_PATH = usual.with_name("numba-glmmbench")
        cache.NUMBA_CACHE_PATH.mkdir(exist_ok=True)
    try:
        yield
    finally:
        cache.NUMBA_CACHE_PATH = usual

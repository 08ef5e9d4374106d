"""Asks for memory ahead of its use. The processor's own guesses fail on many short runs, as in a chunk of columns."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine

_LINE = 64  # bytes
_READ, _SECOND_LEVEL, _DATA = 0, 2, 1


@intrinsic
def _fetch_line(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], pointer), word(_READ), word(_SECOND_LEVEL), word(_DATA)])
        return context.get_dummy_value()

    return types.void(types.intp), generate


@routine
def prefetch(values: Floats) -> None:
    """Returns at once. Some work should follow each few thousand bytes."""
    for offset in range(0, 8 * len(values), _LINE):
        _fetch_line(values.ctypes.data + offset)

"""Calls from one kernel to another by address.

numba optimises a callee's code again inside each of its callers. By address, a large callee is compiled once, and only
if a model needs it. Nothing checks the call: its arguments must have the types that the address was taken for.
"""

from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

_addresses: dict[tuple[Any, bytes], int] = {}


def address_of(kernel: Any, *arguments: Any) -> int:
    """Compile or load, for arguments like these, a kernel that returns a float and raises nothing."""
    key = kernel, compute_fingerprint(arguments)  # `typeof` takes a millisecond over nested tuples of arrays
    if key not in _addresses:
        kinds = tuple(map(typeof, arguments))
        kernel.compile(kinds)
        compiled = kernel.overloads[kinds]
        _addresses[key] = int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    return _addresses[key]


@intrinsic
def call(_context: Any, address: Any, arguments: Any) -> Any:
    """The kernel at `address`, on a tuple of arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, arguments.types
        function = builder.inttoptr(values[0], convention.get_function_type(types.float64, kinds).as_pointer())
        unpacked = [builder.extract_value(values[1], index) for index in range(len(kinds))]
        return convention.call_function(builder, function, types.float64, kinds, unpacked)[1]

    return types.float64(types.intp, arguments), generate


@intrinsic
def call_c(_context: Any, address: Any, arguments: Any) -> Any:
    """The C function at `address`, on a tuple of integers and pointers, which `array.ctypes.data` gives."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)
        return context.get_dummy_value()

    return types.void(types.intp, arguments), generate


@intrinsic(prefer_literal=True)
def stack_floats(_context: Any, count: Any) -> Any:
    """A pointer to a constant number of unset floats, which last until the calling routine returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), size=count.literal_value)

    return types.CPointer(types.float64)(count), generate

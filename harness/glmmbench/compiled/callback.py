"""Calls from compiled code back into Python, by `addresses.call_c`."""

import ctypes
from collections.abc import Callable, Generator

_OF_INTEGER = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)


class Callback:
    """`function` at an address, for as long as this is kept.

    An exception cannot pass through compiled code. It is held for `raise_any`, and all later calls do nothing.
    """

    def __init__(self, function: Callable[[int], None]) -> None:
        self._raised: list[BaseException] = []
        next(calls := _serve(function, self._raised))
        self._pointer = _OF_INTEGER(calls.send)
        self.address = ctypes.c_void_p.from_buffer(self._pointer).value or 0

    def raise_any(self) -> None:
        if self._raised:
            raise self._raised.pop()


def _serve(function: Callable[[int], None], raised: list[BaseException]) -> Generator[None, int, None]:
    """A generator resumes inside its `try`. A function would meet a waiting Ctrl-C before it got there."""
    try:
        while True:
            function((yield))
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
    while True:
        yield

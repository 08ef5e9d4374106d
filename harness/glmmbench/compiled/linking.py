"""A routine that only compiled code calls is optimised once, inside the kernel that it ends up in.

numba would also optimise it and make machine code of it by itself, and again inside each routine on the way up.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unoptimised(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Once it is whole, numba asks only to store a Python environment in its machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None) if self._finalized else self._codegen


class ForLinking(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)

"""Each function is optimised once, inside the kernel that it ends up in.

numba would also optimise it by itself and make machine code of it, and again inside each routine on the way up.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import create_new_module_pass_manager
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Kernel(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only clear away the copies of arrays' descriptions, which are most of what numba writes."""
        module.data_layout = self._codegen._data_layout
        passes = create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """Without numba's first round, which serves to prune reference counts."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Routine(_Kernel):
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


class ForCalling(Compiler):
    """For a kernel that counts no references."""

    library: type[_Kernel] = _Kernel

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class ForLinking(ForCalling):
    """For a routine that only compiled code calls."""

    library = _Routine

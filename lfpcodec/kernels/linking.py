"""Compiles subroutines only as far as the kernels that link them need, which shortens the first run by a quarter.

numba would optimise each subroutine and generate its machine code, and then do both again inside every kernel.
"""

from copy import copy
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def __init__(self, codegen: Any) -> None:
        codegen = copy(codegen)
        codegen.set_env = lambda name, environment: None  # it would write into machine code
        super().__init__(codegen, "subroutine")

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *rest: Any, **named: Any) -> None:
        super().__init__(typing_context, target_context, _LinkOnlyLibrary(target_context.codegen()), *rest, **named)

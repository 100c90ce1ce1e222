"""Calls kernels without numba's dispatch, which takes longer than a small batch of symbols does."""

from collections.abc import Callable
from typing import Any, cast

import numba

from lfpcodec.kernels.jit import Function


def direct(kernel: Function) -> Function:
    """Only for a kernel whose arguments always have the same types and layouts, since none are checked again."""
    entry: Callable[..., Any] | None = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = kernel.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined]
        return entry(*arguments)

    return cast(Function, call)

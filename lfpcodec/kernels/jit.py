"""How kernels are compiled and cached."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from lfpcodec.kernels.cache import KernelCache
from lfpcodec.kernels.linking import LinkOnlyCompiler
from lfpcodec.kernels.sources import source_stamp

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compiles a function that Python calls. It releases the GIL and can't allocate arrays: see `simd.scratch`."""
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    compiled._cache = KernelCache(function, source_stamp(function.__module__))
    return cast(Function, compiled)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, since it takes less time than getting that back from another thread would."""
    return kernel(function, nogil=False)


def subroutine(function: Function) -> Function:
    """Compiles a function that only kernels call. Its integer arguments arrive as int64."""
    compiled = numba.njit(no_cpython_wrapper=True, pipeline_class=LinkOnlyCompiler, **_OPTIONS)(function)
    call_template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: call_template(tuple(map(_widen, args)), kws)
    return cast(Function, compiled)


def _widen(kind: Any) -> Any:
    """Otherwise each constant, and each width of integer, would compile a copy of its own."""
    kind = numba.types.unliteral(kind)
    return numba.types.int64 if isinstance(kind, numba.types.Integer) else kind


@contextmanager
def compiling_notice(callback: Callable[[], object]) -> Iterator[None]:
    """Calls back once if a kernel has to be compiled rather than loaded from the cache."""
    pending = [callback]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            """Nothing follows the notice."""

    with event.install_listener("numba:compile", Listener()):
        yield

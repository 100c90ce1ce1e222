"""Keeps compiled kernels on disk, in place of numba's own cache.

That one loads the whole compiler before its first hit, ignores folders that it can't write to, fails if there is no
writable one, and can mix up a kernel's signatures when two processes save at once.
"""

import hashlib
import os
import pickle
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from lfpcodec.files import temporary_beside

VARIABLE = "LFPCODEC_CACHE"
BESIDE_THE_CODE = Path(__file__).parents[1] / "__pycache__" / "kernels"


def folders() -> Iterator[Path]:
    """Where kernels are looked for. They are saved in the first that can be written to."""
    if chosen := os.environ.get(VARIABLE):
        yield Path(chosen)
        return
    yield BESIDE_THE_CODE
    if (own := Path(user_cache_dir("lfpcodec", appauthor=False))).is_absolute():
        yield own
    with suppress(OSError, AttributeError):
        shared = Path(tempfile.gettempdir(), f"lfpcodec-kernels-{os.getuid()}")
        shared.mkdir(0o700, exist_ok=True)
        status = shared.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:  # what is loaded from it gets run
            yield shared


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature and platform. `stamp` must change whenever the kernel's source does."""

    def __init__(self, function: Callable[..., Any], stamp: bytes) -> None:
        self._name, self._stamp = f"{function.__module__}.{function.__name__}", stamp

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                seal, body = data[:32], data[32:]
                if seal == self._seal(body):
                    return CompileResult._rebuild(context, *pickle.loads(body))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            warnings.warn(f"{self._name} can't be cached, because it uses a large global array", stacklevel=1)
            return
        name, body = self._file_name(signature, result.codegen), numba.core.serialize.dumps(result._reduce())
        for folder in folders():
            with suppress(OSError), temporary_beside(folder / name) as temporary:
                folder.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(self._seal(body) + body)
                temporary.replace(folder / name)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = (signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK, numba.__version__, sys.version_info[:2])
        return f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"

    def _seal(self, body: bytes) -> bytes:
        return hashlib.sha256(self._stamp + body).digest()

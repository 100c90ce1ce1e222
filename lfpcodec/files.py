"""Opening inputs and outputs. A path is always a file, and an output appears whole or not at all."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from lfpcodec.errors import InputError, LfpError, OutputError

PathOrFile = str | os.PathLike[str] | IO[bytes]

CHUNK = 1 << 24

_unfinished: set[Path] = set()


def path_of(target: object) -> Path | None:
    """The path that `target` is, or None for a file object."""
    return Path(target) if isinstance(target, str | os.PathLike) else None


def name_of(target: PathOrFile) -> str:
    """What messages call a path or a file object."""
    name = path_of(target) or getattr(target, "name", None)
    return str(name) if isinstance(name, str | Path) else "<file>"


@contextmanager
def os_errors_as(kind: type[LfpError], action: str) -> Iterator[None]:
    """Turns the system's errors into ours. A closed pipe is no fault, so it passes unchanged."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise kind(f"can't {action}: {error.strerror or error}") from error


@contextmanager
def open_input(source: PathOrFile) -> Iterator[IO[bytes]]:
    """Opens a path for reading. A file object is passed through, and left open."""
    if not isinstance(source, str | os.PathLike):
        yield source
        return
    with os_errors_as(InputError, f"read {name_of(source)}"):
        file = Path(source).open("rb")  # noqa: SIM115
    with file:
        yield file


def read_up_to(file: IO[bytes], size: int) -> bytearray:
    """Reads `size` bytes, or all that are left. Memory grows with what arrives, whatever size a file claims."""
    data = bytearray()
    with os_errors_as(InputError, f"read {name_of(file)}"):
        while len(data) < size and (chunk := file.read(min(size - len(data), CHUNK))):
            data += chunk
    return data


class _Replayed(io.RawIOBase):
    """A pipe with the bytes that were read from it put back."""

    def __init__(self, start: bytes, pipe: IO[bytes]) -> None:
        self.name = name_of(pipe)
        self._start = io.BytesIO(start)
        self._read = getattr(pipe, "read1", pipe.read)  # waiting for a full buffer would delay live video

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def peek(file: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """Returns a file's next bytes, and a file that still begins with them."""
    start = bytes(read_up_to(file, size))
    if not file.seekable():
        return start, io.BufferedReader(_Replayed(start, file))
    file.seek(-len(start), os.SEEK_CUR)
    return start, file


def bytes_left(file: IO[bytes]) -> int | None:
    """How many bytes follow the position, or None for a pipe."""
    if not file.seekable():
        return None
    position = file.tell()
    end = file.seek(0, os.SEEK_END)
    file.seek(position)
    return end - position


def _identity(target: PathOrFile) -> tuple[int, int] | None:
    try:
        status = Path(target).stat() if isinstance(target, str | os.PathLike) else os.fstat(target.fileno())
    except (OSError, AttributeError):
        return None
    return status.st_dev, status.st_ino


def check_replaceable(paths: Iterable[Path], overwrite: bool, inputs: Iterable[PathOrFile]) -> None:
    """Refuses to replace an input under any of its names, or another file without leave."""
    protected = {_identity(source) for source in inputs}
    for path in paths:
        if path.is_dir():
            raise OutputError(f"{path} is a folder, so give the name of a file in it")
        if path.is_file() and _identity(path) in protected:
            raise OutputError(f"{path} is an input, so choose another name for the output")
        if path.is_file() and not overwrite:
            raise OutputError(f"{path} exists; use --force (overwrite=True in Python) to replace it")


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """A hidden name for a file or folder of work in progress. Whatever has it at the end is removed."""
    temporary = path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}.part")
    _unfinished.add(temporary)
    try:
        yield temporary
    finally:
        if temporary in _unfinished:
            _remove(temporary)
            _unfinished.remove(temporary)


@contextmanager
def private_folder() -> Iterator[Path]:
    """A temporary folder, which `discard_unfinished` removes too."""
    with temporary_beside(Path(tempfile.gettempdir(), "lfpcodec")) as folder:
        folder.mkdir(0o700)
        yield folder


def is_temporary(file: IO[bytes]) -> bool:
    """Whether `create_output` has yet to give this file its name, as it needn't for a pipe or a device."""
    return Path(name_of(file)) in _unfinished


def keep_unfinished(temporary: Path) -> None:
    """Lets work in progress outlive a failure."""
    _unfinished.discard(temporary)


def discard_unfinished() -> None:
    """Removes all work in progress, for a process that is about to end without unwinding."""
    for temporary in list(_unfinished):
        _remove(temporary)


def _remove(temporary: Path) -> None:
    shutil.rmtree(temporary, ignore_errors=True)
    with suppress(OSError):
        temporary.unlink()


@contextmanager
def create_output(
    destination: PathOrFile, overwrite: bool = False, inputs: Iterable[PathOrFile] = ()
) -> Iterator[IO[bytes]]:
    """Opens an output, which takes its name only if the block succeeds.

    File objects, pipes and devices are written directly. Wrap writes in `writing` to name this output in errors.
    """
    with writing(destination), ExitStack() as stack:
        if not isinstance(destination, str | os.PathLike):
            yield destination
            destination.flush()
            return
        if os.fspath(destination).endswith(("/", os.sep)):
            raise OutputError(f"{destination} is a folder, so give the name of a file in it")
        path = Path(destination)
        check_replaceable([path], overwrite, inputs)
        if path.exists() and not path.is_file():
            yield stack.enter_context(path.open("wb"))
            return
        path = Path(os.path.realpath(path))
        temporary = stack.enter_context(temporary_beside(path))
        file = temporary.open("xb")
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
        finally:
            with suppress(OSError):  # closing retries a write that has already failed
                file.close()
        check_replaceable([path], overwrite, ())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)


@contextmanager
def writing(destination: PathOrFile) -> Iterator[None]:
    """Reports a failed write, such as on a full disk, as an `OutputError`."""
    with os_errors_as(OutputError, f"write {name_of(destination)}"):
        yield

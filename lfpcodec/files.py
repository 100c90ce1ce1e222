"""Opening inputs and outputs. A path is always a file, and an output appears whole or not at all."""

from __future__ import annotations

import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

from lfpcodec.errors import InputError, LfpError, OutputError, SettingsError

PathOrFile = str | os.PathLike[str] | IO[bytes]

CHUNK = 1 << 24
_PIPE_BYTES = 1 << 17
"""What a pipe and its buffer usually hold at most."""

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


def _check_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise SettingsError(f"a path or a binary file is needed to {method}, not {type(file).__name__}")


@contextmanager
def open_input(source: PathOrFile) -> Iterator[IO[bytes]]:
    """Opens a path for reading. A file object is passed through, and left open."""
    if not isinstance(source, str | os.PathLike):
        _check_binary(source, "read")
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


def is_live(source: PathOrFile) -> bool:
    """Whether what is read from it is gone, as from a pipe or a camera."""
    if not isinstance(source, str | os.PathLike) and not source.seekable():
        return True
    status = _status(source)
    return status is not None and stat.S_IFMT(status.st_mode) in (stat.S_IFIFO, stat.S_IFCHR, stat.S_IFSOCK)


class _Replayed(io.RawIOBase):
    """A pipe with the bytes that were read from it put back."""

    def __init__(self, start: bytes, pipe: IO[bytes]) -> None:
        self.name, self.pipe, self.identity = name_of(pipe), pipe, _identity(pipe)
        self.allowance: int | None = None
        """How much more may be read, once `end_pipe` has been called."""
        self._start = io.BytesIO(start)
        self._read = getattr(pipe, "read1", pipe.read)  # waiting for a full buffer would delay live video
        _pipes.add(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer))
        if not data and self.allowance != 0:
            data = self._read(len(buffer)) or b""
            if self.allowance:
                self.allowance = max(self.allowance - len(data), 0) if data else 0
        buffer[: len(data)] = data
        return len(data)


_pipes: WeakSet[_Replayed] = WeakSet()


@contextmanager
def end_pipe(source: PathOrFile) -> Iterator[bool]:
    """Makes a pipe that `peek` has seen end after the bytes that have arrived. Gives whether it could.

    A signal's handler may enter this while a read waits, and that read then returns.
    """
    with ExitStack() as stack:
        ended, identity = False, _identity(source)
        for each in list(_pipes):
            with suppress(OSError, ValueError, AttributeError):  # it is closed, or on Windows
                if identity and each.identity == identity and os.get_blocking(descriptor := each.pipe.fileno()):
                    stack.callback(os.set_blocking, descriptor, True)
                    os.set_blocking(descriptor, False)
                    each.allowance, ended = _PIPE_BYTES, True
        yield ended


class View(io.RawIOBase):
    """A seekable file with a position of its own, so that several readers can take turns."""

    def __init__(self, file: IO[bytes], position: int) -> None:
        self.name, self._file, self._position = name_of(file), file, position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._file.seek(offset, whence)
        self._position = self._file.tell()
        return self._position

    def read(self, size: int = -1) -> bytes:
        self._file.seek(self._position)
        data = self._file.read(size)
        self._position += len(data)
        return data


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


def _status(target: PathOrFile) -> os.stat_result | None:
    try:
        return Path(target).stat() if isinstance(target, str | os.PathLike) else os.fstat(target.fileno())
    except (OSError, AttributeError):
        return None


def _identity(target: PathOrFile) -> tuple[int, int] | None:
    status = _status(target)
    return (status.st_dev, status.st_ino) if status else None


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


class _OutputFile(io.FileIO):
    """Names the output when a write to it fails."""

    def __init__(self, path: Path, mode: str, destination: PathOrFile) -> None:
        super().__init__(str(path), mode)
        self._destination = destination

    def write(self, data: Any) -> int:
        with writing(self._destination):
            return super().write(data)


@contextmanager
def create_output(
    destination: PathOrFile, overwrite: bool = False, inputs: Iterable[PathOrFile] = ()
) -> Iterator[IO[bytes]]:
    """Opens an output, which takes its name only if the block succeeds. The block's own errors pass unchanged.

    File objects, pipes and devices are written directly. Wrap writes in `writing` to name a file object in errors.
    """
    if not isinstance(destination, str | os.PathLike):
        _check_binary(destination, "write")
        yield destination
        with writing(destination):
            destination.flush()
        return
    if os.fspath(destination).endswith(("/", os.sep)):
        raise OutputError(f"{destination} is a folder, so give the name of a file in it")
    with ExitStack() as stack:
        with writing(destination):
            path, temporary = Path(destination), None
            check_replaceable([path], overwrite, inputs)
            if path.is_file() or not path.exists():
                path = Path(os.path.realpath(path))
                temporary = stack.enter_context(temporary_beside(path))
            file = io.BufferedWriter(_OutputFile(temporary or path, "x" if temporary else "w", destination))
        try:
            yield file
            with writing(destination):
                file.flush()
                if temporary:
                    os.fsync(file.fileno())
        finally:
            with suppress(OSError, OutputError):  # closing retries a write that has already failed
                file.close()
        if temporary:
            with writing(destination):
                check_replaceable([path], overwrite, ())
                if path.exists():
                    shutil.copymode(path, temporary)
                temporary.replace(path)


@contextmanager
def writing(destination: PathOrFile) -> Iterator[None]:
    """Reports a failed write, such as on a full disk, as an `OutputError`."""
    with os_errors_as(OutputError, f"write {name_of(destination)}"):
        yield

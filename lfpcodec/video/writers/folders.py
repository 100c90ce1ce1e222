"""Writes files into a folder. They appear together, or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO

from lfpcodec.errors import OutputError
from lfpcodec.files import PathOrFile, check_replaceable, temporary_beside, writing


class Folder:
    """Keeps files in `staging` until `finish`. Names must be relative, with no `..`. No link is ever followed."""

    def __init__(self, path: Path, staging: Path, overwrite: bool, inputs: Iterable[PathOrFile]) -> None:
        self._path, self._staging, self._overwrite, self._inputs = path, staging, overwrite, list(inputs)
        self._times: dict[Path, int] = {}

    @contextmanager
    def create(self, name: PurePath, modified: int | None) -> Iterator[IO[bytes]]:
        """`modified` is in nanoseconds since 1970."""
        with self._making(name, is_folder=False):
            file = (self._staging / name).open("xb")
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if modified is not None:
            _set_time(self._staging / name, modified)

    def create_folder(self, name: PurePath, modified: int) -> None:
        with self._making(name, is_folder=True):
            (self._staging / name).mkdir()
        self._times[self._staging / name] = modified

    def rename(self, name: PurePath, other: PurePath) -> None:
        with self._making(other, is_folder=False):
            (self._staging / other).touch(exist_ok=False)
        (self._staging / name).replace(self._staging / other)

    def finish(self) -> None:
        """Files are replaced last, since that alone can't be undone."""
        for folder, modified in self._times.items():
            _set_time(folder, modified)
        if not self._path.exists():
            self._staging.rename(self._path)
            return
        moved = []
        try:
            for name in sorted(self._moves(PurePath()), key=lambda name: os.path.lexists(self._path / name)):
                is_new = not os.path.lexists(self._path / name)
                (self._staging / name).replace(self._path / name)
                moved += [name] * is_new
        except BaseException:
            for name in moved:
                with suppress(OSError):
                    (self._path / name).replace(self._staging / name)
            raise

    def _moves(self, folder: PurePath) -> Iterator[PurePath]:
        for staged in (self._staging / folder).iterdir():
            name = folder / staged.name
            self._check(name, staged.is_dir())
            yield from self._moves(name) if (self._path / name).is_dir() and staged.is_dir() else [name]

    @contextmanager
    def _making(self, name: PurePath, is_folder: bool) -> Iterator[None]:
        with writing(self._path / name):
            for parent in reversed(name.parents[:-1]):
                self._check(parent, is_folder=True)
            self._check(name, is_folder)
            try:
                (self._staging / name).parent.mkdir(parents=True, exist_ok=True)
                yield
            except FileExistsError:
                raise OutputError(
                    f"the stream holds two files that would both be {self._path / name}; "
                    "if their names differ only in case or accents, decode it on a disk that tells those apart"
                ) from None

    def _check(self, name: PurePath, is_folder: bool) -> None:
        target = self._path / name
        if target.is_symlink() or (target.exists() and not (target.is_dir() if is_folder else target.is_file())):
            kind = "a link" if target.is_symlink() else "no folder" if is_folder else "no file"
            raise OutputError(f"{target} is {kind}, so move it away, or choose another folder")
        if not is_folder:
            check_replaceable([target], self._overwrite, self._inputs)


@contextmanager
def create_folder(path: Path, overwrite: bool, inputs: Iterable[PathOrFile]) -> Iterator[Folder]:
    """The folder may exist. What else is in it stays."""
    with writing(path):
        if os.path.lexists(path) and not path.is_dir():
            raise OutputError(f"{path} is no folder, so choose another name")
    with temporary_beside(path / "lfpcodec" if path.is_dir() else path) as staging:
        with writing(path):
            staging.mkdir()
        folder = Folder(path, staging, overwrite, inputs)
        yield folder
        with writing(path):
            folder.finish()


def _set_time(path: Path, modified: int) -> None:
    with suppress(OSError, OverflowError):  # some disks keep no times
        os.utime(path, ns=(modified, modified))

"""Gives back the files that a stream was made from: in a folder, or an image at a time under other names."""

from collections.abc import Iterator, Set
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import IO

from lfpcodec.errors import StreamError
from lfpcodec.files import name_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.images import stored
from lfpcodec.video.images.skeleton import rebuild
from lfpcodec.video.images.still import listed
from lfpcodec.video.images.stored import Item, Kind, Skeletons, read_record
from lfpcodec.video.records import Record, held
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.codecs import find_pix_fmt
from lfpcodec.video.writers.folders import create_folder
from lfpcodec.video.writers.images import image_store, png_bytes
from lfpcodec.video.writers.options import Output


class _Rebuilder(VideoWriter):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._skeletons, self._restored = Skeletons(), {stored.IMAGES}

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        return set()

    @property
    def left_out(self) -> list[str]:
        """The files have all the properties that the source had."""
        return [name for name in held(self._output.channels) if name not in self._restored]

    def add(self, record: Record) -> None:
        if record.channel == stored.CHANNEL:
            item, offset, piece = read_record(record.data)
            if item.kind == Kind.IMAGE:
                self._skeletons.add(item, offset, piece, record.frame)
            else:
                self._add_other(item, offset, piece)

    def _add_other(self, item: Item, offset: int, piece: bytes) -> None:
        """Takes a piece of a file that is no frame."""

    def _image(self, frame: Frame) -> tuple[Item, bytes] | None:
        """The frame's file, unless damage has taken its records."""
        if found := self._skeletons.take(frame.index):
            return found[0], rebuild(found[1], frame.planes)
        self._expect_damage(f"the file of frame {frame.index}")
        return None

    def _expect_damage(self, what: str) -> None:
        if self._output.whole:
            raise StreamError(f"the stream lacks records of {what}; --salvage writes the rest")


class RenamingWriter(_Rebuilder):
    """Writes to a pattern, or to one file."""

    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._store = image_store(output, resources)

    def _write(self, frame: Frame) -> None:
        if image := self._image(frame):
            self._store(frame.index, image[1])
        else:
            self.notes.append(f"Frame {frame.index} has lost its header, so only decoding to a folder keeps it.")


class FolderWriter(_Rebuilder):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._restored.add(stored.OTHERS)
        path = Path(name_of(output.destination))
        self._folder = resources.enter_context(create_folder(path, output.overwrite, output.inputs))
        self._open = resources.enter_context(ExitStack())
        self._current: tuple[Item, IO[bytes]] | None = None
        self._received = 0
        self._bare: list[str] = []
        """The files of frames whose skeletons are lost."""

    def cut(self, later: Iterator[Record]) -> None:
        if any(stored.OTHERS in channel.holds for channel in self._output.channels):
            self.notes.append("The folder's other files follow the last frame, so an excerpt is without them.")

    def finish(self) -> None:
        self._close_other()
        if self._bare:
            self.notes.append(f"These frames have lost their names and headers: {listed(self._bare)}.")

    def _write(self, frame: Frame) -> None:
        if image := self._image(frame):
            name, modified, data = image[0].path, image[0].modified, image[1]
        elif pix_fmt := find_pix_fmt("png", self.video):
            name, modified, data = PurePath(f"salvaged-{frame.index}.png"), None, png_bytes(frame, pix_fmt)
        else:
            data = b"".join(plane.astype(plane.dtype.newbyteorder("<")).tobytes() for plane in frame.planes)
            name, modified = PurePath(f"salvaged-{frame.index}.raw"), None
        self._bare += [] if image else [str(name)]
        with self._folder.create(name, modified) as file:
            file.write(data)

    def _add_other(self, item: Item, offset: int, piece: bytes) -> None:
        if self._output.options.video_only:
            return
        if self._current and (self._current[0] != item or offset < self._current[1].tell()):
            self._close_other()
        if item.kind == Kind.FOLDER:
            self._folder.create_folder(item.path, item.modified)
            return
        if not self._current:
            self._current = item, self._open.enter_context(self._folder.create(item.path, item.modified))
        if offset != self._received:
            self._expect_damage(str(item.path))
        self._current[1].seek(offset)
        self._received += self._current[1].write(piece)

    def _close_other(self) -> None:
        """A file that isn't whole never has its own name."""
        self._open.close()
        if self._current and self._received < (item := self._current[0]).size:
            self._expect_damage(str(item.path))
            self._folder.rename(item.path, name := item.path.with_name(f"{item.path.name[:60]}.damaged"))
            self.notes.append(f"{name} lacks {item.size - self._received:,} bytes. Those within it are zeros.")
        self._current, self._received = None, 0

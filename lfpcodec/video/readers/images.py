"""Reads videos kept as one image a frame, and files that hold one image or several."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import IO

from lfpcodec.errors import InputError, SettingsError
from lfpcodec.files import name_of, open_input, os_errors_as, peek
from lfpcodec.video.format import parse_rate
from lfpcodec.video.frame import Frame
from lfpcodec.video.images.signatures import SIGNATURE_SIZE, identify
from lfpcodec.video.images.still import Damaged, ImageError, Still, Truncated, listed
from lfpcodec.video.images.stored import find_channel, make_channel
from lfpcodec.video.images.widening import fits, gain, widen, widest
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.image_files import FileComparison, can_store, file_records, image_records, is_output
from lfpcodec.video.records import Channels, Comparison, Record
from lfpcodec.video.sequences import has_default_names, other_files, walk

_MILLISECOND = Fraction(1, 1000)
_UNTIMED = 100
"""The milliseconds for which browsers show a frame that has no duration."""
_TAGS = {
    "display_matrix": "orientation",
    "aspect_ratio": "aspect ratio",
    "frame_rate": "frame rate",
    "color_range": "colour range",
    "color_primaries": "colour tags",
    "color_transfer": "colour tags",
}

_WHOLE = (
    "Images such as JPEG can't be rebuilt from their samples, so they are stored whole as well. "
    "The stream is larger than they are, and --video-only leaves them out."
)
_RECOMPRESSED = "Compressed PNG and TIFF files come back with the same samples and metadata, but not the same bytes."

Named = tuple[str, Still | Damaged]


def open_image(
    file: IO[bytes], fps: Fraction | float | str | None = None, salvage: bool = False
) -> tuple[VideoReader | None, IO[bytes]]:
    """Opens a still image, an animated WebP, or images joined end to end. The file may be a pipe.

    For anything else the reader is None. As with `peek`, go on with the file that is returned, which is unconsumed.
    """
    name = name_of(file)
    start, file = peek(file, SIGNATURE_SIZE)
    kind = identify(start, name)
    if kind is None:
        return None, file
    from lfpcodec.video.images.formats import read_images

    if kind == "PNG":
        animated, file = _is_animated_png(file)
        if animated:
            return None, file

    if _is_lone(file, kind):
        return ImageReader(name, [Path(name)], parse_rate(fps), salvage), file

    def images(file: IO[bytes]) -> Iterator[Named]:
        with _naming(name), os_errors_as(InputError, f"read {name}"):
            for index, image in enumerate(read_images(file, kind)):
                yield f"image {index + 1} of {name}" if index else name, image

    return _StillsReader(name, images(file), parse_rate(fps), salvage), file


class _StillsReader(VideoReader):
    """Makes one video of images. Its format holds those of the first image and of `examples`."""

    def __init__(
        self, name: str, images: Iterator[Named], rate: Fraction | None, salvage: bool, examples: Iterable[Still] = ()
    ) -> None:
        super().__init__(name, salvage)
        self._first_name, self._first = self._first_whole(images)
        self._images = chain([(self._first_name, self._first)], images)
        stills = [self._first, *examples]
        geometry = widest(still.video.geometry for still in stills)
        coloured = next((still for still in stills if len(still.planes) > 2), self._first).video
        self.video = replace(
            self._first.video,
            geometry=geometry,
            frame_rate=rate or self._first.video.frame_rate,
            color_matrix=coloured.color_matrix,
        )
        if (milliseconds := self._first.milliseconds) is not None:
            if rate:
                raise SettingsError(f"--fps is for raw video and still images, and {name} has its own timing")
            self.video = replace(
                self.video, frame_rate=Fraction(1000, milliseconds or _UNTIMED), time_base=_MILLISECOND
            )
        if self.video.problem:
            raise InputError(f"{name}: {self.video.problem}")
        self.inexact = next((still.inexact for still in stills if still.inexact), None)
        self._take_note(self._first)

    def __iter__(self) -> Iterator[Frame]:
        index, pts, previous = 0, 0, self._first
        for name, still in self._images:
            self._add(previous.extras)  # with whatever came after it
            if isinstance(still, Damaged):
                self.report_damage(f"{name} {still}")
                continue
            self._check(name, still)
            self._take_note(still)
            frame = Frame(widen(still, self.geometry), self.video, index)
            if self.video.time_base:
                frame = replace(frame, pts=pts, duration=still.milliseconds or _UNTIMED)
                pts += still.milliseconds or _UNTIMED
            yield frame
            index, previous = index + 1, still
        self._add(previous.extras)

    def _first_whole(self, images: Iterator[Named]) -> tuple[str, Still]:
        """Damage is reported only once a whole image is found, since salvage would otherwise keep nothing."""
        damage = []
        for name, still in images:
            if isinstance(still, Damaged):
                damage.append(f"{name} {still}")
                continue
            for message in damage:
                self.report_damage(message)
            return name, still
        raise InputError(damage[0])

    def _check(self, name: str, still: Still) -> None:
        if not fits(still, self.geometry) or (still.inexact and not self.inexact):
            raise InputError(
                f"{name} is {still.inexact or describe(still.video.geometry)}, but {self._first_name} is "
                f"{describe(self._first.video.geometry)}, and a stream holds one format"
            )

    def _take_note(self, still: Still) -> None:
        self._add(still.extras, still.notes)
        if still.video.geometry != self.geometry:
            wide = describe(self.geometry)
            self._add(notes=[f"The images differ in pixel format, so all are widened to {wide}, without loss."])
        if gain(still, self.geometry) > 1:
            self._add(["which images have 8 bits"], ["Samples of 8 bits are multiplied by 257, to match those of 16."])
        if still.maximum != self._first.maximum:
            self._add(["a maximum sample value"])
        for field, tag in _TAGS.items():
            if getattr(still.video, field) != getattr(self._first.video, field):
                note = f"The images differ in {tag}, and the first one's is used for all."
                self._add([f"each image's own {tag}"], [note])

    def _add(self, extras: Iterable[str] = (), notes: Iterable[str] = ()) -> None:
        for known, found in ((self.extras, extras), (self.notes, notes)):
            known.extend([item for item in dict.fromkeys(found) if item not in known])


class ImageReader(_StillsReader):
    """`name` is the folder or the pattern in which `paths` were found, or the only one of them."""

    def __init__(self, name: str, paths: list[Path], frame_rate: Fraction | None, salvage: bool = False) -> None:
        self._paths, self._place, self._taken = paths, Path(name), set[Path]()
        self._outputs: list[Path] = []
        self._comparison: FileComparison | None = None
        super().__init__(name, self._read_all(), frame_rate, salvage, _examples(paths))
        self.files, self.frame_count = list(paths), len(paths)
        self._names_matter = paths != [self._place] and not has_default_names(paths)
        self._channels: Channels = (make_channel(paths, bool(others := other_files(self._place, paths))),)
        if others:
            self.extras.append(f"other files ({listed(others)})")
            self.files += [self._place / name for name in others if not name.endswith(".lfp")]
        if self._names_matter:
            span = " to ".join(listed([path.name]) for path in dict.fromkeys((paths[0], paths[-1])))
            self.extras.append(f"file names ({span})")

    @property
    def channels(self) -> Channels:
        return self._channels

    def pass_over(self, stream: Path) -> None:
        self._outputs.append(Path(os.path.realpath(stream)))
        if self._channels and not any(self._others(set(self._paths))):
            self._channels = (make_channel(self._paths, False),)

    def with_records(self) -> Iterator[Frame | Record]:
        """The records hold all that a plain loop would put in `extras`."""
        from lfpcodec.video.images.skeleton import split

        if not self._channels:
            yield from self
            return
        for frame in self:
            path, data, still = self._latest
            try:
                parts = split(data, still, frame.planes)
            except ImageError as error:
                raise InputError(f"{path} {error}; --video-only keeps the samples alone") from error
            self.extras.clear()
            self._add(notes=[_WHOLE] * parts.is_whole + [_RECOMPRESSED] * (parts.proof == "samples"))
            self._taken.add(path)
            if self._comparison:
                self._comparison.planes = frame.planes
            yield from image_records(path, parts.skeleton)
            yield frame

    def appendix(self) -> Iterator[Record]:
        """An image that salvage left out counts among the other files."""
        if not self._channels:
            return
        self.extras.clear()
        if self._latest[0] != self._paths[-1] and not self._ended:
            if others := other_files(self._place, self._paths):
                self.extras.append(f"other files ({listed(others)}), which follow the last frame")
            return
        refused = []
        for path in self._others(self._taken):
            if can_store(path, self._place):
                yield from file_records(path, self._place)
            else:
                refused.append(path.relative_to(self._place).as_posix())
        if refused:
            self.extras.append(f"links, and files that can't be read or stored ({listed(refused)})")

    def comparison(self, kept: Channels) -> Comparison:
        if not find_channel(kept):
            self._channels = ()  # so that `extras` name all that the files hold
            return super().comparison(kept)
        self.video = replace(self.video, frame_rate=None)  # a header's comes back with it, whatever --fps said
        self._comparison = FileComparison(kept, self._channels, self._names_matter)
        return self._comparison

    def _read_all(self) -> Iterator[Named]:
        self._ended = False
        for path in self._paths:
            data, still = _read(path)
            if isinstance(still, Still):
                self._latest = path, data, still
            yield str(path), still
        self._ended = True

    def _others(self, images: set[Path]) -> Iterator[Path]:
        real = Path(os.path.realpath(self._place))
        for path in walk(self._place) if real.is_dir() else ():
            if path not in images and not is_output(real / path.relative_to(self._place), self._outputs):
                yield path


def _read(path: Path) -> tuple[bytes, Still | Damaged]:
    from lfpcodec.video.images.formats import read_image

    with open_input(path) as file, os_errors_as(InputError, f"read {path}"), _naming(str(path)):
        data = file.read()
        try:
            return data, read_image(data, path.name)
        except Damaged as damage:
            return data, damage


def _is_lone(file: IO[bytes], kind: str) -> bool:
    """Whether it is a file on a disk, with one whole picture."""
    from lfpcodec.video.images.formats import read_images

    with suppress(OSError, ValueError, AttributeError, ImageError):
        path = Path(name_of(file))
        if path.is_file() and os.path.samestat(path.stat(), os.fstat(file.fileno())) and not file.tell():
            try:
                return [type(image) for image in islice(read_images(file, kind), 2)] == [Still]
            finally:
                file.seek(0)
    return False


def _examples(paths: list[Path]) -> Iterator[Still]:
    """An image of each pixel format, if there are several, with one sample left in each plane."""
    from lfpcodec.video.images.pillow import sketch

    groups: dict[Hashable, list[Path]] = {}
    for path in paths:
        groups.setdefault(None if path.suffix.lower() == ".dpx" else sketch(path), []).append(path)
    for group in groups.values() if len(groups) > 1 else ():
        if still := next((image for _, image in map(_read, group) if isinstance(image, Still)), None):
            yield replace(still, planes=tuple(plane[:1, :1].copy() for plane in still.planes))


def _is_animated_png(file: IO[bytes]) -> tuple[bool, IO[bytes]]:
    from lfpcodec.video.images.png import is_animated

    size = 64
    while True:
        start, file = peek(file, size)
        try:
            return is_animated(start), file
        except Truncated as short:
            if len(start) < size:
                return False, file
            size = max(short.needed + 12, 2 * size)
        except Damaged:
            return False, file


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        raise InputError(f"{name} {error}") from error

"""Writes video containers through PyAV, in a lossless codec unless another is asked for."""

from collections.abc import Iterator, Set
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import IO

import av
from av.container import OutputContainer

from lfpcodec.errors import OutputError, SettingsError
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.writers.advice import remedy
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.codecs import Codec, lossless_codec, named_codec, pix_fmts
from lfpcodec.video.writers.encoding import VideoTrack, explaining, open_container, track_time_base
from lfpcodec.video.writers.kept import container_keeps
from lfpcodec.video.writers.options import Output
from lfpcodec.video.writers.properties import Property


class ContainerWriter(VideoWriter):
    """Other tracks belong in `_container` before `_start`, and their times count from the clock's origin."""

    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._codec = self._choose_codec()
        self._kept = container_keeps(output.extension, self._codec, self.video)
        self._is_steady, self._count = Property.TIMESTAMPS not in self._kept, 0
        self._time_base = track_time_base(video, self._codec, output.extension)
        self._container = self._open_container(self._create_file())
        self._start()

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        codec = lossless_codec(extension, video)
        return container_keeps(extension, codec, video) if codec else None

    def _write(self, frame: Frame) -> None:
        if self._is_steady:
            frame = replace(frame, pts=self._count, duration=1)
        self._count += 1
        with self._explaining():
            for picture in self._pictures(frame):
                self._track.encode(picture)

    def finish(self) -> None:
        with self._explaining():
            for picture in self._pictures(None):
                self._track.encode(picture)
            self._track.flush()
            self._container.close()

    def _pictures(self, frame: Frame | None) -> Iterator[av.VideoFrame]:
        """What to encode for a frame, or for None after the last."""
        if frame is not None:
            yield replace(frame, video=replace(self.video, time_base=self._time_base)).to_av(self._codec.pix_fmt)

    def _choose_codec(self) -> Codec:
        options, extension = self._output.options, self._output.extension
        if not options.codec and (codec := lossless_codec(extension, self.video)):
            return codec
        if not (options.codec and pix_fmts(options.codec)):
            raise SettingsError(f"PyAV has no video encoder {options.codec!r} that lfpcodec can use")
        if codec := named_codec(options.codec, options.codec_options, extension, self.video):
            return codec
        advice = remedy(self.video, options.codec, options.codec_options, extension)
        raise OutputError(f"{options.codec} can't code {describe(self.video.geometry)}; {advice}")

    def _open_container(self, file: IO[bytes]) -> OutputContainer:
        extension = self._output.extension
        flags = [] if file.seekable() else ["frag_keyframe", "empty_moov", "delay_moov", "default_base_moof"]
        flags += ["write_colr"] * (self.video.color_range != "unknown")
        options = {"movflags": "+".join(flags)} if flags and extension in ("mov", "mp4") else {}
        return self._resources.enter_context(open_container(file, extension, options))

    def _start(self) -> None:
        """Writes the header, so that a refusal comes before any frame is decoded."""
        video, codec, options = self.video, self._codec, self._output.options
        try:
            with self._explaining():
                self._track = VideoTrack(self._container, video, codec, self._time_base)
                unknown = self._track.start()
                self._container.start_encoding()
        except OutputError as error:
            if not (options.codec or options.codec_options):
                raise
            advice = remedy(video, codec.name, options.codec_options, self._output.extension)
            raise OutputError(f"{error}; {advice}") from error
        if unused := [name for name in unknown if name in options.codec_options]:
            raise SettingsError(f"{codec.name} has no option {unused[0]!r}")

    def _explaining(self) -> AbstractContextManager[None]:
        return explaining(self.video, self._codec, self._output.extension)

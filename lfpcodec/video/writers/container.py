"""Writes video containers through PyAV, in a lossless codec unless another is asked for."""

from collections.abc import Iterator, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from typing import IO

import av
from av.container import OutputContainer

from lfpcodec.errors import OutputError, SettingsError
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.records import Record
from lfpcodec.video.tracks.captions import with_captions
from lfpcodec.video.tracks.description import CAPTIONS, CLOSED_CAPTIONS, Description
from lfpcodec.video.writers.advice import remedy
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.codecs import Codec, lossless_codec, named_codec, pix_fmts
from lfpcodec.video.writers.encoding import VideoTrack, explaining, open_container, track_time_base
from lfpcodec.video.writers.kept import container_keeps
from lfpcodec.video.writers.options import Output
from lfpcodec.video.writers.properties import Property
from lfpcodec.video.writers.restoring import Plan, Restorer


class ContainerWriter(VideoWriter):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._codec = self._choose_codec()
        self._plan = Plan(Description.among(output.channels), output.extension, self._codec.name, output.options)
        self._kept = {*container_keeps(output.extension, self._codec, self.video), *self._plan.kept}
        self._delay, self._end, self._index = 0, Fraction(), 0
        self._captions: Record | None = None
        self._captions_by_time: dict[int | None, bytes] = {}
        self._is_steady, self._count = Property.TIMESTAMPS not in self._kept, 0
        self._time_base = track_time_base(video, self._codec, output.extension)
        self._container = self._open_container(self._create_file())
        self._others = Restorer(self._container, self._plan, output.whole)
        self._start()

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        codec = lossless_codec(extension, video)
        return container_keeps(extension, codec, video) if codec else None

    @property
    def left_out(self) -> list[str]:
        return self._others.left_out + super().left_out

    def add(self, record: Record) -> None:
        if record.channel == CAPTIONS and CLOSED_CAPTIONS in self._kept:
            self._captions = record
        with self._explaining_others():
            self._others.add(record)

    def cut(self, later: Iterator[Record]) -> None:
        with self._explaining_others():
            self._others.cut(later, self._index, self._end, self.video.nominal_rate)

    def _write(self, frame: Frame) -> None:
        clock, pts = self._clock, frame.pts or 0
        if not self._count:
            with self._explaining_others():
                time, rate = clock.origin * clock.time_base, self.video.nominal_rate
                self._delay = self._others.begin(self._track.stream, frame.index, time, self._time_base, rate)
        self._index, self._end = frame.index, (clock.origin + pts + (frame.duration or 0)) * clock.time_base
        if self._is_steady:
            if any(self._plan.forms):  # gaps must stay, for the sound's sake
                self._count = max(self._count, round(pts * clock.time_base / self._time_base))
            frame = replace(frame, pts=self._count, duration=1)
        frame = replace(frame, pts=(frame.pts or 0) + self._delay)
        if self._captions and self._captions.frame == frame.index:
            self._captions_by_time[frame.pts] = self._captions.data
        self._count += 1
        self._encode(frame)

    def _encode(self, frame: Frame | None) -> None:
        with self._explaining():
            for picture in self._pictures(frame):
                captions = self._captions_by_time.pop(picture.pts, None)
                self._track.encode(with_captions(picture, captions) if captions else picture)

    def finish(self) -> None:
        self._encode(None)
        with self._explaining():
            self._track.flush()
        with self._explaining_others():
            self._others.finish()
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
        return self._resources.enter_context(open_container(file, extension, self._muxer_options(flags)))

    def _muxer_options(self, movflags: list[str]) -> dict[str, str]:
        flags, options = movflags + self._plan.movflags, self._plan.muxer_options
        if flags and self._output.extension in ("mov", "mp4"):
            options["movflags"] = "+".join(flags)
            if "frag_keyframe" in flags and self._plan.forms:  # or sound that outlasts the video would be one fragment
                options["frag_size"] = str(1 << 24)
        return options

    def _start(self) -> None:
        """Sets the tracks up, so that a refusal comes before any frame is decoded."""
        video, codec, options, plan = self.video, self._codec, self._output.options, self._plan
        with self._explaining_others():
            self._others.add_tracks(after_video=False)
        try:
            with self._explaining():
                self._track = VideoTrack(
                    self._container, video, codec, self._time_base, plan.description if plan.marks_hdr else None
                )
                unknown = self._track.start()
                if not plan.description.holds:  # otherwise the header depends on the first frame
                    self._container.start_encoding()
        except OutputError as error:
            if not (options.codec or options.codec_options):
                raise
            advice = remedy(video, codec.name, options.codec_options, self._output.extension)
            raise OutputError(f"{error}; {advice}") from error
        if unused := [name for name in unknown if name in options.codec_options]:
            raise SettingsError(f"{codec.name} has no option {unused[0]!r}")
        with self._explaining_others():
            self._others.add_tracks(after_video=True)

    @contextmanager
    def _explaining_others(self) -> Iterator[None]:
        try:
            with self._explaining():
                yield
        except OutputError as error:
            if self._plan.description.holds:
                error.add_note("if the cause is another track or a tag, --video-only leaves them out")
            raise

    def _explaining(self) -> AbstractContextManager[None]:
        return explaining(self.video, self._codec, self._output.extension)

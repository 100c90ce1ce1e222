"""Makes or checks the stream of one source."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

from lfpcodec.bitstream.info import info
from lfpcodec.decoder.files import StreamReader
from lfpcodec.decoder.verification import MismatchError, verify
from lfpcodec.encoder.files import advising_salvage, encode
from lfpcodec.encoder.resume import Interrupted
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import DamagedInputError, InputError, LfpError, SettingsError, StreamError, WorkerError
from lfpcodec.files import check_replaceable, writing
from lfpcodec.parallel import Workers
from lfpcodec.predictors.registry import model_files
from lfpcodec.trees.manifest import Entry, Outcome
from lfpcodec.trees.sources import Source, checksum_of
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.inputs import RAW_SUFFIXES, open_video
from lfpcodec.video.sequences import is_image

_FORCE = "--force (overwrite=True in Python) encodes the source in its place"
_NEW_SOURCE = "the source has changed since its stream was made"
_NEW_STREAM = "the stream has changed since it was made"


class _NotVideo(InputError):
    pass


@dataclass(frozen=True)
class Job:
    """What holds for all the sources of a run. Without `settings`, it only verifies."""

    mirror: Path
    settings: EncoderSettings | None
    models: list[Path]
    max_pixels: int
    threads: int | None
    overwrite: bool = False
    salvage: bool = False
    size: tuple[int, int] | None = None
    pix_fmt: str | None = None
    fps: Fraction | None = None


class Task:
    """`entry` starts as the manifest's row, and keeps its checksums unless a stream is found right."""

    def __init__(self, job: Job, source: Source | None, entry: Entry) -> None:
        self._job, self._source, self.entry = job, source, entry
        self._stream = job.mirror / entry.stream
        self._staged = self._stream.with_name(f".{zlib.crc32(os.fsencode(self._stream.name)):08x}.new")
        """Where a new stream waits until it is verified and recorded. A later run finds its unfinished work there."""

    def run(self, workers: Workers, on_frame: Callable[[object], object]) -> None:
        """Sets `entry`. Only the loss of a worker is raised, since another try may succeed."""
        self._workers, self._on_frame = workers, on_frame
        try:
            self.entry = self._visit(self._source) if self._source else self._visit_orphan()
        except WorkerError:
            raise
        except (LfpError, OSError) as error:
            self.fail(str(error))
        except MemoryError:
            self.fail("there isn't enough memory for this video")
        except Exception as error:  # a fault of ours must not stop the other videos
            self.fail(f"lfpcodec failed on it, with {error!r}")

    def fail(self, cause: str) -> None:
        self.entry = replace(self.entry, outcome=Outcome.FAILED, detail=cause)

    def install(self) -> None:
        """Gives a new stream its name."""
        if self.entry.outcome == Outcome.ENCODED:
            with writing(self._stream):
                self._staged.replace(self._stream)

    def _visit(self, source: Source) -> Entry:
        if source.unreadable:
            raise InputError(source.problem)
        if source.problem:
            return Entry(source.name, outcome=Outcome.NOT_VIDEO, detail=source.problem)
        job, before, stamp = self._job, self.entry, source.stamp()
        size, digest = source.checksum()
        fresh = Entry(source.name, source.stream, source_bytes=size, source_sha256=digest)
        if not before.stream_sha256:
            self.entry = fresh
        if self._stream.is_file():
            try:
                return self._judge(source, fresh, before)
            except (MismatchError, StreamError) as error:
                if not job.overwrite:
                    raise MismatchError(f"{error}; {_FORCE}" if job.settings else str(error)) from error
        try:
            with self._open(source) as reader:
                if not job.settings:
                    return replace(self.entry, outcome=Outcome.NO_STREAM, detail="the mirror has no stream for it")
                self._check_room()
                try:
                    return self._encode(source, reader, replace(fresh, settings=self._describe(source)), stamp)
                except Exception as error:
                    if not isinstance(error, WorkerError):
                        Interrupted(self._staged).discard()
                    self._staged.unlink(missing_ok=True)
                    raise
        except _NotVideo as error:
            return replace(fresh, stream="", outcome=Outcome.NOT_VIDEO, detail=str(error))

    def _visit_orphan(self) -> Entry:
        if not self._stream.is_file():
            raise InputError("the manifest lists this stream, but it is gone")
        before = self.entry
        if before.stream_sha256 and checksum_of(self._stream).sha256 != before.stream_sha256:
            raise MismatchError(_NEW_STREAM)
        entry = before if self._job.settings else self._check(self._stream, None, before)
        return replace(entry, outcome=Outcome.NO_SOURCE, detail="")

    def _judge(self, source: Source, fresh: Entry, before: Entry) -> Entry:
        """A stream that exists. Without a record, only a comparison can show whose it is."""
        settings, wanted = self._job.settings, self._describe(source)
        if before.stream_sha256:
            if checksum_of(self._stream).sha256 != before.stream_sha256:
                same = before.source_sha256 == fresh.source_sha256
                raise MismatchError(_NEW_STREAM if same else f"{_NEW_STREAM}, and so has the source")
            if before.source_sha256 not in ("", fresh.source_sha256):
                raise MismatchError(_NEW_SOURCE)
        if before.stream_sha256 and before.source_sha256 and before.settings:
            if settings and before.settings != wanted:
                raise MismatchError(f"the stream was made with {before.settings}, not {wanted}")
            if settings and not before.failed:
                return replace(before, outcome=Outcome.SKIPPED, detail="")
            return self._check(self._stream, source, before)
        found = info(self._stream)
        if found.header.parameters.max_error is None:
            raise MismatchError("the stream is lossy and not in the manifest, so it may be of another source")
        if settings and not (
            found.header.parameters == settings.parameters
            and found.header.predictor == Path(settings.predictor_name).stem
            and found.key_frames == tuple(range(0, found.frames, settings.for_video(found.header.video).key_interval))
        ):
            raise MismatchError(f"the stream wasn't made with {wanted}")
        return self._check(self._stream, source, replace(fresh, settings=wanted))

    def _check_room(self) -> None:
        with writing(self._stream):
            self._stream.parent.mkdir(parents=True, exist_ok=True)
            check_replaceable([self._stream], self._job.overwrite, [self._source.path] if self._source else [])

    def _encode(self, source: Source, reader: VideoReader, entry: Entry, stamp: int) -> Entry:
        job, resuming = self._job, bool(Interrupted(self._staged).frames)
        try:
            report = encode(
                reader,
                self._staged,
                job.settings,
                threads=job.threads,
                workers=self._workers,
                resume=True,
                overwrite=True,
                on_packet=self._on_frame,
            )
        except (InputError, SettingsError):
            if not resuming:
                raise
            Interrupted(self._staged).discard()  # it was of another source, or other settings
            with self._open(source) as again:
                return self._encode(source, again, entry, stamp)
        for leftover in self._staged.parent.glob(f".{self._staged.name}.*.part"):  # of a run that was killed
            leftover.unlink()
        lacks = [*report.left_out, *["its damaged part"] * bool(report.damage)]
        entry = self._check(self._staged, source, replace(entry, lacks=", ".join(lacks)))
        if source.stamp() != stamp:
            raise InputError("the source changed while it was being read")
        return replace(entry, outcome=Outcome.ENCODED, detail=" ".join([*report.notes, entry.detail]).strip())

    def _check(self, stream: Path, source: Source | None, entry: Entry) -> Entry:
        """Decodes it all, and compares it with the source unless it is lossy."""
        job = self._job
        with StreamReader(
            stream,
            models=job.models,
            threads=job.threads,
            workers=self._workers,
            max_pixels=MAX_SIDE**2 if stream == self._staged else job.max_pixels,
        ) as reader:
            compared = source if reader.header.parameters.max_error is not None else None
            result = verify(reader, compared.path if compared else None, on_frame=self._on_frame)
        size, digest = checksum_of(stream)
        return replace(
            entry,
            outcome=Outcome.VERIFIED,
            detail=" ".join(result.notes),
            lacks=", ".join(result.missing) if compared else entry.lacks,
            frames=result.frames,
            stream_bytes=size,
            stream_sha256=digest,
            verified=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        )

    def _open(self, source: Source) -> VideoReader:
        job, options = self._job, self._reading(source)
        try:
            with advising_salvage():
                return open_video(source.path, salvage=job.salvage or not job.settings, **options)  # type: ignore[arg-type]
        except InputError as error:
            is_sound = str(error) == f"{source.path} holds no video"
            if is_sound or not (source.is_named_as_video or isinstance(error, DamagedInputError)):
                raise _NotVideo(str(error).removeprefix(f"{source.path} ").partition(" (raw")[0]) from error
            if job.settings:
                raise
            raise InputError(f"the mirror has no stream for it, and {error}") from error

    def _reading(self, source: Source) -> dict[str, object]:
        """The options that describe such a source."""
        job = self._job
        if source.images or is_image(source.path):
            return {"fps": job.fps}
        is_raw = source.path.suffix.lower() in RAW_SUFFIXES
        return {"size": job.size, "pix_fmt": job.pix_fmt, "fps": job.fps} if is_raw else {}

    def _describe(self, source: Source) -> str:
        """Such as `lossless preset=fast`. A model file goes by its contents."""
        settings = self._job.settings
        if not settings:
            return ""
        values = {field.name: getattr(settings, field.name) for field in fields(settings)}
        values = {name: value for name, value in values.items() if value != getattr(EncoderSettings, name)}
        for name in model_files(settings.predictor_name):
            with suppress(InputError):  # the encoder names the fault
                values["predictor"] = checksum_of(Path(name)).sha256[:16]
        values |= {name: value for name, value in self._reading(source).items() if value is not None}
        return " ".join(name if value is True else f"{name}={value}" for name, value in values.items())

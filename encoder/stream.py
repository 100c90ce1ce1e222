"""Frames to packets: the picture coder's output in its container."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from lfpcodec.bitstream.header import HASH_DIGITS, Header, version_for, with_checksum
from lfpcodec.bitstream.packets import MAX_TIMESTAMP, Packer, Packet, frame_checksum
from lfpcodec.coding.profile import choose_profile
from lfpcodec.decoder.models import make_toolkit
from lfpcodec.encoder.budget import Budget
from lfpcodec.encoder.coded_frame import CodedFrame
from lfpcodec.encoder.planning.rate_control import Allowance
from lfpcodec.encoder.recording import Recording
from lfpcodec.encoder.sequence import SequenceEncoder
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import InputError, SettingsError, check_kind
from lfpcodec.inference.device import Device
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import find_shipped, shipped_model
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame, FrameLike, as_frame
from lfpcodec.video.records import Channels
from lfpcodec.video.y4m_header import MAX_LINE


@dataclass(frozen=True)
class EncodedPacket:
    """One frame's bytes in the stream, and what the encoder knows about it."""

    data: bytes
    coded: CodedFrame
    """Its type, QP, source and prediction, and where its bits went."""
    frame: Frame
    """What a decoder will show. Later frames are predicted from these planes, so don't change them."""

    @property
    def key(self) -> bool:
        return self.coded.key


class Encoder:
    """Codes frames as they arrive. A stream is `header`, then each packet's `data`, then `end()`.

    Packets come in coding order. With `low_delay`, each frame's packet comes from its own call to `encode`.
    """

    channels: Channels = ()

    def __init__(
        self,
        video: VideoFormat,
        settings: EncoderSettings | None = None,
        *,
        threads: int | None = None,
        device: Device = "cpu",
    ) -> None:
        check_kind("video", video, VideoFormat, "a VideoFormat")
        check_kind("settings", settings, EncoderSettings | None, "an EncoderSettings")
        if video.problem:
            raise InputError(video.problem)
        settings = settings or EncoderSettings()
        self.notes = settings.notes(video)
        """What the user should know about how the video is coded, as sentences."""
        settings = settings.for_video(video)
        tools = settings.find_tools()
        predictor = load_predictor(tools.get(settings.predictor_name, settings.predictor_name))
        if not predictor.portable and not settings.allow_non_portable:
            raise SettingsError(
                f"the predictor {predictor.name} isn't exact, so its streams may decode on this machine alone; "
                "add --allow-non-portable to code with it anyway"
            )
        self.parity_from = self._choose_parity(settings)
        version = max(
            version_for(video, settings.parameters), 1 if self.parity_from is None and not self.channels else 2
        )
        names = choose_profile(version, settings.parameters).models
        models = {name: Model.load(tools[name]) if name in tools else shipped_model(name) for name in names}
        own = predictor.model
        embedded = own.data if own and settings.embed and not find_shipped(own.digest, predictor.name) else b""
        header = Header(
            video,
            settings.parameters,
            predictor.name,
            own.digest[:HASH_DIGITS] if own else None,
            tuple(model.digest[:HASH_DIGITS] for model in models.values()),
            len(embedded),
            predictor.portable,
            version,
            self.parity_from,
            self.channels,
        )
        self._toolkit = make_toolkit(header, predictor, models, threads, device)
        self._header, self._settings = header, settings
        self.embedded_size = len(embedded)
        self.video = video
        self.header = header.to_bytes() + (with_checksum(embedded) if embedded else b"")
        self._sequence = SequenceEncoder(self._toolkit, settings)
        video_bytes = len(replace(header, channels=()).to_bytes())
        self._budget = Budget(self._toolkit, settings, video_bytes) if settings.bitrate else None
        self._origin = 0
        """The frame from which coded frames are numbered."""
        self._packer = Packer(header)
        self._waiting: dict[int, Frame] = {}
        self._last: Frame | None = None
        self._flushed = self._abandoned = False
        self._ready: list[EncodedPacket] = []

    def encode(self, frame: FrameLike) -> list[EncodedPacket]:
        """Takes the next frame, which it copies, and returns the packets that are ready.

        Ctrl-C takes effect once the frame is coded, and then the next call returns its packets.
        """
        return self._whole(lambda: self.encode_lazily(frame))

    def flush(self) -> list[EncodedPacket]:
        """Returns the remaining packets. No frame may follow."""
        return self._whole(self.flush_lazily)

    def encode_lazily(self, frame: FrameLike) -> Iterator[EncodedPacket]:
        """Like `encode`, but codes each packet as it is asked for. Take them all before the next call."""
        if self._flushed:
            raise SettingsError("no frame may follow flush")
        return self._packets(self._code(self._allow(self._accept(frame))))

    def flush_lazily(self) -> Iterator[EncodedPacket]:
        self._flushed = True
        return self._packets(self._code_rest())

    def end(self) -> bytes:
        """The index that ends the stream."""
        if self._last is None:
            raise InputError("the video has no frames")
        if self._ready or self._packer.next_shown <= self._last.index:
            raise SettingsError("flush the encoder before ending the stream")
        return self._packer.end()

    def _whole(self, begin: Callable[[], Iterator[EncodedPacket]]) -> list[EncodedPacket]:
        if self._abandoned:
            raise SettingsError("the encoder was stopped in the middle of a frame, and can't go on")
        recording = Recording(live=True)
        with recording.listening():
            packets, self._abandoned = begin(), True
            self._ready += packets
            self._abandoned = False
        recording.release()
        ready, self._ready = self._ready, []
        return ready

    def _choose_parity(self, settings: EncoderSettings) -> int | None:
        if settings.parity:
            raise SettingsError("parity covers a whole file, so use create_stream in place of an Encoder")
        return None

    def _accept(self, given: FrameLike) -> Frame:
        self._last = self.check(given)
        return self._last

    def check(self, given: FrameLike) -> Frame:
        """Checks the next frame without taking it, and gives it the index and times that the decoder will."""
        video, last = self.video, self._last
        index = last.index + 1 if last else 0
        try:
            frame = replace(as_frame(given, video), index=index)
        except InputError as error:
            raise InputError(f"frame {index}: {error}") from None
        if b"\n" in frame.y4m_parameters or len(frame.y4m_parameters) > MAX_LINE:
            raise InputError(f"frame {index}: FRAME parameters must be one line of up to {MAX_LINE:,} bytes")
        if video.time_base is None:
            return frame
        pts, duration = frame.pts, frame.duration or video.usual_duration
        if pts is None:
            pts = video.regular_timestamp(index)
        if last and last.pts is not None and pts <= last.pts:
            raise InputError(f"frame {index}: its timestamp, {pts}, isn't after the one before, {last.pts}")
        if not (abs(pts) < MAX_TIMESTAMP and 0 <= duration < MAX_TIMESTAMP):
            raise InputError(f"frame {index}: its timestamp or duration is out of range")
        return replace(frame, pts=pts, duration=duration)

    def _allow(self, frame: Frame | None) -> Iterable[tuple[Frame, Allowance | None]]:
        """Takes the next frame, or None after the last, and gives those that may now be coded."""
        if self._budget is None:
            return [(frame, None)] if frame else []
        allowed = self._budget.push(frame) if frame else self._budget.flush()
        return [(frame, allowance) for frame, allowance in allowed if frame.index >= self._origin]

    def _code(self, frames: Iterable[tuple[Frame, Allowance | None]]) -> Iterator[CodedFrame]:
        for frame, allowance in frames:
            self._waiting[frame.index] = frame
            yield from self._sequence.push(frame.planes, allowance)

    def _code_rest(self) -> Iterator[CodedFrame]:
        yield from self._code(self._allow(None))
        yield from self._sequence.flush()

    def _packets(self, frames: Iterable[CodedFrame]) -> Iterator[EncodedPacket]:
        for coded in frames:
            coded = replace(coded, index=self._origin + coded.index)
            frame = replace(self._waiting.pop(coded.index), planes=coded.reconstruction)
            checksum = frame_checksum(frame.planes)
            packet = Packet(
                coded.index, coded.key, coded.payload, checksum, frame.pts, frame.duration, frame.y4m_parameters
            )
            yield EncodedPacket(self._pack(packet), coded, frame)

    def _pack(self, packet: Packet) -> bytes:
        return self._packer.pack(packet)

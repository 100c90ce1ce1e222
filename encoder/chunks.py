"""Codes a video in chunks of `keyint` frames. None needs another's result, so any may be coded elsewhere or earlier."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

from lfpcodec.bitstream.packets import Packet
from lfpcodec.decoder.models import Recipe
from lfpcodec.encoder.coded_frame import CodedFrame
from lfpcodec.encoder.planning.rate_control import Allowance
from lfpcodec.encoder.sequence import SequenceEncoder
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.encoder.stream import EncodedPacket, Encoder
from lfpcodec.inference.device import Device
from lfpcodec.parallel import Courier, Workers, unpack
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame, FrameLike
from lfpcodec.video.records import Channels, Record
from lfpcodec.video.spool import Spool

_Allowed = tuple[Frame, Allowance | None]


@dataclass(frozen=True)
class _Chunk:
    recipe: Recipe
    settings: EncoderSettings
    frames: Iterable[_Allowed]
    courier: Courier


def _code(chunk: _Chunk) -> Iterable[CodedFrame]:
    """Runs on a worker. Indices count from the chunk's start, and pictures that the caller has aren't sent back."""
    sequence = SequenceEncoder(chunk.recipe.toolkit(), chunk.settings)
    lossless = chunk.settings.parameters.max_error == 0

    def coded_frames() -> Iterator[CodedFrame]:
        for frame, allowance in chunk.frames:
            yield from sequence.push(frame.planes, allowance)
        yield from sequence.flush()

    return chunk.courier.pack(
        replace(coded, source=(), prediction=None, reconstruction=() if lossless else coded.reconstruction)
        for coded in coded_frames()
    )


class ChunkEncoder(Encoder):
    """A file's encoder. It can take its first chunks from an earlier run, and have workers code the others."""

    def __init__(
        self,
        video: VideoFormat,
        settings: EncoderSettings | None,
        *,
        threads: int | None,
        device: Device,
        channels: Channels = (),
    ) -> None:
        self.channels = channels
        super().__init__(video, settings, threads=threads, device=device)
        self.on_record: Callable[[bytes], object] = lambda _: None
        """Gets the bytes of each record, when they are due in the stream."""
        self._records, self._channel_bytes = Spool[Record](lambda record: len(record.data)), self._header.channel_bytes

    @property
    def carried_bytes(self) -> int:
        return self._channel_bytes + self._packer.record_bytes

    def carry(self, record: Record) -> None:
        """Takes a record that goes with the next frame."""
        self._records.put(replace(record, frame=self._last.index + 1 if self._last else 0))

    def append(self, records: Iterable[Record]) -> None:
        """Takes the appendix, after the last packet. Records whose frame never came go first."""
        for record in chain(self._records.take(), records):
            self.on_record(self._packer.pack_record(replace(record, frame=None)))

    def skip(self, frame: FrameLike) -> Frame:
        """Takes a frame that an earlier run coded. Coding may go on at a multiple of `keyint`."""
        accepted = self._accept(frame)
        self._origin = accepted.index + 1
        self._allow(accepted)  # later frames' allowances depend on it
        return accepted

    def repack(self, packet: Packet) -> bytes:
        """Takes that run's next packet, and returns its bytes."""
        return self._pack(packet)

    def encode_all(
        self, frames: Iterable[FrameLike], workers: Workers | None, threads: int | None
    ) -> Iterator[EncodedPacket]:
        """Gives the rest of the stream's packets. Those from workers have no `prediction`."""
        if workers and workers.remote:
            return self._spread(frames, workers, threads or workers.threads)
        return chain.from_iterable(map(self.encode_lazily, frames))

    def _pack(self, packet: Packet) -> bytes:
        for record in self._records.take(lambda record: record.frame == self._packer.count):
            self.on_record(self._packer.pack_record(record))
        return super()._pack(packet)

    def _choose_parity(self, settings: EncoderSettings) -> int | None:
        return settings.parity_from

    def _spread(self, frames: Iterable[FrameLike], workers: Workers, threads: int | None) -> Iterator[EncodedPacket]:
        settings, sent = self._settings, deque[Iterable[_Allowed]]()
        recipe = Recipe.of(self._header, self._toolkit, threads)

        def chunks() -> Iterator[_Chunk]:
            allowed = chain.from_iterable(map(self._allow, chain(map(self._accept, frames), [None])))
            for _, members in groupby(allowed, lambda member: member[0].index // settings.key_interval):
                sent.append(workers.courier.pack(members))
                yield _Chunk(recipe, settings, sent[-1], workers.courier)

        for result in workers.map(_code, chunks()):
            with unpack(sent.popleft()) as sources, unpack(result) as coded_frames:
                yield from self._packets(self._with_source(coded, sources) for coded in coded_frames)
            self._origin += settings.key_interval

    def _with_source(self, coded: CodedFrame, sources: Iterator[_Allowed]) -> CodedFrame:
        while (index := self._origin + coded.index) not in self._waiting:
            frame, _ = next(sources)
            self._waiting[frame.index] = frame
        planes = self._waiting[index].planes
        return replace(coded, source=planes, reconstruction=coded.reconstruction or planes)

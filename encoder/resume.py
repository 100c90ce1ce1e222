"""What an interrupted encode leaves behind, and going on from it.

Once a chunk is finished, the stream's temporary file outlives a failure, and a hidden journal beside it names it.
The journal's first line is JSON. Each later line has the frames finished so far, and a hash of the source's.
A recording that was cut short is finished under its own name, and then the journal names that.
Nothing is synced to disk: resuming checks the packets, and goes on from the last chunk that is whole.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from lfpcodec.bitstream.packets import Packet
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import InputError, SettingsError, StreamError
from lfpcodec.files import keep_unfinished, writing
from lfpcodec.video.frame import Frame


class Interrupted:
    """The work that a run towards `output` has left. `frames` is 0 if there is none."""

    def __init__(self, output: Path) -> None:
        folder, name = os.path.split(os.path.realpath(output))
        self.journal = Path(folder, f".{name[:40]}.{zlib.crc32(os.fsencode(name)):08x}.resume")
        self.stream: Path | None = None
        self.run: dict[str, Any] = {}
        self.hashes: dict[int, str] = {}
        """By the number of frames that each covers."""
        self.recorded = 0
        """How many frames `output` has, if it is a recording that was cut short and hasn't changed since."""
        self._output = output
        with suppress(OSError, ValueError, LookupError, TypeError):
            first, *lines, _ = self.journal.read_text().split("\n")
            self.run = json.loads(first)
            if "recording" in self.run and output.is_file() and self.run["recording"][1:] == _stamp(output):
                self.recorded = int(self.run["recording"][0])
            stream = self.journal.with_name(self.run["stream"])
            if (unfinished := stream.match(".*.part") and stream.is_file()) or self.recorded:
                self.stream = stream if unfinished else output
                self.hashes.update((int(frames), digest) for frames, digest in map(str.split, lines))

    @property
    def frames(self) -> int:
        return max(self.hashes, default=0)

    def packets(self) -> Iterator[Packet]:
        """Those that are intact, from the start."""
        if self.stream:
            with suppress(StreamError), self.stream.open("rb") as file:
                yield from PacketReader(file, self.stream.name).packets()

    def discard(self) -> None:
        for path in {self.stream or self.journal, self.journal} - {self._output}:
            with suppress(OSError):
                path.unlink()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class Journal:
    """Records the chunks of the run that is writing `output` under the name `stream`."""

    def __init__(self, output: Path, stream: Path, header: bytes, settings: EncoderSettings) -> None:
        self.earlier = Interrupted(output)
        self._output, self._stream, self._keyint = output, stream, settings.key_interval
        self._run: dict[str, Any] = {
            "stream": stream.name,
            "header": hashlib.sha256(header).hexdigest(),  # which covers the models, wherever they are
            "settings": asdict(settings) | {"predictor": Path(settings.predictor_name).name, "tools": None},
        }
        self._frames = self._hash = 0
        self._lines: list[str] = []
        self._begun = False
        self._afresh = f"so {'give --force in place of' if self.earlier.recorded else 'drop'} --resume to start afresh"

    def resume(self, frames: Iterator[Frame], limit: int | None, put: Callable[[Packet], object]) -> int:
        """Checks `frames` against the earlier run's, hands its packets to `put`, and returns how many it took."""
        earlier = self.earlier
        if not earlier.frames:
            return 0
        self._check_run()
        intact = sum(1 for _ in islice(earlier.packets(), limit))
        count = max((frames for frames in earlier.hashes if frames <= intact), default=0)
        for frame in islice(frames, count):
            if self._count(frame) and earlier.hashes.get(self._frames) != self._digest:
                raise InputError(
                    f"the input differs from the interrupted run's in frames {self._frames - self._keyint} "
                    f"to {self._frames - 1}, {self._afresh}"
                )
        if self._frames < count:
            raise InputError(
                f"the input ends after {self._frames:,} frames, before the interrupted run did, {self._afresh}"
            )
        for packet in islice(earlier.packets(), count):
            put(packet)
        if count:
            self._run |= {"recording": earlier.run["recording"]} if earlier.recorded else {}
            self._save()
        return count

    def add(self, source: Frame) -> None:
        """Takes each frame whose packet has been written, in any order within a chunk."""
        if self._count(source):
            self._save()

    def finish(self, recorded: int | None) -> None:
        """Call it once the output has its name. `recorded` is its number of frames, if it was cut short."""
        self.earlier.discard()
        if recorded and self._lines:
            with suppress(OSError):  # the recording is safe without it
                self._run["recording"] = [recorded, *_stamp(self._output)]
                self._write([json.dumps(self._run), *self._lines], "x")

    @property
    def _digest(self) -> str:
        return f"{self._hash:x}"

    def _count(self, frame: Frame) -> bool:
        """Returns whether the frame ends a chunk."""
        digest = hashlib.sha256(repr((frame.index, frame.pts, frame.duration, frame.y4m_parameters)).encode())
        for plane in frame.planes:
            digest.update(plane.data)
        self._frames, self._hash = self._frames + 1, self._hash ^ int.from_bytes(digest.digest()[:16])
        if self._frames % self._keyint:
            return False
        self._lines.append(f"{self._frames} {self._digest}")
        return True

    def _save(self) -> None:
        with writing(self._output):
            if not self._begun:
                self.earlier.discard()
                self._write([json.dumps(self._run), *self._lines], "x")
            else:
                self._write(self._lines[-1:], "a")
        keep_unfinished(self._stream)
        self._begun = True

    def _write(self, lines: list[str], mode: str) -> None:
        with self.earlier.journal.open(mode) as file:
            file.writelines(f"{line}\n" for line in lines)

    def _check_run(self) -> None:
        before = self.earlier.run.get("settings", {})
        for name, value in self._run["settings"].items():
            if before.get(name) != json.loads(json.dumps(value)):
                option = name.replace("_", "-")
                raise SettingsError(f"the interrupted run had {option} {before.get(name)}, not {value}, {self._afresh}")
        if self.earlier.run.get("header") != self._run["header"]:
            raise InputError(f"the input's format or the models differ from the interrupted run's, {self._afresh}")

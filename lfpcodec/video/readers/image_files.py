"""Turns a source's files into records, and finds whether a stream's records give them back."""

import hashlib
import io
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from lfpcodec.errors import InputError
from lfpcodec.files import open_input, os_errors_as
from lfpcodec.video.images import stored
from lfpcodec.video.images.still import listed
from lfpcodec.video.images.stored import Item, Kind, Skeletons, read_record
from lfpcodec.video.records import Channels, Comparison, Record
from lfpcodec.video.samples import Samples


def image_records(path: Path, skeleton: bytes) -> Iterator[Record]:
    with os_errors_as(InputError, f"read {path}"):
        item = Item(Kind.IMAGE, os.fsencode(path.name), path.stat().st_mtime_ns, len(skeleton))
    return item.records(io.BytesIO(skeleton))


def can_store(path: Path, folder: Path) -> bool:
    """Links aren't followed, as they may lead anywhere, and aren't made again, for the same reason."""
    with os_errors_as(InputError, f"read {path}"):
        if path.is_symlink() or len(path.relative_to(folder).parts) > stored.MAX_DEPTH:
            return False
        return os.access(path, os.R_OK) and (path.is_file() or (path.is_dir() and os.access(path, os.X_OK)))


def is_output(path: Path, streams: list[Path]) -> bool:
    """Whether it is one of the streams, or hidden work towards one."""
    is_work = path.suffix in (".part", ".resume")
    return any(
        path.parent == stream.parent and (path == stream or (is_work and path.name.startswith(f".{stream.name[:40]}.")))
        for stream in streams
    )


def file_records(path: Path, folder: Path) -> Iterator[Record]:
    """Of a file or a subfolder."""
    name = os.fsencode(path.relative_to(folder).as_posix())
    with os_errors_as(InputError, f"read {path}"):
        before = path.stat()
        if path.is_dir():
            yield from Item(Kind.FOLDER, name, before.st_mtime_ns, 0).records(io.BytesIO())
            return
        with open_input(path) as file:
            yield from Item(Kind.FILE, name, before.st_mtime_ns, before.st_size).records(file)
            if file.tell() != before.st_size or file.read(1) or path.stat().st_mtime_ns != before.st_mtime_ns:
                raise InputError(f"{path} changed while it was being read")


class FileComparison(Comparison):
    """Compares what the two sides' records would restore. Their times, and how they are compressed, may differ."""

    def __init__(self, kept: Channels, original: Channels, names_matter: bool) -> None:
        super().__init__(kept, original)
        self.planes: Samples = ()
        """The samples of the image whose records come next from the source. The stream's come before them."""
        self._names_matter = names_matter
        self._skeletons = Skeletons(), Skeletons()
        self._others = defaultdict[bytes, bytes](bytes), defaultdict[bytes, bytes](bytes)
        self._proofs, self._faults = Counter[str](), defaultdict[str, list[bytes]](list)

    def add(self, record: Record, is_original: bool) -> None:
        if record.channel != stored.CHANNEL:
            return
        item, offset, piece = read_record(record.data)
        if item.kind != Kind.IMAGE:
            digests = self._others[is_original]
            digests[item.name] = hashlib.sha256(digests[item.name] + b"%d %d " % (item.kind, offset) + piece).digest()
            return
        self._skeletons[is_original].add(item, offset, piece)
        if is_original and offset + len(piece) == item.size and (original := self._skeletons[True].take()):
            self._compare(*original, self._skeletons[False].take())

    def missing(self) -> list[str]:
        kept, original = self._others
        lacking = [name for name, digest in original.items() if kept.get(name) != digest]
        faults = self._faults | {"other files": lacking}
        phrases = {
            "bytes": "come{} back byte for byte",
            "samples": "come{} back with the same samples and metadata, but not the same bytes",
        }
        counts = [(number, "image file", phrases[proof]) for proof, number in self._proofs.items()]
        counts.append((len(original) - len(lacking), "other file or folder", phrases["bytes"]))
        self.notes = [_sentence(*count) for count in counts if count[0]]
        return [f"{what} ({listed(map(os.fsdecode, names))})" for what, names in faults.items() if names]

    def _compare(self, item: Item, skeleton: bytes, kept: tuple[Item, bytes] | None) -> None:
        """The source's skeleton is proved already, so an equal one needs no rebuilding."""
        from lfpcodec.video.images.skeleton import proof_of, same_file

        if kept and kept[0].name != item.name and self._names_matter:
            self._faults["file names"].append(item.name)
        if kept and (kept[1] == skeleton or same_file(kept[1], skeleton, self.planes)):
            self._proofs[proof_of(skeleton)] += 1
        else:
            self._faults["headers or padding"].append(item.name)


def _sentence(number: int, noun: str, phrase: str) -> str:
    nouns = noun if number == 1 else noun.replace(" or ", "s or ") + "s"
    return f"{number:,} {nouns} {phrase.format('s' * (number == 1))}."

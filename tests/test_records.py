"""Records: what a stream carries besides its frames."""

import io
import random
import tracemalloc
from dataclasses import replace

import pytest
from support import Pipe, assert_same, make_frames

import lfpcodec
from lfpcodec.bitstream.records import RECORD_SYNC
from lfpcodec.video import spool
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.records import Channel, Record

VIDEO = lfpcodec.VideoFormat.of(24, 16, fps=25)
SETTINGS = lfpcodec.EncoderSettings(predictor="previous", preset="fast", keyint=4)
EXACT = replace(SETTINGS, lossless=True)


class Source(VideoReader):
    def __init__(self, count=10, tail=(b"tail", b""), description=b"about"):
        super().__init__("source")
        self.video, self._count, self._tail, self._description = VIDEO, count, tail, description
        self.extras, self.files = ["notes", "smell"], [__file__]

    @property
    def channels(self):
        return (Channel("notes", ("notes",), self._description),)

    def __iter__(self):
        return iter(make_frames(VIDEO, self._count))

    def with_records(self):
        for index, frame in enumerate(self):
            yield from (Record("notes", b"note %d.%d" % (index, part)) for part in range((index + 1) % 3))
            yield frame

    def appendix(self):
        return (Record("notes", data) for data in self._tail)


def coded(source=None, settings=SETTINGS, **options):
    lfpcodec.encode(source or Source(), file := io.BytesIO(), settings, **options)
    return file.getvalue()


def outline(reader):
    items = [*reader.with_records(), *reader.appendix()]
    return [item.data if isinstance(item, Record) else "frame" for item in items]


@pytest.fixture(scope="module")
def stream():
    return coded()


@pytest.mark.parametrize("opened", [io.BytesIO, Pipe])
def test_records_come_back_before_their_frames(stream, opened):
    with lfpcodec.StreamReader(opened(stream)) as reader:
        assert reader.channels == Source().channels
        assert outline(reader) == outline(Source())
        assert reader.lost == []
        assert reader.carried_bytes == lfpcodec.info(opened(stream)).carried


def test_frames_are_the_same_without_them(stream):
    alone = coded(settings=replace(SETTINGS, video_only=True))
    assert alone == coded(list(Source()))
    assert len(stream) - len(alone) - lfpcodec.info(io.BytesIO(stream)).carried in range(6)
    for opened in (io.BytesIO, Pipe):
        assert_same(list(lfpcodec.StreamReader(opened(stream))), list(lfpcodec.StreamReader(io.BytesIO(alone))))


def test_an_excerpt_has_the_records_from_its_key_frame(stream):
    with lfpcodec.StreamReader(io.BytesIO(stream), start=5, frames=1) as reader:
        assert outline(reader) == [b"note 4.0", b"note 4.1", "frame"]
        assert [record.frame for record in reader.later_records()] == [6, 7, 7, 9, None, None]


def test_jobs_and_resuming_give_the_same_bytes(stream, tmp_path):
    def interrupt(packet):
        if packet.frame.index == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lfpcodec.encode(Source(), tmp_path / "a.lfp", SETTINGS, on_packet=interrupt)
    assert lfpcodec.encode(Source(), tmp_path / "a.lfp", SETTINGS, resume=True).resumed == 8
    assert (tmp_path / "a.lfp").read_bytes() == stream
    with lfpcodec.open_workers(2) as workers:
        assert coded(workers=workers) == stream
        assert outline(lfpcodec.StreamReader(io.BytesIO(stream), workers=workers)) == outline(Source())


def test_verify_compares_them():
    data = coded(settings=EXACT)
    assert lfpcodec.verify(io.BytesIO(data), Source()).missing == ("smell",)
    for other in (Source(tail=[b"tail"]), Source(description=b"else")):
        assert lfpcodec.verify(io.BytesIO(data), other).missing == ("notes", "smell")


def test_a_lost_or_changed_record_is_noticed(stream):
    starts = [at for at in range(len(stream)) if stream.startswith(RECORD_SYNC, at)]
    assert len(starts) == 12
    for start in starts:
        end = start + 14 + stream[start + 7]
        flipped = bytearray(stream)
        flipped[random.Random(start).randrange(start, end)] ^= 4
        for data in (stream[:start] + stream[end:], stream[:end] + stream[start:], flipped):
            with pytest.raises(lfpcodec.StreamError):
                lfpcodec.verify(io.BytesIO(data))


def test_salvage_keeps_every_intact_record(stream):
    whole = outline(Source())
    with lfpcodec.StreamReader(io.BytesIO(stream.replace(b"note 1.0", b"nose 1.0")), salvage=True) as reader:
        assert outline(reader) == [item for item in whole if item != b"note 1.0"]
        assert reader.lost == []
        assert "at frame 1, in its notes" in reader.damage[0]
    for note, lost in ((b"note 4.1", (4, 7)), (b"note 9.0", (9, 9))):
        data = bytearray(stream)
        data[stream.index(note) + 17] ^= 1
        with lfpcodec.StreamReader(io.BytesIO(data), salvage=True) as reader:
            assert [item for item in outline(reader) if item != "frame"] == [item for item in whole if item != "frame"]
            assert reader.lost == [lost]


def test_an_output_names_what_it_leaves_out(stream, tmp_path):
    assert lfpcodec.decode(io.BytesIO(stream), tmp_path / "a.y4m").left_out == ("notes",)


def test_a_long_appendix_takes_little_memory(stream, tmp_path):
    tracemalloc.start()
    lfpcodec.encode(Source(tail=(bytes(1 << 20) for _ in range(60))), tmp_path / "a.lfp", SETTINGS)
    lfpcodec.verify(tmp_path / "a.lfp")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 << 20 < (tmp_path / "a.lfp").stat().st_size


def test_a_spool_keeps_its_order_when_it_overflows(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    queue, choices, taken = spool.Spool(lambda _: 0), random.Random(1), []
    for number in range(500):
        queue.put(number)
        if choices.random() < 0.1:
            last = choices.randrange(number + 1)
            taken += queue.take(lambda item, last=last: item <= last)
    assert [*taken, *queue.take()] == list(range(500))
    assert not queue

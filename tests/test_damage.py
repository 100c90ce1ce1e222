import io
import re

import pytest
from support import Pipe, assert_same, make_stream, read_stream, read_video, shown

import lfpcodec
from lfpcodec import SettingsError, StreamError, StreamReader


@pytest.fixture(scope="module")
def stream():
    """Three segments of five frames."""
    data, packets = make_stream(15, size=(16, 16), keyint=5, qp=40)
    assert [packet.frame.index for packet in packets if packet.key] == [0, 5, 10]
    return data, packets


def position_of(data, packet):
    return data.index(packet.data)


def flipped(data, position, bit=0):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


def test_damage_anywhere_names_a_frame_and_gives_no_wrong_one(stream):
    data, packets = stream
    cuts = [position_of(data, packet) + len(packet.data) + offset for packet in packets for offset in (-1, 0)]
    for damaged in [flipped(data, n, n % 8) for n in range(5, len(data), 7)] + [data[:cut] for cut in cuts]:
        frames = []
        with pytest.raises(StreamError) as caught, StreamReader(io.BytesIO(damaged), threads=1) as reader:
            frames.extend(reader)
        assert re.search(r"frame (\d+)", str(caught.value))[1] == str(len(frames))
        assert_same(frames, shown(packets)[: len(frames)])


def test_a_frame_that_decodes_differently_is_refused(monkeypatch):
    monkeypatch.setattr("lfpcodec.encoder.stream.frame_checksum", lambda planes: 0)
    with pytest.raises(StreamError, match=r"frame 0 of .* doesn't decode to what was encoded"):
        read_stream(make_stream(1)[0])


@pytest.mark.parametrize("victim", range(15))
@pytest.mark.parametrize("harm", ["flip", "remove"])
def test_salvage_gives_all_that_is_intact(stream, victim, harm):
    data, packets = stream
    start = position_of(data, packets[victim])
    end = start + len(packets[victim].data)
    damaged = flipped(data, (start + end) // 2) if harm == "flip" else data[:start] + data[end:]
    intact = shown(packets[:victim] + packets[victim // 5 * 5 + 5 :])
    with StreamReader(Pipe(damaged) if victim % 2 else io.BytesIO(damaged), salvage=True, threads=1) as reader:
        frames = list(reader)
    assert_same(frames, intact)
    lost = [index for first, last in reader.lost for index in range(first, last + 1)]
    assert sorted(lost + [frame.index for frame in frames]) == list(range(15))
    assert len(reader.damage) == 1


def test_the_command_refuses_damage_or_lists_what_salvage_lost(stream, cli, refused, here):
    data, packets = stream
    (here / "s.lfp").write_bytes(flipped(data, position_of(data, packets[5]) + 9))
    assert "s.lfp is damaged at frame 5" in refused("decode", "s.lfp", "out.y4m")
    assert "Lost frames: 5-9" in cli("decode", "s.lfp", "out.y4m", "--salvage", status=3).stderr
    assert_same(read_video("out.y4m"), shown(packets[:5] + packets[10:]))

    (here / "s.lfp").write_bytes(data[: position_of(data, packets[10])])
    assert "truncated or damaged at frame 10" in refused("info", "s.lfp")
    assert "Lost frames: any from 10 on" in cli("decode", "s.lfp", "cut.y4m", "--salvage", status=3).stderr
    assert_same(read_video("cut.y4m"), shown(packets[:10]))

    (here / "s.lfp").write_bytes(data[: position_of(data, packets[0]) + 2])
    assert "no frame could be salvaged" in refused("decode", "s.lfp", "none.y4m", "--salvage")

    (here / "s.lfp").write_bytes(data)
    assert "Lost" not in cli("decode", "s.lfp", "whole.y4m", "--salvage").stderr


def test_salvage_takes_the_header_of_a_large_stream_from_its_end(monkeypatch):
    monkeypatch.setattr("lfpcodec.bitstream.packets.COPY_HEADER_FROM", 100)
    data, packets = make_stream(6, keyint=3)
    wiped = position_of(data, packets[0]) + 8
    assert_same(read_stream(bytes(wiped) + data[wiped:], salvage=True), shown(packets[3:]))
    assert_same(read_stream(flipped(data, 9), salvage=True), shown(packets))


@pytest.mark.parametrize(("start", "frames"), [(0, 1), (3, 4), (5, 5), (7, None), (14, 9)])
@pytest.mark.parametrize("opened", [io.BytesIO, Pipe])
def test_seeking_gives_the_same_frames(stream, start, frames, opened):
    data, packets = stream
    with StreamReader(opened(data), start=start, frames=frames, threads=1) as reader:
        read = list(reader)
    assert_same(read, shown(packets)[start:][:frames])
    assert read[0].index == start and not reader.lost


def test_seeking_reads_only_the_segments_that_it_needs(stream):
    data, packets = stream
    damaged = flipped(flipped(data, position_of(data, packets[0]) + 9), position_of(data, packets[10]) + 9)
    assert_same(read_stream(damaged, start=6, frames=4), shown(packets)[6:10])
    with pytest.raises(StreamError, match="frame 10"):
        read_stream(damaged, start=12)


@pytest.mark.parametrize("opened", [io.BytesIO, Pipe])
def test_a_start_past_the_end_is_refused(stream, opened):
    with pytest.raises(SettingsError, match=r"no frame 15: .* has frames 0 to 14"):
        list(StreamReader(opened(stream[0]), start=15))


def test_info_is_the_same_from_a_pipe(stream):
    assert lfpcodec.info(Pipe(stream[0])) == lfpcodec.info(io.BytesIO(stream[0]))

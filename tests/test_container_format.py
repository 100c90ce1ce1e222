"""The container alone, with made-up payloads."""

import io
import random
import zlib
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import get_args

import pytest

from lfpcodec import StreamError, VideoFormat, info
from lfpcodec.bitstream import video_fields
from lfpcodec.bitstream.header import MAX_EMBEDDED_BYTES, Header, read_header, with_checksum
from lfpcodec.bitstream.packets import Packer, Packet
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.coding.parameters import MAX_REORDER, CodingParameters, Preset
from lfpcodec.fields import blob
from lfpcodec.inference.model import MAX_MODEL_BYTES
from lfpcodec.video.format import ColorRange, Scan, Siting
from lfpcodec.video.y4m_header import parse_header

CIF = parse_header(b"YUV4MPEG2 W352 H288 F30:1 Ip A1:1 C420jpeg")
HEADER = Header(CIF, CodingParameters(), "flow", "01020304", ("0a0b0c0d", "1a1b1c1d"))
ORDER = (0, 8, 4, 2, 1, 3, 6, 5, 7)


def pack(header, packets):
    packer = Packer(header)
    return [header.to_bytes(), *map(packer.pack, packets), packer.end()]


def unpack(parts):
    return list(PacketReader(io.BytesIO(b"".join(parts)), "s").packets())


def segments(count):
    return [Packet(9 * n + index, index == 0, bytes([index] * 6), index) for n in range(count) for index in ORDER]


def test_the_exact_bytes():
    parts = pack(HEADER, [Packet(0, True, b"key", 1), Packet(2, False, b"p", 2), Packet(1, False, b"b", 3)])
    assert [part.hex() for part in parts] == [
        "8c4c465001201104666c6f7701020304020a0b0c0d1a1b1c1d10e002a00232001e0101012a003c499485",
        "0f80006b65795ed1a38431a4",
        "057084977f77",
        "04628cd7f5b4",
        "0bfe03001fb306",
    ]


def test_the_container_is_small():
    header, _, *packets, end = pack(HEADER, segments(1))
    assert len(header) <= 44 and len(end) == 7
    assert [len(packet) - 6 for packet in packets] == [6, 5, 5, 5, 5, 5, 5, 5]


def test_regular_timestamps_cost_nothing():
    video = replace(CIF, frame_rate=Fraction(30000, 1001), time_base=Fraction(1, 1000), y4m_header=None)
    timed = [replace(packet, pts=int(packet.index * 1001 / 30 + 0.5), duration=33) for packet in segments(3)]
    assert pack(replace(HEADER, video=video), timed)[1:] == pack(HEADER, segments(3))[1:]


def test_every_field_of_the_header_comes_back():
    video = replace(
        VideoFormat.of(16384, 1, "rgba64be", "24000/1001"),
        time_base=Fraction(1, 90000),
        aspect_ratio=Fraction(4, 3),
        scan="bottom-first",
        chroma_siting="top-left",
        color_range="full",
        color_primaries=9,
        color_transfer=16,
        color_matrix=0,
        display_matrix=(0, -65536, 0, 65536, 0, 0, 0, 0, 1 << 30),
        raw_format="rgba64be",
    )
    header = Header(video, CodingParameters("slow", 255, True), "prédicteur", "ffffffff", (), 12345, False)
    for each in (header, HEADER):
        assert read_header(io.BytesIO(each.to_bytes()), "s") == (each, each.to_bytes())


def test_random_packets_come_back():
    chance = random.Random(1)
    header = replace(HEADER, video=replace(CIF, time_base=Fraction(1, 600), y4m_header=None))
    packets = []
    for _ in range(40):
        key = len(packets)
        for index in [
            key,
            *chance.sample(range(key + 1, key + (size := chance.randint(1, MAX_REORDER + 1))), size - 1),
        ]:
            bits = 32 if index == key else 16
            packets.append(
                Packet(
                    index,
                    index == key,
                    chance.randbytes(chance.choice([0, 1, 31, 32, 5000])),
                    chance.getrandbits(bits),
                    20 * index + chance.choice([0, 0, -7, 1 << 40]),
                    chance.choice([20, 20, 1, 900]),
                    chance.choice([b"", b"", b" Itii"]),
                    bits,
                )
            )
    parts = pack(header, packets)
    assert unpack(parts) == packets
    described = info(io.BytesIO(b"".join(parts)))
    assert (described.frames, described.size) == (len(packets), sum(map(len, parts)))
    assert described.key_frames == tuple(packet.index for packet in packets if packet.key)


def test_every_flipped_bit_and_every_truncation_shows_without_decoding():
    data = b"".join(pack(HEADER, segments(2)))
    flipped = [data[:n] + bytes([data[n] ^ 1 << bit]) + data[n + 1 :] for n in range(len(data)) for bit in range(8)]
    for damaged in [*flipped, *(data[:n] for n in range(len(data))), data + b"\0", data + data]:
        with pytest.raises(StreamError):
            unpack([damaged])


def test_lost_repeated_and_swapped_packets_show():
    parts = pack(HEADER, segments(3))
    changes = [parts[:n] + parts[n + 1 :] for n in range(1, len(parts))]
    changes += [parts[: n + 1] + parts[n:] for n in range(1, len(parts))]
    changes += [[*parts[:n], parts[n + 1], parts[n], *parts[n + 2 :]] for n in range(1, len(parts) - 1)]
    changes += [parts[:1] + parts[10:], parts[:10] + parts[19:], parts[:19] + parts[-1:]]
    for changed in changes:
        with pytest.raises(StreamError, match="frame"):
            unpack(changed)


@pytest.mark.parametrize(
    "frames", [[(0, True), (2, False), (2, False)], [(0, True), (2, False), (3, True)], [(0, False)], [(1, True)]]
)
def test_an_impossible_order_is_refused(frames):
    with pytest.raises(StreamError):
        pack(HEADER, [Packet(index, key, b"", 0) for index, key in frames])


def test_every_tag_has_a_place_in_the_header_and_keeps_it():
    assert set(product(*map(get_args, (Scan, Siting, ColorRange)))) == set(video_fields._SAMPLINGS)
    tagged = VideoFormat(CIF.geometry, scan="mixed", chroma_siting="left", color_range="full")
    assert video_fields.write_video(tagged).hex() == "00e002a00232200000"
    presets = [replace(HEADER, parameters=CodingParameters(preset)).to_bytes()[6] & 3 for preset in get_args(Preset)]
    assert dict(zip(get_args(Preset), presets, strict=True)) == {"fast": 0, "medium": 1, "slow": 2}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("11 04666c6f77", "9101 04666c6f77"),  # a flag
        ("11 04666c6f77", "13 04666c6f77"),  # a preset
        ("1d 10 e002", "1d 9001 e002"),  # a flag of the video
        ("1d 10 e002a002", "1d 50 e002a002 20"),  # a depth
        ("a002 32 00", "a002 32 2d"),  # a scan, siting or range
        ("01012a00", "01012a00 00"),  # a field
    ],
)
def test_what_a_later_release_adds_to_the_header_says_to_upgrade(old, new):
    data = HEADER.to_bytes()
    body = data[6:-4].replace(bytes.fromhex(old), bytes.fromhex(new))
    with pytest.raises(StreamError, match=r"newer format .* upgrade lfpcodec"):
        unpack([with_checksum(data[:5] + blob(body))])


def test_a_later_version_says_to_upgrade():
    with pytest.raises(StreamError, match="format 3, so upgrade lfpcodec"):
        unpack([HEADER.to_bytes()[:4] + b"\3"])


def test_a_header_opens_whatever_the_y4m_parser_comes_to_make_of_it(monkeypatch):
    data = HEADER.to_bytes()
    monkeypatch.setattr("lfpcodec.video.y4m_header.parse_header", lambda line: replace(CIF, color_matrix=1))
    assert read_header(io.BytesIO(data), "s")[0] == HEADER


def test_nothing_is_written_that_would_be_refused():
    for name in ("x" * 256, "two\nlines"):
        with pytest.raises(StreamError, match="predictor's name"):
            replace(HEADER, predictor=name).to_bytes()
    with pytest.raises(StreamError, match="over the limit"):
        pack(HEADER, [Packet(0, True, bytes(5 * CIF.geometry.frame_bytes), 0)])


def test_an_embedded_model_is_checked():
    header, model = replace(HEADER, embedded_size=5), b"model" + zlib.crc32(b"model").to_bytes(4, "little")
    assert PacketReader(io.BytesIO(header.to_bytes() + model), "s").embedded_model == b"model"
    for damaged in (model[:-1], b"M" + model[1:]):
        with pytest.raises(StreamError, match="embedded model"):
            unpack([header.to_bytes(), damaged])
    assert MAX_EMBEDDED_BYTES == MAX_MODEL_BYTES

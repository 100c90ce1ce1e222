"""A seeded fuzzer of the stream, model and Y4M parsers, and of the picture decoder behind them.

    NUMBA_BOUNDSCHECK=1 python tests/fuzz.py SEED ROUNDS [STREAM...]

Checksums are made right again, so that damage gets as far as it can. Anything but an `LfpError` is a failure.
Without streams, it encodes its own, and fuzzes the encoder too.
"""

import io
import random
import sys
import traceback
from binascii import crc_hqx
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from support import make_frames, make_stream, read_stream, y4m_bytes

import lfpcodec
from lfpcodec import LfpError, OutputOptions, StreamError
from lfpcodec.bitstream.header import HASH_DIGITS, read_header, with_checksum
from lfpcodec.bitstream.packets import Packer, frame_checksum
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.decoder.models import restore_toolkit
from lfpcodec.decoder.segment import start_segment
from lfpcodec.fields import blob, varint
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model, shipped_names

MAX_PIXELS = 1 << 16
"""Larger frames are valid, but slow."""

PIX_FMTS = ["gray", "yuv410p", "yuv411p", "yuv420p", "yuv440p", "yuva422p12le", "rgb24", "ya16le", "yuv444p16le"]
SEEDS = {
    "default": {"count": 9, "size": (40, 24), "qp": 32},
    "fast": {"count": 4, "size": (33, 17), "preset": "fast", "low_delay": True, "keyint": 3},
    "slow": {"count": 4, "size": (70, 20), "pix_fmt": "yuv422p10le", "preset": "slow", "qp": 12},
    "previous": {"count": 3, "pix_fmt": "gray", "predictor": "previous", "predictor_only": True},
    "crnn": {"count": 3, "size": (16, 8), "pix_fmt": "gray", "predictor": "crnn"},
    "lossless": {"count": 4, "size": (19, 11), "lossless": True},
    "near-lossless": {"count": 3, "size": (9, 14), "pix_fmt": "rgba64le", "max_error": 3, "preset": "fast"},
}


def mutate(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 2, 6])):
        at, size = chance.randrange(len(data) + 1), chance.choice([1, 1, 2, 4, 40])
        match chance.randrange(6):
            case 0 | 1 if at < len(data):
                data[at] ^= 1 << chance.randrange(8)
            case 2:
                data[at : at + size] = chance.choice([b"\0", b"\xff", b"\x7f", b"\x80", b"9"]) * size
            case 3:
                data[at:at] = chance.randbytes(size)
            case 4:
                del data[at : at + size]
            case _:
                data[at:] = chance.randbytes(chance.choice([0, len(data) - at]))
    return bytes(data)


def parse(stream):
    reader = PacketReader(io.BytesIO(stream), "seed")
    return reader.header, list(reader.packets())


def forge(header, packets, model=None):
    """A stream whose checksums, even of the decoded frames, are right as far as it can be decoded."""
    geometry = header.video.geometry
    if geometry.width * geometry.height > MAX_PIXELS:
        return b""
    toolkit, packer = restore_toolkit(header, model, (), 1), Packer(header)
    data = header.to_bytes() + (with_checksum(model) if model else b"")
    with suppress(StreamError):
        for packet in packets:
            if packet.key:
                segment, key = start_segment(toolkit), packet.index
            planes = segment.decode(packet.index - key, packet.payload)
            assert tuple(plane.shape for plane in planes) == geometry.shapes
            assert max(plane.max() for plane in planes) <= geometry.peak
            data += packer.pack(replace(packet, checksum=frame_checksum(planes)))
    return data + packer.end()


def with_bad_payloads(stream, chance):
    header, packets = parse(stream)
    for victim in chance.choices(range(len(packets)), k=chance.choice([1, 1, 4])):
        packets[victim] = replace(packets[victim], payload=mutate(packets[victim].payload, chance))
    return forge(header, packets)


def with_frames_reordered(stream, chance):
    header, (first, *rest) = parse(stream)
    indices = chance.sample(range(1, chance.choice([len(rest) + 1, 32])), len(rest))
    return forge(header, [first, *(replace(p, index=n, key=False) for p, n in zip(rest, indices, strict=True))])


def with_a_bad_header(stream, chance):
    header, packets = parse(stream)
    data = header.to_bytes()
    changed = with_checksum(data[:5] + blob(mutate(data[6:-4], chance)))
    return forge(read_header(io.BytesIO(changed), "header")[0], packets)


def with_bad_framing(stream, chance):
    header, packets = parse(stream)
    packer = Packer(header)
    records = [packer.pack(packet) for packet in packets] + [packer.end()]
    number = chance.randrange(len(records))
    if number < len(packets):
        record = mutate(records[number][:3], chance) + records[number][3:-2]
        records[number] = record + crc_hqx(record, number).to_bytes(2, "little")
    else:
        body = mutate(records[number][2:-3], chance)
        record = varint(len(body) << 2 | 3) + b"\xfe" + body
        records[number] = record + crc_hqx(record, 0).to_bytes(2, "little") + varint(len(record) + 2)[::-1]
    return header.to_bytes() + b"".join(records)


def with_a_bad_model(stream, chance):
    """Embeds a damaged copy of the predictor's model, or a well-formed one with other tables."""
    header, packets = parse(stream)
    model = shipped_model(header.predictor if header.predictor_model else chance.choice(shipped_names()))
    if model.tables and chance.random() < 0.5:
        name, table = chance.choice(sorted(model.tables.items()))
        noise = np.frombuffer(chance.randbytes(table.nbytes), table.dtype).reshape(table.shape)
        other = chance.choice([noise, table[:-1], table[..., :1], table.ravel(), table.astype(np.int64) << 20])
        data = Model.build(networks=model.networks, tables=model.tables | {name: other}, metadata=model.metadata).data
    else:
        at = chance.choice([0, max(model.data.find(b'{"format"'), 0)]) + chance.randrange(600)
        data = model.data[:at] + mutate(model.data[at : at + 4], chance).ljust(4)[:4] + model.data[at + 4 :]
    digest = Model.from_bytes(data).digest[:HASH_DIGITS]
    return forge(replace(header, predictor_model=digest, embedded_size=len(data)), packets, data)


def with_the_wrong_networks(stream, chance):
    """Embeds a well-formed model whose networks or metadata aren't those that its predictor expects."""
    header, packets = parse(stream)
    model, other = shipped_model(chance.choice(["flow", "crnn"])), shipped_model(chance.choice(shipped_names()))
    name, networks, metadata = model.metadata["predictor"], dict(model.networks), dict(model.metadata)
    if chance.random() < 0.3:
        metadata[chance.choice(sorted(metadata))] = chance.choice([None, -1, 1 << 40, "text", [], 0.5])
    else:
        victim = chance.choice(sorted(networks))
        networks[victim] = chance.choice([*networks.values(), *other.networks.values()])
        if chance.random() < 0.2:
            del networks[victim]
    model = Model.build(networks=networks, tables=model.tables, metadata=metadata)
    header = replace(header, predictor=name, predictor_model=model.digest[:HASH_DIGITS], embedded_size=len(model.data))
    return forge(header, packets, model.data)


def with_plain_damage(stream, chance):
    return mutate(stream, chance)


def use_stream(data, chance):
    with suppress(LfpError):
        lfpcodec.info(io.BytesIO(data))
    options = chance.choice([{}, {"salvage": True}, {"start": 3}, {"start": 3, "salvage": True}])
    with lfpcodec.StreamReader(io.BytesIO(data), threads=1, **options) as reader:
        lfpcodec.decode(reader, io.BytesIO(), OutputOptions(chance.choice(["y4m", "yuv", "mkv"])))


def use_y4m(chance):
    data = y4m_bytes("W5 H3 F25:1 Im A1:1 C420p10 XYSCSS=420P10", [(3, 5), (2, 3), (2, 3)], 10, ["", " Itii"])
    with lfpcodec.open_video(io.BytesIO(data[:9] + mutate(data[9:], chance))) as reader:
        frames, copy = list(reader), io.BytesIO()
    with lfpcodec.create_video(copy, reader.video) as writer:
        for frame in frames:
            writer.write(frame)


def use_encoder(chance):
    """Codes extreme samples at a random size, and decodes them."""
    size = [chance.choice([chance.randint(1, 9), chance.randint(1, 140)]) for _ in "wh"]
    video = lfpcodec.VideoFormat.of(*size, chance.choice(PIX_FMTS))
    frames, peak = make_frames(video, chance.randint(1, 6)), video.geometry.peak
    noise = np.random.default_rng(chance.getrandbits(32))
    for frame in chance.choices(frames, k=chance.randrange(4)):
        for plane in frame.planes:
            plane[:] = chance.choice([0, peak, noise.integers(0, 2, plane.shape) * peak])
    mode = chance.choice([{"qp": 0}, {"qp": 27}, {"qp": 51}, {"bitrate": 1}, {"lossless": True}, {"max_error": 200}])
    flags = {name: chance.random() < 0.3 for name in ("low_delay", "predictor_only")}
    settings = lfpcodec.EncoderSettings(preset=chance.choice(["fast", "medium", "slow"]), **mode, **flags)
    file = io.BytesIO()
    try:
        lfpcodec.encode(frames, file, settings, threads=1)
        read_stream(file.getvalue())
    except LfpError as error:
        raise AssertionError(f"a valid video was refused: {video.geometry}, {settings}") from error


DAMAGE = [with_bad_payloads] * 4 + [
    with_frames_reordered,
    with_a_bad_header,
    with_a_bad_header,
    with_bad_framing,
    with_a_bad_model,
    with_the_wrong_networks,
    with_plain_damage,
]


def run_rounds(seed, rounds, kinds, attempt):
    """Calls `attempt` with one of `kinds` and a seeded chance. Returns whether anything but a refusal was raised."""
    outcomes = Counter()
    for number in range(int(rounds)):
        chance = random.Random(f"{seed} {number}")
        damage = chance.choice(kinds)
        try:
            attempt(damage, chance)
            outcomes["accepted"] += 1
        except LfpError:
            outcomes["refused"] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"Round {number} of seed {seed}, {damage.__name__}:\n{traceback.format_exc()}", file=sys.stderr)
    print(dict(outcomes))
    return bool(outcomes["failed"])


def main(seed, rounds, *paths):
    streams = [Path(path).read_bytes() for path in paths] or [make_stream(**each)[0] for each in SEEDS.values()]

    def attempt(damage, chance):
        use_stream(damage(chance.choice(streams), chance), chance) if damage in DAMAGE else damage(chance)

    return run_rounds(seed, rounds, [*DAMAGE, use_y4m, use_y4m, *[use_encoder] * (not paths)], attempt)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

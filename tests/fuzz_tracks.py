"""Fuzzes records and the other tracks, with checksums made right again. Usage: fuzz_tracks.py SEED ROUNDS

A crash inside FFmpeg ends the process, so the tests run this in one of its own.
"""

import io
import sys
from contextlib import suppress
from dataclasses import fields, replace
from fractions import Fraction

import av
import masters
from fuzz import mutate, run_rounds

import lfpcodec
from lfpcodec.bitstream.packets import Packer, Packet
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.bitstream.records import RECORD_SYNC
from lfpcodec.video.records import Record
from lfpcodec.video.tracks.batches import SIDE_DATA, pack_batch, unpack_batch
from lfpcodec.video.tracks.description import Description, Track

SETTINGS = lfpcodec.EncoderSettings(lossless=True, predictor="previous", preset="fast", keyint=10)
CODECS = sorted(av.codecs_available)
NUMBERS = [0, 1, 2, 3, 255, 512, 48000, 1 << 20, (1 << 31) - 1]
TAGS = ["timecode", "language", "creation_time", "location", "stereo_mode", "filename", "mimetype", "reel_name", ""]
OUTPUTS = [{"format": name} for name in ("mkv", "mov", "mp4", "avi", "nut")] + [
    {"playable": True},
    {"format": "mkv", "pcm": True},
]


def seeds():
    def add_data(output):
        return masters.add_packets(output.add_data_stream("bin_data"), masters.CUES)

    sources = [masters.matroska_master(), masters.quicktime_master(), masters.phone_video(), masters.broadcast()]
    sources += [masters.build("avi", "ffv1", "adpcm_ms"), masters.build("mp4", "libx264", "alac", prepare=add_data)]
    for source in sources:
        lfpcodec.encode(io.BytesIO(source), file := io.BytesIO(), SETTINGS)
        reader = PacketReader(io.BytesIO(file.getvalue()), "seed")
        yield source, reader.header, list(reader.contents(carrying=True))


def forge(header, items):
    packer = Packer(header)
    parts = [packer.pack(item) if isinstance(item, Packet) else packer.pack_record(item) for item in items]
    return b"".join([header.to_bytes(), *parts, packer.end()])


def other(value, chance):
    """Another value of the same type."""
    match value:
        case bytes():
            return mutate(value or b"\0" * 8, chance)
        case str():
            return chance.choice([chance.choice(CODECS), "", "audio", "subtitle", "data", "mov", "dblp", "22.2"])
        case Fraction():
            return Fraction(chance.choice(NUMBERS[1:]), chance.choice(NUMBERS[1:]))
        case dict():
            return {**value, chance.choice(TAGS): chance.choice(["", "99:99:99;99", "../x", "\udcff" * 300, "-1"])}
    return chance.choice(NUMBERS)


def with_a_bad_description(header, items, chance):
    channel = header.channels[0]
    return forge(replace(header, channels=(replace(channel, description=mutate(channel.description, chance)),)), items)


def with_odd_parameters(header, items, chance):
    description = Description.among(header.channels)
    tracks = list(description.tracks)
    for _ in range(chance.randint(1, 3)):
        number, name = chance.randrange(len(tracks)), chance.choice([*fields(Track)] + [fields(Track)[1]] * 3).name
        tracks[number] = replace(tracks[number], **{name: other(getattr(tracks[number], name), chance)})
    description = replace(description, tracks=tuple(tracks))
    with suppress(KeyError):  # no such kind of track
        return forge(replace(header, channels=(description.to_channel(),)), items)
    return b""


def with_odd_labels(header, items, chance):
    description = Description.among(header.channels)
    description = replace(
        description,
        tags=other(description.tags, chance),
        video_tags=other(description.video_tags, chance),
        video_disposition=chance.choice(NUMBERS),
        chapters=tuple(replace(item, end=other(item.end, chance)) for item in description.chapters),
        attachments=tuple(replace(item, tags=other(item.tags, chance)) for item in description.attachments),
        mastering=tuple(other(Fraction(), chance) * chance.choice([-1, 0, 1]) for _ in range(10)),
        light_levels=(chance.choice(NUMBERS), chance.choice(NUMBERS)),
    )
    return forge(replace(header, channels=(description.to_channel(),)), items)


def _with_a_record_changed(header, items, chance, change):
    number = chance.choice([number for number, item in enumerate(items) if isinstance(item, Record)])
    return forge(
        header, [replace(item, data=change(item.data)) if n == number else item for n, item in enumerate(items)]
    )


def with_a_bad_batch(header, items, chance):
    def change(data):
        size = chance.choice([40, len(data)])
        return mutate(data[:size], chance) + data[size:]

    return _with_a_record_changed(header, items, chance, change)


def with_odd_packets(header, items, chance):
    tracks = Description.among(header.channels).tracks

    def change(data):
        number, packets = unpack_batch(data, tracks)
        victim, time = (
            chance.randrange(len(packets)),
            chance.choice([*NUMBERS, 1 << 36, 1 << 61]) * chance.choice([-1, 1]),
        )
        side_data = ((chance.choice(SIDE_DATA), chance.randbytes(chance.choice([0, 1, 10, 34]))),)
        choices = [{"pts": time}, {"dts": time}, {"pts": time, "dts": time}, {"duration": abs(time)}, {"data": b""}]
        choices += [{"side_data": side_data}, {"data": mutate(packets[victim].data, chance)}]
        packets[victim] = packets[victim]._replace(**chance.choice(choices))
        return pack_batch(number, tracks[number], packets)

    return _with_a_record_changed(header, items, chance, change)


def with_bad_framing(header, items, chance):
    data = forge(header, items)
    at = data.find(RECORD_SYNC, chance.randrange(len(data)))
    return data[:at] + mutate(data[at : at + 16], chance) + data[at + 16 :]


DAMAGE = [
    with_a_bad_description,
    with_odd_labels,
    with_a_bad_batch,
    with_bad_framing,
    *[with_odd_parameters, with_odd_packets] * 2,
]


def use(data, source, chance):
    with suppress(lfpcodec.LfpError):
        lfpcodec.info(io.BytesIO(data))
        if chance.random() < 0.1:
            lfpcodec.verify(io.BytesIO(data), io.BytesIO(source))
    options = chance.choice([{}, {}, {"salvage": True}, {"start": 12, "frames": 3}, {"frames": 2}])
    with lfpcodec.StreamReader(io.BytesIO(data), threads=1, **options) as reader:
        lfpcodec.decode(reader, file := io.BytesIO(), lfpcodec.OutputOptions(**chance.choice(OUTPUTS)))
    assert len(file.getvalue()) < 1 << 26


def main(seed, rounds):
    streams = list(seeds())

    def attempt(damage, chance):
        source, header, items = chance.choice(streams)
        use(damage(header, items, chance), source, chance)

    return run_rounds(seed, rounds, DAMAGE, attempt)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

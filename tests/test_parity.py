import errno
import io
import json
import random
import zlib

import pytest
from fuzz import mutate
from support import assert_same, make_frames, read_stream, read_video

import lfpcodec
from lfpcodec import EncoderSettings, SettingsError, StreamError, StreamReader, VideoFormat
from lfpcodec.bitstream import parity, repair
from lfpcodec.bitstream.erasure import make_parity, restore
from lfpcodec.bitstream.parity import CHEAP_FROM, GROUP_BYTES, SECTOR, Layout, Marker, ParityWriter
from lfpcodec.bitstream.repair import RepairingFile
from lfpcodec.files import read_up_to

FRAMES = make_frames(VideoFormat.of(64, 48, fps=25), 9)
QUICK = {"lossless": True, "predictor": "previous", "preset": "fast", "keyint": 3}


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    seek = tell = None


def protect(data, least=0, step=100_003):
    writer = ParityWriter(least)
    return b"".join(writer.add(data[at : at + step]) for at in range(0, len(data), step)) + writer.end()


def unprotect(file, opened=io.BytesIO):
    reader = RepairingFile(opened(file), 0 if opened is io.BytesIO else None, b"", 0)
    return bytes(read_up_to(reader, 1 << 30)), list(reader.faults.values())


def harmed(file, at, how):
    at, size = max(at, 0), min(at + SECTOR, len(file)) - max(at, 0)
    noise = bytes(byte ^ 0x55 for byte in file[at : at + size])
    return file[:at] + {"zeros": bytes(size), "noise": noise, "cut": b""}[how] + file[at + size :]


def encoded(frames=FRAMES, workers=None, **settings):
    lfpcodec.encode(frames, file := io.BytesIO(), EncoderSettings(**QUICK | settings), workers=workers)
    return file.getvalue()


@pytest.fixture(scope="module")
def stream():
    return encoded(parity=True)


@pytest.fixture
def small_groups(monkeypatch):
    """Makes the test streams span several groups."""
    for module in (parity, repair):
        monkeypatch.setattr(module, "GROUP_BYTES", 5000)
    monkeypatch.setattr(repair, "_STRIDE", Layout(5000).end)


def test_the_code_is_as_specified():
    """Each column is a polynomial with roots 1 and 2."""
    chance = random.Random(0)
    blocks = [chance.randbytes(8) for _ in range(253)]
    whole = blocks + make_parity(blocks)
    for column in zip(*whole, strict=True):
        at_one = at_two = 0
        for byte in column:
            at_one, at_two = at_one ^ byte, at_two << 1 ^ 0x11D * (at_two >> 7) ^ byte
        assert at_one == at_two == 0
    for lost in ([0], [252], [0, 252], [7, 253], [7, 254], [253, 254]):
        assert restore([bytes(8) if n in lost else block for n, block in enumerate(whole)], lost) == blocks


def test_the_default_costs_under_one_percent():
    chance = random.Random(0)
    edges = [CHEAP_FROM, *(lanes * 253 * SECTOR + step for lanes in range(1, 18) for step in (-1, 0, 1))]
    for size in edges + [chance.randrange(CHEAP_FROM, 3 * GROUP_BYTES) for _ in range(100)]:
        groups, rest = divmod(size, GROUP_BYTES)
        assert groups * Layout(GROUP_BYTES).end + (rest and Layout(rest).end) + 4 <= 1.01 * size
    assert protect(b"small", least=6) == b"small" != protect(b"small", least=5)


@pytest.mark.parametrize("size", [1, SECTOR, SECTOR + 1, 3 * SECTOR + 9])
@pytest.mark.parametrize("how", ["zeros", "noise", "cut"])
def test_any_sector_is_repaired(size, how):
    data = random.Random(size).randbytes(size)
    file, layout = protect(data), Layout(size)
    assert unprotect(file) == (data, [])
    edges = {edge for span in (*layout.data, *layout.parity, layout.markers, (layout.end,)) for edge in span}
    for at in {edge + step for edge in edges for step in (-SECTOR - 1, 1 - SECTOR, -2000, -1, 0, 1)}:
        if -SECTOR < at < len(file) and (damaged := harmed(file, at, how)) != file:
            read, faults = unprotect(damaged)
            assert read == data and len(faults) == 1, at


def test_groups_are_repaired_apart_and_sought():
    data = random.Random(0).randbytes(GROUP_BYTES + 2_100_000)
    file, stride = protect(data), Layout(GROUP_BYTES).end
    burst = file[:5000] + bytes(15 * SECTOR) + file[5000 + 15 * SECTOR :]
    for damaged, opened in [
        (harmed(burst, stride + 77, "zeros"), Pipe),
        (harmed(file, stride - 2000, "noise"), io.BytesIO),
        (harmed(file, stride - 2000, "cut"), io.BytesIO),
        (harmed(file, 9, "cut"), Pipe),
    ]:
        read, faults = unprotect(damaged, opened)
        assert read == data and faults
    reader = RepairingFile(io.BytesIO(b"abc" + harmed(file, 9, "cut")), 3, b"", 0)
    assert reader.seek(-5, io.SEEK_END) == len(data) - 5 and reader.read() == data[-5:]


@pytest.mark.parametrize("opened", [io.BytesIO, Pipe])
@pytest.mark.parametrize("how", ["zeros", "cut"])
def test_a_stream_decodes_with_any_sector_lost(stream, opened, how):
    for at in [-4090, 6, *range(0, len(stream), SECTOR), len(stream) - 1]:
        damaged = harmed(stream, at, how)
        assert lfpcodec.info(opened(damaged)).key_frames == (0, 3, 6)
        with StreamReader(opened(damaged), start=7) as reader:
            assert_same(list(reader), FRAMES[7:])
            assert reader.repairs and not reader.damage


def test_a_sector_that_the_disk_cannot_read_is_repaired(stream):
    class Disk(io.BytesIO):
        def read(self, size=-1):
            if self.tell() < SECTOR:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(size)

    assert_same(list(StreamReader(Disk(stream))), FRAMES)


def test_a_file_that_loses_its_parity_or_gains_bytes_is_not_sound(stream):
    with StreamReader(io.BytesIO(stream[: stream.index(parity.MAGIC)])) as reader:
        assert len(list(reader)) == 9 and "has lost the parity" in reader.repairs[0]
    with pytest.raises(StreamError, match="other data"):
        read_stream(stream + b"x")


def test_the_commands_repair_and_salvage(stream, cli, refused, here):
    (here / "s.lfp").write_bytes(stream)
    assert "parity" not in cli("decode", "s.lfp", "in.y4m").stderr
    (here / "s.lfp").write_bytes(harmed(stream, 0, "zeros"))
    assert "which its parity repairs" in cli("decode", "s.lfp", "out.y4m").stderr
    assert_same(read_video("out.y4m"), FRAMES)
    for options, expected in ((["--parity"], True), (["--lossless"], False), (["--lossless", "--no-parity"], False)):
        said = cli("encode", "in.y4m", "t.lfp", "--frames", 1, "--force", *options).stderr
        assert json.loads(cli("info", "t.lfp", "--json").stdout)["parity"] == ("Parity" in said) == expected
    damaged = bytearray(stream)
    for start, _ in Layout(stream.index(parity.MAGIC)).data[1:4]:
        damaged[start] ^= 1
    (here / "s.lfp").write_bytes(damaged)
    assert "damaged at frame" in refused("decode", "s.lfp", "part.y4m")
    assert "more damage than its parity" in cli("decode", "s.lfp", "part.y4m", "--salvage", status=3).stderr


def test_verify_does_not_call_a_repaired_file_sound(stream):
    damaged = bytearray(stream)
    damaged[len(damaged) // 2] ^= 1
    assert lfpcodec.verify(io.BytesIO(stream)).frames == 9
    with pytest.raises(StreamError, match="replace the file"):
        lfpcodec.verify(io.BytesIO(damaged))


def test_large_lossless_files_get_it_by_default(monkeypatch):
    monkeypatch.setattr("lfpcodec.encoder.settings.CHEAP_FROM", 9000)
    has_it = [
        parity.MAGIC in encoded(FRAMES[:count], **settings)
        for count, settings in [(9, {}), (1, {}), (9, {"parity": False}), (9, {"low_delay": True})]
    ]
    assert has_it == [True, False, False, False]
    with pytest.raises(SettingsError, match="create_stream"):
        lfpcodec.Encoder(FRAMES[0].video, EncoderSettings(parity=True))


def test_jobs_and_resuming_give_the_same_bytes(small_groups, here):
    def stop(packet):
        if packet.frame.index == 7:
            raise KeyboardInterrupt

    expected, settings = encoded(parity=True), EncoderSettings(**QUICK, parity=True)
    with pytest.raises(KeyboardInterrupt):
        lfpcodec.encode(FRAMES, "s.lfp", settings, on_packet=stop)
    with lfpcodec.open_workers(2) as workers:
        report = lfpcodec.encode(FRAMES, "s.lfp", settings, resume=True, workers=workers, recon="recon.y4m")
    assert report.resumed == 6 and (here / "s.lfp").read_bytes() == expected and expected.count(parity.MAGIC) > 4
    assert_same(read_stream(harmed(expected, 15000, "noise"), start=4), FRAMES[4:])


def test_fuzzed_files_are_repaired_or_reported(small_groups):
    """Half have markers that are forged with right checksums."""
    for seed in range(400):
        chance = random.Random(seed)
        data = chance.randbytes(chance.choice([1, 5000, chance.randrange(1, 12000)]))
        file = protect(data)
        damaged = mutate(file, chance)
        if seed % 2:
            size = chance.choice([0, 1, 5000, 5001, (1 << 32) - 1, chance.randrange(5000)])
            forged = Marker(chance.randrange(3), size, zlib.crc32(b""), chance.randrange(3)).to_bytes()
            at = chance.choice([min(size, len(file)), chance.randrange(len(file))])
            damaged = damaged[:at] + forged + damaged[at + len(forged) :]
        read, faults = unprotect(damaged, chance.choice([io.BytesIO, Pipe]))
        assert len(read) <= len(damaged) + 15000
        assert faults or damaged == file or read != data, seed
        assert faults or read.startswith(data) or data.startswith(read), seed
        RepairingFile(io.BytesIO(damaged), 0, b"", 0).seek(0, io.SEEK_END)

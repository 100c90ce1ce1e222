import io

import pytest
from sources import coded, packets_of, read, samples
from support import Pipe, y4m_bytes

import lfpcodec
from lfpcodec import EncoderSettings, InputError
from lfpcodec.errors import DamagedInputError

FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
FILES = {
    "gif": lambda: coded("gif", "gif", pix_fmt="rgb8"),
    "apng": lambda: coded("apng", "apng", pix_fmt="rgb24"),
    "h264": lambda: coded("h264", "libx264", qp="8"),
    "hevc": lambda: coded("hevc", "libx265", qp="8"),
    "h264 in ts": lambda: coded("mpegts", "libx264", qp="8"),
    "hevc in ts": lambda: coded("mpegts", "libx265", qp="8"),
    "mpeg-2 in ts": lambda: coded("mpegts", "mpeg2video", bf="2"),
    "mpeg-2": lambda: coded("mpeg2video", "mpeg2video"),
    "avi": lambda: coded("avi", "mpeg4"),
    "mjpeg in avi": lambda: coded("avi", "mjpeg", pix_fmt="yuvj420p"),
    "matroska": lambda: coded("matroska", "ffv1"),
    "fragmented mp4": lambda: coded("mp4", "libx264", qp="8", muxer=FRAGMENTS),
    "flv": lambda: coded("flv", "flv"),
    "ivf": lambda: coded("ivf", "libvpx"),
    "nut": lambda: coded("nut", "ffv1"),
}


def frames_before_the_error(file, **options):
    frames = []
    with pytest.raises(DamagedInputError), lfpcodec.open_video(file, **options) as reader:
        frames.extend(reader)
    return frames


@pytest.mark.parametrize("opened", [io.BytesIO, lambda data: io.BufferedReader(Pipe(data))], ids=["file", "pipe"])
@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_gives_its_whole_frames_and_no_other(name, opened):
    data = FILES[name]()
    whole = samples(read(opened(data))[0])
    position, packet = packets_of(data)[8]
    cut = data[: data.index(packet[len(packet) // 2 :][:8], position or 0)]
    frames, reader = read(opened(cut), salvage=True)
    assert len(frames) == 8 and set(samples(frames)) < set(whole) and len(reader.damage) == 1
    assert samples(frames_before_the_error(opened(cut))) == samples(frames)


@pytest.mark.parametrize("kind", ["avi", "asf", "mxf", "vob", "flv", "mpegts"])
def test_a_cut_after_the_last_frame_is_seen(kind):
    data = coded(kind, "flv" if kind == "flv" else "mpeg2video")
    assert len(read(data)[0]) == 12
    assert read(data[: -1500 if kind == "mxf" else -3], salvage=True)[1].damage


@pytest.mark.parametrize("name", ["h264 in ts", "hevc in ts", "mpeg-2 in ts"])
def test_salvage_goes_on_from_the_next_key_frame(name):
    data = FILES[name]()
    whole, position = read(data)[0], packets_of(data)[2][0]
    frames, reader = read(data[:position] + data[position + 188 :], salvage=True)
    times = dict(zip(samples(whole), (frame.pts for frame in whole), strict=True))
    assert [times[picture] for picture in samples(frames)] == [frame.pts for frame in frames]
    assert samples(frames)[-6:] == samples(whole)[-6:] and len(frames) < 12 and reader.damage


@pytest.mark.parametrize(("kind", "codec"), [("mp4", "mpeg4"), ("flv", "flv"), ("asf", "wmv2"), ("gif", "gif")])
def test_a_second_file_at_the_end_is_not_dropped_silently(kind, codec):
    data = coded(kind, codec, pix_fmt="rgb8" if kind == "gif" else "yuv420p")
    frames, reader = read(data * 2, salvage=True)
    assert len(frames) == 24 or (len(frames) == 12 and "another file is joined" in reader.damage[0])


@pytest.mark.parametrize("padding", [bytes(300), b"\r\n<html>"])
def test_a_gif_may_be_padded(padding):
    assert len(read(FILES["gif"]() + padding)[0]) == 12


def test_a_disk_that_fails_is_named():
    class Failing(io.BytesIO):
        is_broken = False

        def read(self, size=-1):
            if self.is_broken:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with lfpcodec.open_video(file := Failing(coded("avi", "rawvideo", 40))) as reader:
        file.is_broken = True
        with pytest.raises(InputError, match="Input/output error"):
            list(reader)


def test_a_change_of_codec_loses_no_frames_silently():
    with pytest.raises(DamagedInputError):
        read(coded("mpegts", "libx264") + coded("mpegts", "mpeg2video"))


@pytest.mark.parametrize(
    ("data", "options"),
    [(FILES["hevc"]()[:400], {}), (y4m_bytes()[:400], {}), (bytes(100), {"size": (16, 16)})],
    ids=["hevc", "y4m", "raw"],
)
@pytest.mark.parametrize("salvage", [False, True])
def test_salvage_is_not_offered_where_it_would_keep_nothing(data, options, salvage):
    with pytest.raises(InputError) as error:
        read(data, salvage=salvage, **options)
    assert not isinstance(error.value, DamagedInputError)


@pytest.mark.parametrize(
    ("data", "options"),
    [(y4m_bytes(), {}), (bytes(range(256)) * 3, {"size": (16, 16), "pix_fmt": "gray"})],
    ids=["y4m", "raw"],
)
def test_a_pipe_that_is_cut_gives_its_whole_frames(data, options):
    whole = samples(read(data, **options)[0])
    assert samples(frames_before_the_error(Pipe(data[:-9]), **options)) == whole[:2]
    assert samples(read(data[:-9], salvage=True, **options)[0]) == whole[:2]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data, at: data[: at + 50] + data[at + 60 :],
        lambda data, at: data[: at + 50] + bytes(10) + data[at + 50 :],
        lambda data, at: data[:at] + b"....." + data[at + 5 :],
    ],
    ids=["lost", "gained", "marker"],
)
@pytest.mark.parametrize("spoilt", [0, 1])
def test_y4m_is_salvaged_around_a_damaged_frame(spoil, spoilt):
    data = y4m_bytes(lines=[""] * 4)
    whole, damaged = samples(read(data)[0]), spoil(data, data.index(b"FRAME") + 582 * spoilt)
    assert samples(read(damaged, salvage=True)[0]) == whole[:spoilt] + whole[spoilt + 1 :]
    assert samples(frames_before_the_error(io.BytesIO(damaged))) == whole[:spoilt]


def test_joined_y4m_files_are_one_video():
    frames, reader = read(y4m_bytes() * 2)
    assert (len(frames), reader.extras) == (6, ["the repeated headers of joined files"])


def test_verify_names_the_damage_of_a_salvaged_source():
    cut, stream = y4m_bytes()[:-9], io.BytesIO()
    with lfpcodec.open_video(io.BytesIO(cut), salvage=True) as reader:
        lfpcodec.encode(reader, stream, EncoderSettings(lossless=True, preset="fast"), threads=1)
    result = lfpcodec.verify(io.BytesIO(stream.getvalue()), io.BytesIO(cut))
    assert (result.frames, result.missing) == (2, ("its damaged part",))

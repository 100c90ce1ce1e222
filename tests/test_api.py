import io
import tracemalloc
from fractions import Fraction

import av
import imageio.v3 as iio
import numpy as np
import pytest
from support import add_sound, assert_same, images, make_frames, pyav_frames, read_stream, shown, write_with_pyav

import lfpcodec
import lfpcodec.imageio_plugin
from lfpcodec import Decoder, Encoder, EncoderSettings, InputError, OutputError, StreamError, VideoFormat

LOSSLESS = EncoderSettings(lossless=True)
VIDEO = VideoFormat.of(24, 16, "yuv420p", 30)
IMAGES = [((9, 13), np.uint8), ((9, 13), np.uint16), ((9, 13, 3), np.uint8), ((9, 13, 4), np.uint16)]


def test_every_exported_name_exists():
    assert all(getattr(lfpcodec, name) for name in lfpcodec.__all__)
    assert {name for names in lfpcodec._EXPORTS.values() for name in names} <= set(lfpcodec.__all__)


@pytest.mark.parametrize(("shape", "dtype"), IMAGES)
def test_images_come_back_through_a_file_object(shape, dtype):
    file, pictures = io.BytesIO(), images(3, shape, dtype)
    report = lfpcodec.encode(pictures, file, LOSSLESS, fps=10)
    assert (report.frames, report.size, report.seconds) == (3, len(file.getvalue()), pytest.approx(0.3))
    np.testing.assert_array_equal([frame.to_ndarray() for frame in read_stream(file.getvalue())], pictures, strict=True)


def test_planes_are_copied_so_a_camera_may_reuse_its_buffers(here):
    frames = make_frames(VIDEO, 5)
    buffers = [np.empty(shape, np.uint8) for shape in VIDEO.geometry.shapes]
    with lfpcodec.create_stream("s.lfp", VIDEO, LOSSLESS) as writer:
        for frame in frames:
            for buffer, plane in zip(buffers, frame.planes, strict=True):
                buffer[:] = plane
            writer.write(buffers)
        assert not (here / "s.lfp").exists()
    with lfpcodec.StreamReader(here / "s.lfp") as reader:
        for frame, expected in zip(reader, frames, strict=True):
            assert_same([frame], [expected])
            frame.planes[0][:] = 0


def test_pyav_frames_go_in_and_come_out(here):
    write_with_pyav("in.mkv", "ffv1", "yuv422p10le", times=[0, 40, 100, 130])
    sources = pyav_frames("in.mkv")
    lfpcodec.encode(sources, "s.lfp", LOSSLESS)
    for source, frame in zip(sources, lfpcodec.StreamReader("s.lfp"), strict=True):
        copy = frame.to_av()
        assert (copy.format.name, copy.time, frame.time) == ("yuv422p10le", source.time, source.time)
        np.testing.assert_array_equal(copy.to_ndarray(), source.to_ndarray())
    with pytest.raises(OutputError, match="exists"):
        lfpcodec.encode(sources, "s.lfp")
    with pytest.raises(InputError, match="frame 1: its timestamp, 100, isn't after"):
        lfpcodec.encode(sources[::-1], io.BytesIO())


def test_yuv_becomes_rgb_by_its_colour_tags():
    red = [np.full((2, 2), sample, np.uint8) for sample in (63, 102, 240)]  # in BT.709, limited range
    video = VideoFormat(VideoFormat.of(2, 2, "yuv444p").geometry, color_matrix=1)
    assert abs(lfpcodec.Frame(tuple(red), video).to_ndarray().astype(int) - (255, 0, 0)).max() <= 1


def test_decode_and_verify_take_file_objects():
    stream, output = io.BytesIO(b"other data"), io.BytesIO()
    stream.seek(10)
    lfpcodec.encode(make_frames(VIDEO, 4), stream, EncoderSettings(lossless=True, keyint=2))
    stream.seek(10)
    assert lfpcodec.decode(stream, output).frames == 4
    stream.seek(10)
    assert lfpcodec.verify(stream, io.BytesIO(output.getvalue())) == lfpcodec.Verification(4, 0, ())
    stream.seek(10)
    assert [frame.index for frame in lfpcodec.StreamReader(stream, start=3)] == [3]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (np.zeros((16, 24, 3), np.uint8), "is 24x16 gbrp, in a video of 24x16 yuv420p"),
        ([np.zeros((16, 24), np.uint8)], "is 24x16 gray"),
        ([np.zeros(shape) for shape in VIDEO.geometry.shapes], "must be integers, not float64"),
        ([np.full(shape, 256) for shape in VIDEO.geometry.shapes], "a sample is 256"),
        ([np.full(shape, -1) for shape in VIDEO.geometry.shapes], "a sample is -1"),
        (np.zeros((3, 16, 24), np.uint8), "an image must be"),
        (av.VideoFrame(24, 18), "is 24x18 yuv420p"),
        (None, "not NoneType"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(frame, cause):
    with pytest.raises(InputError, match=f"frame 0: .*{cause}"):
        Encoder(VIDEO).encode(frame)


def test_a_reader_at_another_rate_is_still_protected_and_reported(here):
    write_with_pyav("in.mkv", "ffv1", "yuv420p", prepare=add_sound)
    with lfpcodec.open_video("in.mkv") as reader, pytest.raises(OutputError, match="is an input"):
        lfpcodec.encode(reader, "in.mkv", fps=10, overwrite=True)
    with lfpcodec.open_video("in.mkv") as reader:
        report = lfpcodec.encode(reader, "s.lfp", LOSSLESS, fps=10)
    assert (report.left_out, report.video.frame_rate) == (("sound",), 10)


def test_a_change_of_depth_between_images_is_refused():
    with pytest.raises(InputError, match="uint8"):
        lfpcodec.encode([np.zeros((4, 4), np.uint16), np.zeros((4, 4), np.uint8)], io.BytesIO())


def test_in_low_delay_each_frame_comes_straight_through():
    encoder = Encoder(VIDEO, EncoderSettings(low_delay=True))
    decoder = Decoder(encoder.header)
    assert decoder.video.frame_rate == Fraction(30)
    for frame in make_frames(VIDEO, 4):
        (packet,) = encoder.encode(frame)
        assert_same(decoder.decode(packet.data), [packet.frame])
    assert encoder.flush() == [] and decoder.decode(encoder.end()) == []


def test_the_packets_are_the_stream():
    encoder, file = Encoder(VIDEO), io.BytesIO()
    packets = [packet for frame in make_frames(VIDEO, 7) for packet in encoder.encode(frame)] + encoder.flush()
    lfpcodec.encode(make_frames(VIDEO, 7), file)
    assert encoder.header + b"".join(packet.data for packet in packets) + encoder.end() == file.getvalue()
    decoder = Decoder(encoder.header)
    assert_same([frame for packet in packets for frame in decoder.decode(packet.data)], shown(packets))


@pytest.mark.parametrize("lost", [[0], [1], [2], [0, 1, 2]])
def test_a_live_decoder_recovers_at_the_next_key_frame(lost):
    encoder = Encoder(VIDEO, EncoderSettings(low_delay=True, keyint=3))
    packets = [packet for frame in make_frames(VIDEO, 6) for packet in encoder.encode(frame)]
    decoder, frames = Decoder(encoder.header), []
    for number, packet in enumerate(packets):
        if number < lost[0] or number >= 3:
            frames += decoder.decode(packet.data)
        elif number not in lost:
            with pytest.raises(StreamError):
                decoder.decode(packet.data)
    assert_same(frames, shown(packets[: lost[0]] + packets[3:]))


def test_a_clip_is_never_held_whole(here):
    def peak(count):
        frames = (np.full((64, 64), index % 2, np.uint8) for index in range(count))
        tracemalloc.start()
        lfpcodec.encode(frames, "s.lfp", EncoderSettings(low_delay=True, preset="fast"), overwrite=True, threads=1)
        lfpcodec.decode("s.lfp", "out.y4m", overwrite=True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(120) - peak(40) < 80 * 64 * 64 / 2


@pytest.mark.parametrize(("shape", "dtype"), IMAGES)
def test_imageio_reads_what_it_writes(shape, dtype, here):
    pictures = images(5, shape, dtype)
    iio.imwrite("s.lfp", pictures, lossless=True, fps=12, keyint=2)
    np.testing.assert_array_equal(iio.imread("s.lfp"), pictures, strict=True)
    np.testing.assert_array_equal(list(iio.imiter("s.lfp")), pictures)
    np.testing.assert_array_equal([iio.imread("s.lfp", index=index) for index in (3, -1)], pictures[3:])
    properties = iio.improps("s.lfp")
    assert (properties.shape, properties.dtype, iio.immeta("s.lfp")["fps"]) == (pictures.shape, dtype, 12)
    with pytest.raises(IndexError):
        iio.imread("s.lfp", index=5)


def test_imageio_takes_bytes_single_images_and_repeated_writes(here):
    pictures = images(3, (9, 13, 3))
    data = iio.imwrite("<bytes>", pictures[0], extension=".lfp", lossless=True)
    np.testing.assert_array_equal(iio.imread(data, extension=".lfp"), pictures[:1])
    with iio.imopen("s.lfp", "w") as file:
        for picture in pictures:
            file.write(picture, lossless=True)
    np.testing.assert_array_equal(iio.imread("s.lfp"), pictures)


def test_a_failed_imageio_write_harms_nothing(here):
    (here / "s.lfp").write_bytes(b"precious")
    with pytest.raises(InputError):
        iio.imwrite("s.lfp", [images(1)[0], images(1, (8, 8))[0]])
    assert [path.read_bytes() for path in here.iterdir()] == [b"precious"]

"""What a container holds is kept, or named in `extras`, which `verify` lists."""

import io
import struct

import av
import pytest
from PIL import Image
from sources import coded, read, remuxed
from support import add_sound, images, write_with_pyav


@pytest.mark.parametrize(
    ("kind", "codec"),
    [
        ("mp4", "libx265"),
        ("mov", "mpeg4"),
        ("matroska", "ffv1"),
        ("webm", "libvpx-vp9"),
        ("mpegts", "libx264"),
        ("mpegts", "mpeg2video"),
        ("mpeg", "mpeg1video"),
        ("ogg", "libvpx"),
        ("nut", "rawvideo"),
    ],
)
def test_an_ordinary_file_holds_nothing_else(kind, codec):
    frames, reader = read(coded(kind, codec))
    assert (len(frames), reader.extras, reader.notes) == (12, [], [])


def h264(**parameters):
    return coded("h264", "libx264", 3, **{"x264-params": ":".join(f"{k}={v}" for k, v in parameters.items())})


def with_clean_aperture():
    data = bytearray(coded("mov", "libx264"))
    header = data.rindex(b"moov")
    place = data.index(b"avcC", header) - 4
    for box in b"moov trak mdia minf stbl stsd avc1".split():
        at = data.index(box, header) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + 40).to_bytes(4)
    return bytes(data[:place] + struct.pack(">I4s8I", 40, b"clap", 80, 1, 16, 1, 0, 1, 0, 1) + data[place:])


def tagged(kind, **tags):
    return remuxed(coded("mp4", "libx264"), kind, prepare=lambda _, track: track.metadata.update(tags))


def with_a_role(_, track):
    track.disposition = av.stream.Disposition.comment


def with_a_service(output, _):
    output.metadata["service_name"] = "News"


def with_a_profile():
    first, *rest = map(Image.fromarray, images(3))
    first.save(file := io.BytesIO(), "PNG", save_all=True, append_images=rest, icc_profile=bytes(200))
    return file.getvalue()


CASES = {
    "changes of aspect ratio": lambda: h264(sar="1/1") + h264(sar="4/3"),
    "changes of colour range": lambda: h264(fullrange="off", colormatrix="bt709") + h264(fullrange="on"),
    "changes of colour tags": lambda: h264(colormatrix="bt709") + h264(colormatrix="smpte170m"),
    "changes of field order": lambda: h264(tff=1) + h264(),
    "changes of chroma siting": lambda: h264(chromaloc=2) + h264(chromaloc=1),
    "the exact chroma siting": lambda: h264(chromaloc=4),
    "the clean aperture (cropping)": with_clean_aperture,
    "frames that an edit list hides": lambda: remuxed(coded("mp4", "libx264"), "mp4", shift=-0.12),
    "palette indices": lambda: coded("gif", "gif", pix_fmt="rgb8"),
    "metadata (language)": lambda: tagged("matroska", language="fra"),
    "metadata (handler_name)": lambda: tagged("mp4", handler_name="Camera 3"),
    "metadata (service_name)": lambda: remuxed(coded("mp4", "libx264"), "mpegts", prepare=with_a_service),
    "the track's role (comment)": lambda: remuxed(coded("mp4", "libx264"), "matroska", prepare=with_a_role),
    "each picture's timecode": lambda: coded("mpeg2video", "mpeg2video", gop_timecode="01:00:00:00"),
    "a stereo layout": lambda: h264(**{"frame-packing": 3}),
    "HDR metadata": lambda: h264(cll="1000,400"),
    "user data (SEI)": lambda: h264().replace(b"x264 - core", b"camera no.3"),
    "a box of other data (uuid)": lambda: coded("mp4", "libx264") + b"\0\0\0\x1cuuid" + bytes(20),
    "data after the end": lambda: coded("avi", "ffv1") + b"a trailer",
    "whatever else the MXF container holds": lambda: coded("mxf", "mpeg2video"),
    "an ICC profile": with_a_profile,
}


@pytest.mark.parametrize("extra", CASES)
def test_what_is_not_kept_is_named(extra):
    assert extra in read(CASES[extra]())[1].extras


@pytest.mark.parametrize(("location", "siting"), [(0, "left"), (1, "center"), (2, "top-left")])
def test_the_siting_is_the_files_own(location, siting):
    reader = read(h264(chromaloc=location))[1]
    assert (reader.video.chroma_siting, reader.extras) == (siting, [])


def test_a_track_that_begins_late_is_named(here):
    write_with_pyav("late.ts", "libx264", "yuv420p", prepare=add_sound)
    assert (
        "a data track"
        in read(coded("mpegts", "libx264", size=(48, 32)) * 16 + (here / "late.ts").read_bytes())[1].extras
    )

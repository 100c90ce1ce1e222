"""Lossless and near-lossless coding of whole frames."""

import hashlib
import io
from dataclasses import replace

import av
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift
from support import assert_same, read_stream

import lfpcodec
from lfpcodec import EncoderSettings, Frame, VideoFormat
from lfpcodec.coding.lossless.design import DESIGNS
from lfpcodec.coding.lossless.guides import KINDS
from lfpcodec.coding.lossless.learner import table_name
from lfpcodec.coding.lossless.network import weight_count
from lfpcodec.coding.parameters import CodingParameters
from lfpcodec.coding.picture import to_picture
from lfpcodec.coding.profile import choose_profile
from lfpcodec.decoder.lossless.frames import LosslessLoop, Scan
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.lossless import segment as segments
from lfpcodec.encoder.lossless.segment import LosslessSegment
from lfpcodec.errors import ModelError, StreamError
from lfpcodec.fields import blob
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model
from lfpcodec.predictors.base import Predictor, PredictorState
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.video.geometry import Geometry

GREY, YUV420, YUV422, FULL = ((0, 0),), ((0, 0), (1, 1), (1, 1)), ((0, 0), (0, 1), (0, 1)), ((0, 0),) * 3
LAYOUTS = [GREY, YUV420, YUV422, FULL, ((0, 0), (0, 2), (0, 2)), ((0, 0), (2, 2), (2, 2)), (*YUV420, (0, 0)), GREY * 2]
SMALL = Geometry(96, 64, 8, YUV420)


def new_toolkit(geometry, preset="medium", max_error=0, predictor_only=False, predictor=None, model=None, threads=1):
    profile = choose_profile(2, CodingParameters(preset, max_error, predictor_only))
    models = {name: model or shipped_model(name) for name in profile.models}
    return Toolkit(geometry, profile, predictor or load_predictor("previous"), models, threads)


def new_coder(*arguments, **options):
    return LosslessLoop(new_toolkit(*arguments, **options))


def encode(geometry, frames, **options):
    segment = LosslessSegment(new_toolkit(geometry, **options))
    return [next(segment.push(index, planes)) for index, planes in enumerate(frames)]


def round_trip(geometry, frames, **options):
    """Checks the decoder against the encoder and the source, and returns the size of each payload."""
    decoder, coded = new_coder(geometry, **options), encode(geometry, frames, **options)
    for index, (source, frame) in enumerate(zip(frames, coded, strict=True)):
        decoded = decoder.decode(index, frame.payload)
        for original, expected, plane in zip(source, frame.reconstruction, decoded, strict=True):
            np.testing.assert_array_equal(plane, expected, strict=True)
            assert plane.dtype == original.dtype and plane.max() <= geometry.peak
            assert np.abs(plane.astype(int) - original).max() <= options.get("max_error", 0)
    return np.array([len(frame.payload) for frame in coded])


def as_samples(geometry, planes):
    dtype = np.uint8 if geometry.bit_depth == 8 else np.uint16
    return tuple(np.rint(plane).clip(0, geometry.peak).astype(dtype) for plane in planes)


def scene(geometry, count=4, speed=1.3, noise=1.0, contrast=30, seed=0):
    """A noisy texture that pans by `speed` samples a frame. Levels are those of 8 bits."""
    random, gain = np.random.default_rng(seed), 1 << (geometry.bit_depth - 8)
    texture = gaussian_filter(random.normal(size=geometry.shapes[0]), 1.2, mode="wrap") * 4 * contrast
    frames = []
    for time in range(count):
        luma = shift(texture, (0.4 * speed * time, speed * time), mode="grid-wrap")
        planes = [luma[:: 1 << down, :: 1 << across] / (1 + n) for n, (down, across) in enumerate(geometry.subsampling)]
        frames.append(as_samples(geometry, [gain * (128 + p + random.normal(0, noise, p.shape)) for p in planes]))
    return frames


def interlace(fields, later_row=1):
    for frame, later in zip(fields[::2], fields[1::2], strict=True):
        for plane, other in zip(frame, later, strict=True):
            plane[later_row::2] = other[later_row::2]
    return fields[::2]


def awkward_plane(random, shape, peak, last):
    rows, columns = np.indices(shape)
    choices = [
        random.integers(0, peak + 1, shape),
        random.integers(0, 2, shape) * peak,
        np.full(shape, random.choice([0, peak, peak // 3])),
        (rows + columns) % 2 * peak,
        (rows * 3 + columns * 5) * (peak // 255) % (peak + 1),
        random.choice(random.integers(0, peak + 1, 5), shape),
        np.where(random.random(shape) < 0.02, peak - last, last),
        np.roll(last, 3, axis=1) + random.integers(-2, 3, shape),
        last,
    ]
    return choices[random.integers(len(choices))]


@pytest.mark.parametrize("seed", range(60))
def test_any_size_depth_and_content_comes_back(seed):
    random = np.random.default_rng(seed)
    width, height = (int(random.choice([1, 2, 3, 17, random.integers(1, 70), random.integers(30, 70)])) for _ in "xy")
    geometry = Geometry(width, height, int(random.choice([8, 8, 9, 10, 12, 15, 16, 16])), LAYOUTS[seed % len(LAYOUTS)])
    frames = scene(geometry, 1, contrast=60, seed=seed) if seed % 2 else []
    while len(frames) < 4:
        last = frames[-1] if frames else [np.zeros(shape) for shape in geometry.shapes]
        frames.append(
            as_samples(geometry, [awkward_plane(random, p.shape, geometry.peak, p.astype(int)) for p in last])
        )
    round_trip(
        geometry,
        frames,
        preset=list(DESIGNS)[seed % 3],
        max_error=int(random.choice([0, 0, 0, 1, 2, 7, 255])),
        predictor_only=seed % 7 == 0,
        predictor=load_predictor("flow" if seed % 5 == 0 else "previous"),
    )


@pytest.mark.parametrize("size", [(281, 151), (35, 1301), (2600, 17)])
def test_threads_change_nothing_in_frames_of_several_tiles(size):
    geometry = Geometry(*size, 8, YUV420)
    frames = scene(geometry, 2)
    alone, shared = (encode(geometry, frames, preset="fast", threads=threads) for threads in (1, 3))
    assert [frame.payload for frame in alone] == [frame.payload for frame in shared]
    round_trip(geometry, frames, preset="fast", threads=2)


@pytest.mark.parametrize(
    ("preset", "depth", "max_error", "digest"),
    [("fast", 8, 0, "76c678b377d3"), ("medium", 10, 2, "f66fd9cff60a"), ("slow", 16, 0, "138fc65905a9")],
)
def test_every_platform_writes_the_same_bytes(preset, depth, max_error, digest):
    """The frames and the weights are made in integers, so only a change to the format may change the digests."""
    numbers = np.arange(weight_count(DESIGNS[preset].widths), dtype=np.int64)
    parts = {"weights": (numbers**2 * 7919 % 401 - 200).astype(np.int16), "powers": np.ones(len(numbers), np.int8)}
    model = Model.build(tables={f"{table_name(kind)}.{name}": part for kind in KINDS for name, part in parts.items()})
    geometry, frames = Geometry(53, 38, depth, YUV420), []
    for time in range(3):
        grids = (np.indices(shape, np.int64) for shape in geometry.shapes)
        planes = [(abs((x + time) * y % 200 - 100) << depth - 7) + (x * x + y + time) ** 3 % 7 for y, x in grids]
        frames.append(as_samples(geometry, planes))
    data = b"".join(
        frame.payload for frame in encode(geometry, frames, preset=preset, max_error=max_error, model=model)
    )
    assert len(data) < 2.5 * geometry.frame_bytes
    assert hashlib.sha256(data).hexdigest()[:12] == digest


@pytest.mark.parametrize(("pix_fmt", "depth"), [("yuv420p", 8), ("gray10le", 10), ("gray16le", 16)])
def test_noise_grows_by_under_one_percent(pix_fmt, depth):
    video, random, file = VideoFormat.of(128, 96, pix_fmt, 25), np.random.default_rng(0), io.BytesIO()
    noise = ([random.integers(0, 1 << depth, shape) for shape in video.geometry.shapes] for _ in range(3))
    frames = [Frame(as_samples(video.geometry, planes), video, index) for index, planes in enumerate(noise)]
    lfpcodec.encode(frames, file, EncoderSettings(lossless=True, preset="fast"), threads=1)
    assert len(file.getvalue()) < 1.01 * 3 * sum(plane.size for plane in frames[0].planes) * depth / 8
    assert_same(read_stream(file.getvalue()), frames)


@pytest.mark.parametrize("max_error", [0, 2])
def test_repeated_frames_cost_next_to_nothing(max_error):
    frames = scene(SMALL)
    plain = round_trip(SMALL, frames, max_error=max_error)
    doubled = round_trip(SMALL, [frame for frame in frames for _ in range(2)], max_error=max_error)
    assert doubled[1::2].max() <= 4
    assert doubled[::2].sum() < 1.01 * plain.sum()


def test_black_bars_cost_next_to_nothing():
    frames, boxed = scene(SMALL), replace(SMALL, width=128, height=112)
    bars = [(((24, 24), (16, 16)), 16), *[(((12, 12), (8, 8)), 128)] * 2]
    padded = [tuple(np.pad(p, w, constant_values=v) for p, (w, v) in zip(frame, bars, strict=True)) for frame in frames]
    assert round_trip(boxed, padded).sum() < 1.03 * round_trip(SMALL, frames).sum()


def test_still_and_flat_areas_inside_the_picture_are_cheap():
    geometry = Geometry(192, 128, 8, GREY)
    frames = scene(geometry)
    whole = round_trip(geometry, frames)[1:].sum()
    for (plane,) in frames:
        plane[:, 1:96], plane[:, 96:-1] = frames[0][0][:, 1:96], 235
    assert round_trip(geometry, frames)[1:].sum() < 0.05 * whole  # the two outer columns still move


@pytest.mark.parametrize(("depth", "gain"), [(10, 4), (16, 257), (10, 1023 / 255), (8, 255 / 219)])
@pytest.mark.parametrize("max_error", [0, 1])
def test_unused_levels_are_not_paid_for(depth, gain, max_error):
    frames = [tuple(plane.clip(0, 219) for plane in frame) for frame in scene(SMALL, contrast=20)]
    geometry = replace(SMALL, bit_depth=depth)
    stretched = [as_samples(geometry, [plane * float(gain) for plane in frame]) for frame in frames]
    assert round_trip(geometry, stretched, max_error=max_error).sum() < 1.025 * round_trip(SMALL, frames).sum()


def test_each_allowed_error_saves_more():
    frames = scene(SMALL, noise=3)
    bits = [8 * round_trip(SMALL, frames, max_error=n).sum() / (4 * SMALL.frame_bytes) for n in (0, 1, 3)]
    assert bits[1] < bits[0] - 1.3 and bits[2] < bits[1] - 0.8


def test_fast_motion_is_followed():
    geometry = Geometry(160, 128, 8, GREY)
    sizes = round_trip(geometry, scene(geometry, speed=7.7, noise=0.3, contrast=50))
    assert sizes[-1] < 0.7 * sizes[0]


def test_small_things_that_move_apart_get_their_own_vectors(monkeypatch):
    geometry = Geometry(128, 96, 8, GREY)
    left, right = (scene(geometry, speed=speed, noise=0.3, seed=seed) for seed, speed in enumerate((1.3, -1.3)))
    frames = [(np.where(np.arange(128) // 24 % 2, a, b),) for (a,), (b,) in zip(left, right, strict=True)]
    fine = round_trip(geometry, frames)[1:].sum()
    monkeypatch.setattr("lfpcodec.encoder.lossless.motion._FINE_TOLL", np.inf)
    assert fine < 0.98 * round_trip(geometry, frames)[1:].sum()


def test_later_planes_use_the_earlier_ones():
    geometry = replace(SMALL, subsampling=FULL, rgb=True)
    frames = scene(replace(SMALL, subsampling=GREY), noise=4)
    tinted = [as_samples(geometry, [plane + offset for offset in (0.0, 9.0, -7.0)]) for (plane,) in frames]
    assert round_trip(geometry, tinted).sum() < 1.4 * round_trip(replace(SMALL, subsampling=GREY), frames).sum()


@pytest.mark.parametrize("predictor_only", [False, True])
def test_a_good_predictor_saves_bits(predictor_only):
    frames = scene(SMALL, noise=4)

    class Oracle(Predictor, PredictorState):
        def start(self, geometry, preset="slow", threads=1):
            return self

        def observe(self, index, picture):
            np.testing.assert_array_equal(picture[0], to_picture(frames[index], 8)[0])

        def predict(self, index):
            return to_picture(frames[index], 8)

    helped = round_trip(SMALL, frames, predictor=Oracle("oracle"), predictor_only=predictor_only)
    assert helped[-1] < 0.25 * round_trip(SMALL, frames, predictor_only=predictor_only)[-1]


@pytest.mark.parametrize("preset", DESIGNS)
def test_interlaced_ten_bit_video_beats_ffv1(preset):
    geometry = Geometry(128, 96, 10, YUV422)
    frames = interlace(scene(geometry, 8, noise=0.4))
    ffv1 = av.CodecContext.create("ffv1", "w")
    ffv1.width, ffv1.height, ffv1.pix_fmt, ffv1.options = 128, 96, "yuv422p10le", {"coder": "1"}
    packets = []
    for frame in frames:
        picture = av.VideoFrame(128, 96, "yuv422p10le")
        for target, plane in zip(picture.planes, frame, strict=True):
            target.update(np.pad(plane, ((0, 0), (0, target.line_size // 2 - plane.shape[1]))))
        packets += ffv1.encode(picture)
    assert round_trip(geometry, frames, preset=preset).sum() < 0.85 * sum(p.size for p in packets + ffv1.encode(None))


@pytest.mark.parametrize(("later_row", "scan"), [(1, Scan.TOP_FIRST), (0, Scan.BOTTOM_FIRST)])
def test_interlaced_motion_is_coded_as_fields_in_their_order(later_row, scan, monkeypatch):
    geometry = Geometry(128, 96, 10, YUV422)
    frames = interlace(scene(geometry, 12, speed=3.3, noise=0.4), later_row)
    assert segments.choose_scan(frames[1][0], frames[0][0], Scan.WHOLE) == scan
    chosen = round_trip(geometry, frames).sum()
    monkeypatch.setattr(segments, "choose_scan", lambda *_: Scan.WHOLE)
    assert chosen < 0.98 * round_trip(geometry, frames).sum()


@pytest.mark.parametrize("noise", [1, 30])
def test_progressive_frames_are_coded_whole(noise):
    (first, *_), (second, *_) = scene(SMALL, 2, speed=5, noise=noise)
    assert segments.choose_scan(second, first, Scan.WHOLE) == Scan.WHOLE


@pytest.mark.parametrize("seed", range(12))
def test_any_series_of_scans_comes_back(seed, monkeypatch):
    random = np.random.default_rng(seed)
    geometry = Geometry(int(random.integers(1, 50)), 8 * int(random.integers(1, 5)), 8, LAYOUTS[seed % len(LAYOUTS)])
    monkeypatch.setattr(segments, "choose_scan", lambda *_: Scan(random.integers(3)))
    frames = scene(geometry, 4)
    predictor = load_predictor("flow" if seed % 4 == 0 else "previous")
    round_trip(geometry, frames + frames[::-1], preset=list(DESIGNS)[seed % 3], max_error=seed % 2, predictor=predictor)


@pytest.mark.parametrize("pictures", [2, 5, 16])
def test_pictures_that_come_back_by_turns_cost_next_to_nothing(pictures):
    frames = [scene(SMALL, 1, seed=seed)[0] for seed in range(pictures)]
    assert round_trip(SMALL, frames * 3, preset="fast")[pictures:].max() <= 8


def test_channels_by_turns_cost_what_they_do_apart():
    channels = [scene(SMALL, 5, speed=0.3, seed=seed) for seed in range(3)]
    mixed = round_trip(SMALL, [frame for frames in zip(*channels, strict=True) for frame in frames])
    assert mixed[3:].sum() < 1.03 * sum(round_trip(SMALL, frames)[1:].sum() for frames in channels)


def test_a_slide_returns_after_a_long_noisy_one():
    slide, other = scene(SMALL, 1, seed=1), scene(SMALL, 40, speed=0, seed=2)
    assert round_trip(SMALL, slide + other + slide, preset="fast")[-1] <= 8


def test_samples_that_often_repeat_a_neighbour_are_cheap():
    geometry, random = Geometry(128, 96, 8, GREY), np.random.default_rng(0)
    frames = [(random.integers(0, 256, (96, 128)).astype(np.uint8),) for _ in range(4)]
    for (plane,) in frames:
        for row in range(1, 96):
            plane[row] = np.where(random.random(128) < 0.7, plane[row - 1], plane[row])
    entropy = 0.3 * 8 + 0.88
    assert 8 * round_trip(geometry, frames, preset="fast")[-1] < 1.25 * entropy * geometry.frame_bytes


@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_learning_stays_stable_on_pages_of_text(preset):
    """Only the corners change between pages, so long runs of certain samples alternate with surprises."""
    random, frames = np.random.default_rng(1), []
    glyphs = (gaussian_filter(random.random((30, 12, 8)), (0, 0.7, 0.7)) > 0.55) * random.integers(
        150, 230, (30, 12, 8)
    )
    glyphs[:12] = 0
    for time in range(33):
        if time % 4 == 0:
            text = random.integers(0, 30, (16, 40)) * (np.arange(40) < random.integers(0, 40, (16, 1)))
        page = 20 + glyphs[text].transpose(0, 2, 1, 3).reshape(192, 320).astype(np.uint8)
        page[0, 0] = page[-1, -1] = time
        frames.append((page,))
    first, *later = (len(frame.payload) for frame in encode(Geometry(320, 192, 8, GREY), frames, preset=preset)[::4])
    assert np.mean(later[-4:]) < 1.5 * first


def test_any_payload_gives_valid_samples_or_an_error():
    geometry, random, outcomes = Geometry(37, 22, 10, YUV420), np.random.default_rng(0), set()
    frames = [tuple(plane & 1020 for plane in frame) for frame in scene(geometry, 2, contrast=4)]
    payloads = [frame.payload for frame in encode(geometry, frames, preset="fast")]
    for trial in range(150):
        decoder, damaged = new_coder(geometry, "fast", max_error=trial % 2), [bytearray(data) for data in payloads]
        data = damaged[random.integers(2)]
        if trial % 3:
            data[random.integers(len(data) if trial % 3 == 1 else data[0] + 1)] ^= 1 << random.integers(8)
        else:
            data[: data[0] + 1] = blob(random.bytes(random.integers(40)))
        try:
            for index, data in enumerate(damaged):
                planes = decoder.decode(index, bytes(data))
                assert tuple(plane.shape for plane in planes) == geometry.shapes
                assert max(plane.max() for plane in planes) <= geometry.peak
            outcomes.add("decoded")
        except StreamError:
            outcomes.add("refused")
    assert outcomes == {"decoded", "refused"}


@pytest.mark.parametrize("contrast", [0, 30])  # a flat frame has no tiles
def test_data_after_the_last_tile_is_refused(contrast):
    (frame,) = encode(SMALL, scene(SMALL, 1, noise=0, contrast=contrast), preset="fast")
    with pytest.raises(StreamError, match="after its last tile"):
        new_coder(SMALL, "fast").decode(0, frame.payload + b"\0")


@pytest.mark.parametrize("name", ["lossless-fast", "syntax", "lossless-0.1"])
def test_the_wrong_model_is_refused(name):
    with pytest.raises(ModelError, match="isn't one for lossless coding"):
        encode(SMALL, scene(SMALL, 1), model=shipped_model(name))


def test_a_format_1_network_of_the_same_shape_is_refused():
    with pytest.raises(ModelError, match="train it again"):
        encode(SMALL, scene(SMALL, 1), preset="fast", model=shipped_model("lossless-fast-0.1"))


def test_a_changed_floating_point_mode_is_refused():
    torch, frames = pytest.importorskip("torch"), scene(SMALL, 1)
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor can't flush subnormals")
    try:
        with pytest.raises(ModelError, match="floating-point mode"):
            encode(SMALL, frames)
    finally:
        torch.set_flush_denormal(False)

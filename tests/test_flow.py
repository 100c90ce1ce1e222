"""The `flow` predictor: its kernels against plain numpy, its results on known motion, and its training."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from footage import panning, run, write_footage, write_grey
from scipy import ndimage

from lfpcodec.coding.filters.blending import blend
from lfpcodec.coding.inter.interpolation import TAPS
from lfpcodec.coding.picture import PEAK
from lfpcodec.errors import LfpError, ModelError
from lfpcodec.inference.model import Model
from lfpcodec.inference.network import Convolution, Network, Value
from lfpcodec.inference.store import shipped_model
from lfpcodec.predictors.flow.adaptation import MotionAdaptation, SampleAdaptation
from lfpcodec.predictors.flow.networks import BLENDS, REFINEMENTS
from lfpcodec.predictors.flow.planes import blur, make_source, warp_densely
from lfpcodec.predictors.flow.predictor import FlowPredictor
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.training.recipes import TrainingSettings
from lfpcodec.training.run import train
from lfpcodec.training.trainers.flow import blend_networks
from lfpcodec.training.weights import fill, load_tensors, save_tensors, weights_path
from lfpcodec.video.geometry import Geometry

PRESETS = ("fast", "medium", "slow")
MIXED_ORDER = (1, 2, 3, 4, 8, 6, 5, 7, 9, 10, 13, 11, 12)
"""Frames ahead at several distances, and between others, in the middle and off it."""


def noise(shape, limit, seed=0):
    """The same integers with any version of numpy."""
    return np.frombuffer(hashlib.shake_256(bytes([seed])).digest(2 * int(np.prod(shape))), "<u2").reshape(shape) % limit


def linear(inputs, outputs, stride=1):
    weight = noise((outputs, inputs, 1, 1), 9).astype(np.int8) - 4
    layer = Convolution((0,), weight, np.zeros(outputs, np.int32), np.full(outputs, 6, np.int8), 128, stride)
    return Network((Value(inputs),), (layer,), (1,))


def arbitrary_model(**changes):
    networks = {name: linear(*channels) for name, channels in (BLENDS | REFINEMENTS).items()} | changes
    return Model.build(networks={name: network for name, network in networks.items() if network})


def guesses(state, pictures, order):
    state.observe(0, pictures[0])
    results = {}
    for index in order:
        results[index] = state.predict(index)
        state.observe(index, pictures[index])
    return results


def film(positions, rows=64, columns=96):
    """Grey pictures of a texture that is moved to each (y, x) in turn."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 160)), 1.5, mode="wrap")
    spectrum = np.fft.fft2(8192 + 2000 * texture / texture.std())
    moved = (np.fft.ifft2(ndimage.fourier_shift(spectrum, position)).real for position in positions)
    return [(plane[:rows, :columns].round().clip(0, PEAK).astype(np.int16),) for plane in moved]


def psnr_of(preset, pictures, order, scored):
    """Away from the edges, where new content comes in."""
    rows, columns = pictures[0][0].shape
    results = guesses(load_predictor("flow").start(Geometry(columns, rows, 14, ((0, 0),)), preset), pictures, order)
    errors = np.array([results[index][0] - pictures[index][0] for index in scored], float)[:, 16:-16, 16:-16]
    return 10 * np.log10(PEAK**2 / (np.mean(errors**2) + 1))


@pytest.mark.parametrize("vector", [(0, 0), (16, -48), (-400, 1008), (-(1 << 18), 1 << 18)])
def test_a_dense_warp_is_a_separable_filter(vector):
    plane = noise((16, 32), PEAK + 1).astype(np.int16)
    expected = plane.astype(int)
    for axis, shift in enumerate(vector):
        places = np.arange(plane.shape[axis]) + (shift >> 8) - 3
        taps = enumerate(TAPS[shift >> 4 & 15])
        expected = (sum(tap * expected.take(places + step, axis, mode="clip") for step, tap in taps) + 128) >> 8
    warped = warp_densely(make_source(plane), np.tile(np.int32(vector), (2, 4, 1)))
    assert np.array_equal(warped, expected.clip(0, PEAK))


@pytest.mark.parametrize(("down", "across"), [(0, 1), (1, 0), (0, 4), (4, 0)])
@pytest.mark.parametrize("columns", [16, 48])
def test_blurs_repeat_the_edges(down, across, columns):
    plane = noise((4, columns), PEAK + 1).astype(np.int16)
    taps = np.zeros((2 * down + 1, 2 * across + 1), int)
    taps[0, 0], taps[down, across], taps[-1, -1] = 1, 2, 1
    blur(plane, down, across, out := np.empty_like(plane))
    assert np.array_equal(out, (ndimage.correlate(plane.astype(int), taps, mode="nearest") + 2) >> 2)


@pytest.mark.parametrize("subsampling", [(0, 0), (1, 1), (0, 2), (2, 1)])
def test_a_blend_interpolates_weights_as_training_does(subsampling):
    codes, shape = noise((4, 16, 3), 256).astype(np.uint8), (16 >> subsampling[0], 64 >> subsampling[1])
    stack = 8000 + noise((3, *shape), 500, seed=1).astype(np.int16)
    weights = torch.tensor((codes - 128.0) / 64).permute(2, 0, 1)[None]
    weights = torch.nn.functional.interpolate(weights, shape, mode="bilinear")[0].numpy()
    (blended,) = blend([stack], (subsampling,), codes)
    assert np.abs(blended - stack[0] - (weights * (stack - stack[0])).sum(axis=0)).max() < 1.5


@pytest.mark.parametrize("rows", [4, 40])
def test_adaptation_finds_each_regions_weights(rows):
    adaptation, random = SampleAdaptation((rows, 96)), np.random.default_rng(0)
    for _ in range(10):
        blended, *planes = random.integers(6000, 10000, (20, rows, 96), dtype=np.int16)
        truth = np.hstack([(planes[3][:, :48] + blended[:, :48]) // 2, planes[7][:, 48:]])
        corrected = adaptation.correct(blended, np.stack(planes[:16]), planes[16:])
        adaptation.learn(truth)
    for region in (np.s_[:, :32], np.s_[:, 64:]):
        assert np.std((corrected - truth)[region]) < 0.35 * np.std((blended - truth)[region])


@pytest.mark.parametrize(
    ("preset", "digest"), [("fast", "a9622b052786"), ("medium", "cd318ba30305"), ("slow", "8e8644d34493")]
)
def test_every_platform_predicts_the_same(preset, digest):
    geometry = Geometry(70, 50, 14, ((0, 0), (1, 1)))
    texture = np.kron(noise((40, 50), 12000), np.ones((3, 3), int))
    luma = [texture[time : time + 50, time * time // 8 :][:, :70] + noise((50, 70), 400, time) for time in range(14)]
    pictures = [(plane.astype(np.int16), plane[::2, ::2].astype(np.int16)) for plane in luma]
    for threads in (1, 3):
        results = guesses(
            FlowPredictor("flow", arbitrary_model()).start(geometry, preset, threads), pictures, MIXED_ORDER
        )
        samples = b"".join(plane.astype("<i2").tobytes() for picture in results.values() for plane in picture)
        assert hashlib.sha256(samples).hexdigest()[:12] == digest


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("size", "chroma"),
    [
        ((1, 1), (1, 1)),
        ((1, 37), (2, 2)),
        ((67, 2), (0, 2)),
        ((17, 15), (0, 0)),
        ((33, 49), (2, 0)),
        ((97, 83), (1, 1)),
    ],
)
def test_any_size_and_extreme_samples(preset, size, chroma):
    geometry = Geometry(*size, 16, ((0, 0), chroma, chroma, (0, 0)))
    pictures = [
        tuple((noise(shape, 2, time) * PEAK * (time % 3 > 0)).astype(np.int16) for shape in geometry.shapes)
        for time in range(14)
    ]
    copies = [[plane.copy() for plane in picture] for picture in pictures]
    for picture in guesses(load_predictor("flow").start(geometry, preset), pictures, MIXED_ORDER).values():
        assert [(p.shape, p.dtype, p.flags.c_contiguous) for p in picture] == [
            (s, "int16", True) for s in geometry.shapes
        ]
        assert all(plane.min() >= 0 and plane.max() <= PEAK for plane in picture)
    assert all(np.array_equal(*pair) for both in zip(pictures, copies, strict=True) for pair in zip(*both, strict=True))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("order", "scored"), [(range(1, 9), (6, 7, 8)), ((4, 8, 6, 5, 2, 1), (8, 6, 5, 2, 1))])
def test_a_pan_is_followed_ahead_and_between(preset, order, scored):
    assert psnr_of(preset, film([(0.4 * time, -1.3 * time) for time in range(9)]), order, scored) > 42


@pytest.mark.parametrize("preset", PRESETS)
def test_a_still_picture_is_not_blurred(preset):
    assert psnr_of(preset, film([(0, 0)] * 9), (1, 2, 3, 4, 5, 6, 8, 7), (6, 7)) > 55


def test_motion_adaptation_learns_each_axis_apart():
    adaptation, (luma,) = MotionAdaptation(16, 24), film([(0, 0)])[0]
    for time in range(12):
        field = np.tile(np.int32([100 + 30 * (time % 3), 300 - 20 * (time % 4)]), (16, 24, 1))
        truth = field * np.int32([-1, 1])  # it alternates down, and lasts across
        corrected = adaptation.correct(field, [])
        adaptation.learn(truth, luma)
    assert np.abs(corrected - truth).max() < 30
    assert np.array_equal(corrected[..., 1], truth[..., 1])


def test_slow_learns_a_clips_habit():
    pictures = film([(0, time % 3) for time in range(20)])
    medium, slow = (psnr_of(preset, pictures, range(1, 20), (17, 18, 19)) for preset in ("medium", "slow"))
    assert slow > medium + 10


@pytest.mark.parametrize("between", [None, linear(24, 9), linear(20, 10), linear(24, 10, stride=2)])
def test_a_model_of_the_wrong_shape_is_refused(between):
    with pytest.raises(ModelError, match="'between'"):
        FlowPredictor("flow", arbitrary_model(between=between))


def test_float_weights_ship_with_the_model():
    (tensors, notes), networks = load_tensors(weights_path("flow")), blend_networks(BLENDS)
    fill(networks, {key: tensor for key, tensor in tensors.items() if key.split(".")[0] in BLENDS}, "flow")
    for name, network in networks.items():
        integers = shipped_model("flow").networks[name].layers[0]
        shipped = integers.weight[..., 0, 0] / 2.0 ** integers.shift[:, None]
        assert np.corrcoef(shipped.ravel(), network[0].weight.detach().ravel())[0, 1] > 0.98
    assert notes["predictor"] == "flow"


def test_training_makes_a_model_and_keeps_other_networks(tmp_path):
    data, first = write_footage(tmp_path / "data"), tmp_path / "first.lfpm"
    tiny = {"steps": 4, "tuning": 0.5, "batch": 1, "patch": 16, "cache": tmp_path / "cache"}
    options = [f"--{name}={value}" for name, value in tiny.items()]
    assert "between gain" in run("train", "flow", data, "--out", first, "--channels=4", "--blocks=1", *options)
    model, (tensors, notes) = Model.load(first), load_tensors(weights_path(str(first)))
    assert set(model.networks) == set(shipped_model("flow").networks)
    Model.build(networks={**model.networks, "other": linear(4, 4)}, metadata=model.metadata).save(first)
    save_tensors(weights_path(str(first)), {**tensors, "other.weight": torch.ones(3)}, notes)

    settings = TrainingSettings("flow", data, tmp_path / "second.lfpm", init=str(first), only="between", **tiny)
    assert np.array_equal(train(settings).networks["other"].layers[0].weight, linear(4, 4).layers[0].weight)
    tuned = load_tensors(settings.beside(".safetensors"))[0]
    assert tuned["other.weight"].tolist() == [1, 1, 1]
    assert not torch.equal(tuned["between.0.weight"], tensors["between.0.weight"])
    assert torch.equal(tuned["ahead_slow.0.weight"], tensors["ahead_slow.0.weight"])
    clip = write_grey(tmp_path / "in.y4m", panning(4))
    assert "luma PSNR" in run("predict", clip, tmp_path / "out.y4m", "--predictor", settings.out)
    with pytest.raises(LfpError, match="at least 6 frames"):
        train(replace(settings, data=write_footage(tmp_path / "short", frames=5), force=True))

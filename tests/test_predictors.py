"""The built-in frame networks as predictors, the registry, and `lfpcodec predict`."""

from pathlib import Path

import numpy as np
import pytest
from footage import panning, run, write_grey

from lfpcodec.coding.picture import PEAK, to_picture
from lfpcodec.errors import ModelError
from lfpcodec.inference.model import Model
from lfpcodec.inference.network import Convolution, Network, Value
from lfpcodec.inference.store import shipped_model
from lfpcodec.predictors.prediction import predict_frames
from lfpcodec.predictors.registry import PAPER_NETWORKS, load_predictor, restore_predictor
from lfpcodec.training.module_predictor import FloatPredictor
from lfpcodec.training.weights import build_network, fill, load_tensors, weights_path
from lfpcodec.video.frame import as_frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.readers.inputs import open_video


def linear_model(taps, predicts_change, stride=1):
    """Weighs the last frames, oldest first."""
    layer = Convolution((0,), np.int8(taps).reshape(1, -1, 1, 1), np.int32([0]), np.int8([0]), 128, stride)
    network = Network((Value(len(taps)),), (layer,), (1,))
    return Model.build(networks={"frame": network}, metadata={"predictor": "mine", "predicts_change": predicts_change})


def predictions(predictor, luma):
    return np.stack([guess.planes[0] for _, guess in predict_frames(predictor, map(as_frame, luma))])


def psnr(guess, luma):
    return 10 * np.log10(255**2 / np.mean((guess - luma.astype(float)) ** 2))


def test_history_is_oldest_first_and_starts_full():
    luma = np.uint8([10, 20, 30, 40, 50]).reshape(5, 1, 1)
    oldest, trend = linear_model([1, 0, 0], False), linear_model([-1, 1], True)
    assert predictions(restore_predictor("mine", oldest), luma).ravel().tolist() == [10, 10, 10, 10, 20]
    assert predictions(restore_predictor("mine", trend), luma).ravel().tolist() == [10, 10, 30, 40, 50]


def test_a_change_keeps_deep_samples_and_stays_in_range():
    state = restore_predictor("mine", linear_model([-1, 1], True)).start(Geometry(3, 1, 14, ((0, 0),)))
    state.observe(0, (np.int16([[1001, 5000, 12000]]),))
    state.observe(1, (np.int16([[1003, 0, PEAK]]),))
    assert state.predict(2)[0].tolist() == state.predict(2)[0].tolist() == [[1003, 0, PEAK]]


@pytest.mark.parametrize("name", ["previous", "crnn"])
@pytest.mark.parametrize("size", [(1, 1), (7, 2), (17, 13)])
def test_any_size_works_and_threads_change_nothing(name, size):
    geometry, random = Geometry(*size, 10, ((0, 0), (1, 1), (1, 1))), np.random.default_rng(0)
    states = [load_predictor(name).start(geometry, threads=threads) for threads in (1, 2)]
    for index in range(3):
        picture = to_picture([random.integers(1024, size=shape) for shape in geometry.shapes], 10)
        for state in states:
            state.observe(index, picture)
        for first, second, shape in zip(*(state.predict(index + 1) for state in states), geometry.shapes, strict=True):
            assert (first.shape, first.dtype, first.flags.c_contiguous) == (shape, np.int16, True)
            assert np.array_equal(first, second)


@pytest.mark.parametrize("name", PAPER_NETWORKS)
def test_the_papers_networks_follow_a_pan_for_a_whole_segment(name):
    luma = panning(250, 24, 24)
    guesses = predictions(load_predictor(name), luma)
    for part in (slice(8, 48), slice(210, 250)):
        assert psnr(guesses[part], luma[part]) > psnr(np.roll(luma, 1, axis=0)[part], luma[part]) + 5


@pytest.mark.parametrize("name", PAPER_NETWORKS)
def test_the_papers_networks_match_their_shipped_float_weights(name):
    weights, notes = load_tensors(weights_path(name))
    network = build_network(name, notes["sizes"], notes["predicts_change"])
    fill(network, weights, name)
    assert shipped_model(name).metadata["parameters"] == sum(weight.numel() for weight in network.parameters())
    luma = panning(8)
    assert psnr(predictions(load_predictor(name), luma), predictions(FloatPredictor(name, network), luma)) > 40


def test_the_list_of_predictors_gives_the_true_size_of_fcnn():
    (line,) = (line for line in run("predictors").splitlines() if line.startswith("fcnn"))
    assert "1,419,553 parameters" in line


def test_names_and_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = linear_model([1], False)
    model.save("previous")
    model.save("mine.lfpm")
    assert load_predictor("previous").model is None
    assert load_predictor(Path("previous")).model.digest == load_predictor("mine.lfpm").model.digest == model.digest
    for name in ("mine.lfpm", "os:system", ""):
        with pytest.raises(ModelError, match="isn't installed"):
            restore_predictor(name, None)
    with pytest.raises(ModelError, match="needs a model"):
        restore_predictor("crnn", None)
    with pytest.raises(ModelError, match="must map"):
        restore_predictor("mine", linear_model([1], False, stride=2))
    with pytest.raises(ModelError, match=r"not a model file or a predictor \(previous"):
        load_predictor("crn")
    Model.build().save("tables.lfpm")
    with pytest.raises(ModelError, match="not a predictor's model"):
        load_predictor("tables.lfpm")


def test_predict_writes_a_clip_and_its_psnr(tmp_path):
    luma = panning(10)
    source, out = write_grey(tmp_path / "in.y4m", luma), tmp_path / "out.y4m"
    printed = run("predict", source, out, "--predictor", "previous")
    with open_video(out) as reader:
        assert np.array_equal([frame.planes[0] for frame in reader], [luma[0], *luma[:-1]])
    assert f"{np.mean([psnr(luma[t - 1], luma[t]) for t in (8, 9)]):.2f} dB from frame 8" in printed
    assert "--force" in run("predict", source, out, "--predictor", "previous", status=1)
    assert "is an input" in run("predict", source, source, "--predictor", "previous", "--force", status=1)
    assert "PSNR" not in run("predict", source, out, "--predictor", "previous", "--force", "--frames", 1)

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from support import SAMPLE

from lfpcodec import InputError
from lfpcodec.eval.chaos import approximate_entropy, make_coder, measure_chaos
from lfpcodec.eval.chaos.bits import bitplanes
from lfpcodec.eval.chaos.data import Images, load_images
from lfpcodec.eval.chaos.fit import fit_line, rank_correlation
from lfpcodec.eval.chaos.learner import learn, padded_codes
from lfpcodec.eval.chaos.settings import CODERS, Training
from lfpcodec.eval.chaos.uvgg import UVGG11
from lfpcodec.video.frame import as_frame
from lfpcodec.video.writers.images import png_bytes


def patches(count=40, seed=0):
    """Dark images with a noisy band, whose place is the class."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    images = np.zeros((count, 7, 10), np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[4 * label :][:3] = random.integers(128, 256, (3, 10))
    return images, labels


def split_runs(runs):
    return np.split(runs.bits, runs.ends[:-1])


@pytest.fixture(scope="module")
def app_entropy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "DISABLE_JIT", True)  # importing it would compile functions that we don't use
        import antropy
    return antropy.app_entropy


@pytest.mark.parametrize("m", [2, 3, 8])
def test_approximate_entropy_agrees_with_antropy(app_entropy, m):
    random = np.random.default_rng(m)
    sequences = [random.random(size) < share for size, share in ((m + 2, 0.5), (60, 0.5), (700, 0.5), (500, 0.03))]
    for bits in (*sequences, np.arange(99) % 2, np.arange(50) == 49, np.arange(50) == 0):
        assert approximate_entropy(bits, m) == pytest.approx(app_entropy(bits.astype(float), m, 0.5), abs=1e-12)


def test_approximate_entropy_at_its_limits():
    assert approximate_entropy(np.random.default_rng(0).bytes(20_000), 1) == pytest.approx(np.log(2), abs=1e-4)
    assert [approximate_entropy(bits, 2) for bits in ([], [0, 1], [1] * 50, [0] * 50)] == [0, 0, 0, 0]
    with pytest.raises(InputError, match="zeros and ones"):
        approximate_entropy([0, 2, 1], 1)


@pytest.mark.parametrize("name", CODERS[1:])
def test_every_coder_decodes_back_and_compresses(name):
    images = patches(200)[0]
    coder = make_coder(name, images)
    unseen = np.stack([np.random.default_rng(1).integers(0, 256, (7, 10)), np.zeros((7, 10)), np.full((7, 10), 255)])
    for _, plane, planes in bitplanes(np.concatenate([images[:2], unseen.astype(np.uint8)]), 8):
        codes = split_runs(coder.encode(planes, plane))
        np.testing.assert_array_equal([coder.decode(code, plane, 70) for code in codes], planes)
        assert plane or len(codes[0]) < 70


def test_chaos_is_equation_2():
    images = patches(6)[0]
    planes = [[image.ravel() >> shift & 1 for shift in range(8)] for image in images]
    ratios = [
        sum(approximate_entropy(np.diff(bits) != 0, 3) for bits in image)
        / sum(approximate_entropy(b, 3) for b in image)
        for image in planes
    ]
    assert measure_chaos(images, lambda bits: np.diff(bits) != 0, m=3).mean == pytest.approx(np.mean(ratios))
    assert measure_chaos(images, "none").mean == measure_chaos(images, lambda bits: 1 - bits).mean == pytest.approx(1)


def test_blank_images_are_left_out_and_constant_planes_add_nothing():
    images = patches()[0] & 0xF0
    blanks = np.stack([np.full((7, 10), 77), np.arange(70).reshape(7, 10) % 2 * 255]).astype(np.uint8)
    with_blanks, without = (measure_chaos(each, np.flip) for each in (np.concatenate([images, blanks]), images >> 4))
    assert (with_blanks.mean, with_blanks.blank) == (pytest.approx(without.mean), 2)
    with pytest.raises(InputError, match="blank"):
        measure_chaos(blanks, "huffman-2")


def save_idx(name, array):
    data = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def test_each_kind_of_data_set_gives_the_same_images(here):
    images, labels = patches(8)
    np.savez("plain.npz", images=images, labels=labels)
    np.savez("keras.npz", x_train=images[:6], y_train=labels[:6, None], x_test=images[6:], y_test=labels[6:, None])
    np.savez("scaled.npz", X=np.stack([images] * 3, axis=1).astype(np.float32) / 255, y=np.eye(2)[labels])
    for name in ("idx", "png/0", "png/1"):
        Path(name).mkdir(parents=True)
    for prefix, part in (("train", np.s_[:6]), ("t10k", np.s_[6:])):
        save_idx(f"idx/{prefix}-images-idx3-ubyte.gz", images[part])
        save_idx(f"idx/{prefix}-labels-idx1-ubyte", labels[part])
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        picture = (np.dstack([image] * 3), "rgb24") if number < 3 else (image, "gray")
        Path(f"png/{label}/{number}.png").write_bytes(png_bytes(as_frame(picture[0]), picture[1]))
    for name in ("plain.npz", "keras.npz", "scaled.npz", "idx", "png"):
        loaded, order = load_images(Path(name)), np.argsort(labels, stable=True) if name == "png" else np.arange(8)
        np.testing.assert_array_equal(loaded.samples, images[order], strict=True)
        np.testing.assert_array_equal(loaded.labels.astype(int), labels[order])
        assert loaded.tests == (2 if name in ("keras.npz", "idx") else None)


def test_a_split_keeps_a_shuffled_order_and_mixes_a_sorted_one():
    labels = np.random.default_rng(0).integers(0, 4, 280)
    training, test = Images(np.arange(280), labels).split(100, None)
    assert (training.samples.tolist(), test.samples.tolist()) == (list(range(100)), list(range(240, 280)))
    training, test = Images(np.arange(280), np.sort(labels)).split(100, None)
    assert set(training.labels) == set(test.labels) == {0, 1, 2, 3}
    assert not set(training.samples) & set(test.samples)


def test_measure_takes_a_video_and_a_function_and_needs_no_torch(here):
    Path("own.py").write_text("import zlib\ndef deflate(bits): return zlib.compress(bits.tobytes())")
    script = (
        "import sys; sys.modules['torch'] = sys.modules['matplotlib'] = None; import lfpcodec.cli.main as m; m.main()"
    )
    words = ["chaos", "measure", SAMPLE, "--images", "2", "--coders", "none,huffman-4,own.py:deflate", "--json"]
    found = json.loads(subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True).stdout)
    plain, huffman, deflated = (coder["2"]["mean"] for coder in found["coders"].values())
    assert found["images"] == 2
    assert 1 == plain < huffman < deflated


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("measure missing.npz", "can't read"),
        ("measure text.npz", "damaged"),
        ("measure odd.npz", "has pictures"),
        ("measure normalised.npz", "whole numbers"),
        ("measure t10k-images-idx3-ubyte", "cut short"),
        ("measure a.npz --m 40", "m must be"),
        ("measure a.npz --coder lzma", "no coder called"),
        ("measure a.npz --coder numpy:sum", "zeros and ones"),
        ("measure a.npz --coder missing.py:code", "can't load"),
        ("study a.npz --out out", "no labels"),
        ("study a.npz --out out --test-images 40", "none for training"),
        ("predict a.npz --study .", "can't read the study"),
    ],
)
def test_bad_input_gets_one_line(refused, words, message):
    images = patches()[0]
    (
        np.savez("a.npz", images=images),
        np.savez("odd.npz", pictures=images),
        np.savez("normalised.npz", x=images / 99 - 1),
    )
    Path("text.npz").write_text("text")
    Path("t10k-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03" + b"\0\0\0\x09" * 3)
    assert message in refused("chaos", *words.split())


def test_uvgg11_has_vgg11s_layers():
    with torch.device("meta"):
        shapes = [tuple(layer.weight.shape) for layer in UVGG11(8, 800, 10).modules() if hasattr(layer, "weight")]
    assert [shape[0] for shape in shapes if len(shape) == 4] == [64, 128, 256, 256, 512, 512, 512, 512]
    assert [shape for shape in shapes if len(shape) == 2] == [(4096, 512 * 25), (4096, 4096), (10, 4096)]


def test_codes_are_signs_and_padding_is_zero():
    images = Images(np.array([[[2, 0, 3]], [[1, 3, 3]]], np.uint8), depth=2)
    codes = padded_codes(make_coder(lambda bits: bits[: 1 + bits.sum()][bits[0] :], images.samples), images, 2)
    assert codes.transpose(0, 2, 1).tolist() == [[[-1, 1], [-1, -1]], [[-1, 1], [1, 1]]]
    assert padded_codes(make_coder("none", images.samples), images, 4)[0, :, 0].tolist() == [1, -1, 1, 0]


def test_training_learns_and_resumes_exactly(here):
    training, test, how = Images(*patches(100)), Images(*patches(20, seed=1)), Training(2, 3, 8, 1e-3)
    coder, epochs = make_coder("huffman-2", training.samples), []

    def interrupt(epoch, score):
        raise KeyboardInterrupt

    whole = learn(coder, training, test, how, here / "whole", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        learn(coder, training, test, how, here / "parts", interrupt)
    learn(coder, training, test, how, here / "parts", lambda epoch, _: epochs.append(epoch))
    assert whole["accuracy"] > 0.9
    assert epochs == [2, 3]
    torch.testing.assert_close(*(torch.load(name)["network"] for name in ("whole", "parts")), rtol=0, atol=0)


def test_the_fit_and_its_error():
    fit = fit_line([1, 2, 3], [0.9, 0.6, 0.5])
    assert (fit.slope, fit.accuracy(2), fit.accuracy(99)) == pytest.approx((-0.2, 2 / 3, 0))
    assert [*fit.left_out, fit.error] == pytest.approx([0.7, 0.7, 0.3, 0.5 / 3])
    assert rank_correlation([1, 2, 3], [0.9, 0.6, 0.5]) == -1
    assert fit_line([1, 2, 2], [0.9, 0.6, 0.5]) is rank_correlation([1, 2, 3], [0.5] * 3) is None


def test_a_study_resumes_and_predicts(cli, refused):
    images, labels = patches(70)
    np.savez("a.npz", images=images, labels=labels)
    words = [
        "chaos",
        "study",
        "a.npz",
        "--out",
        "out",
        "--width",
        "1",
        "--epochs",
        "1",
        "--jobs",
        "1",
        "--threads",
        "1",
        "--coders",
        "none,huffman-8",
    ]
    cli(*words)
    assert "3 coders" in refused("chaos", "predict", "a.npz", "--study", "out")
    assert [line.partition(":")[0] for line in cli(*words, "--coder", "arithmetic-8").stderr.splitlines()[:-1]] == [
        "arithmetic-8"
    ]
    assert "would lose" in refused(*words, "--seed", 1)
    assert "Accuracy on coded data" in Path("out/report.html").read_text()
    assert Path("out/figures/accuracy-chaos.svg").exists()

    studied = json.loads(Path("out/study.json").read_text())["study"]["coders"]
    found = json.loads(cli("chaos", "predict", "a.npz", "--study", "out", "--json").stdout)
    fit, known, new = found["fit"], found["coders"]["huffman-8"], found["coders"]["huffman-4"]
    assert (known["chaos"], known["trained"]) == (studied["huffman-8"]["chaos"]["2"], studied["huffman-8"]["accuracy"])
    assert known["accuracy"] == fit["left_out"][1]
    assert (new["accuracy"], new["trained"]) == (pytest.approx(fit["intercept"] + fit["slope"] * new["chaos"]), None)
    np.savez("other.npz", images=patches(70, seed=1)[0])
    assert "aren't the images" in cli("chaos", "predict", "other.npz", "--study", "out").stderr

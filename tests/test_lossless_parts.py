"""The kernels of lossless coding against plain references, and its training."""

import numba
import numpy as np
import pytest
from test_lossless import SMALL, round_trip, scene

from lfpcodec import Frame, VideoFormat
from lfpcodec.coding.lossless import binary, mixture, regression
from lfpcodec.coding.lossless.design import DESIGNS
from lfpcodec.coding.lossless.guides import KINDS, REACH, Guide, list_guides
from lfpcodec.coding.lossless.lanes import LANES, fill
from lfpcodec.coding.lossless.levels import Scale
from lfpcodec.coding.lossless.taps import choose_taps
from lfpcodec.inference.model import Model
from lfpcodec.kernels.simd import store
from lfpcodec.training import lossless as training
from lfpcodec.video.writers.outputs import create_video


@pytest.mark.parametrize("seed", range(20))
def test_numbers_come_back(seed):
    random = np.random.default_rng(seed)
    numbers = (random.integers(0, 2**19 - 1, 40 * seed) >> random.integers(seed, 20, 40 * seed)).astype(np.int32)
    writer, read = binary.new_writer(4 * len(numbers)), np.zeros_like(numbers)
    binary.code_numbers(writer, binary.new_counts(2), numbers.copy())
    binary.code_numbers(binary.new_reader(binary.finish(writer)), binary.new_counts(2), read)
    np.testing.assert_array_equal(read, numbers)


def test_a_full_writer_says_so():
    writer = binary.new_writer(10)
    binary.code_numbers(writer, binary.new_counts(1), np.arange(100, dtype=np.int32))
    assert binary.finish(writer) is None


def test_windows_solve_ridge_regression():
    size, random = 7, np.random.default_rng(0)
    rows, features = random.normal(size=(LANES, 30, size + 1)), random.normal(size=(size, LANES)).astype(np.float32)
    sums = rows.transpose(0, 2, 1) @ rows
    factor = np.zeros(regression.factor_size(size), np.float32)
    factor.reshape(size, -1, LANES)[:, : size + 1] = sums[:, :size].transpose(1, 2, 0)
    found = np.zeros(LANES, np.float32)
    numba.njit(lambda f, x, out: store(out, 0, regression.solve(f, x, size, fill(2.0))[2]))(factor, features, found)
    weights = np.linalg.solve(sums[:, :size, :size] + np.diag(2 + 0.4 * np.arange(size)), sums[:, :size, size:])
    np.testing.assert_allclose(found, (weights[..., 0] * features.T).sum(axis=1), atol=1e-3)


def test_the_mixture_has_the_derivatives_that_it_claims():
    @numba.njit
    def run(inputs, outputs, outcome, probabilities):
        mixture.normalise(inputs, outputs, (2, 3))
        store(probabilities, 0, mixture.differentiate(inputs, outputs, (2, 3), outcome))

    def bits(outputs):
        slopes, probabilities = outputs.astype(np.float32).ravel(), np.zeros(LANES, np.float32)
        run(inputs, slopes, outcome, probabilities)
        return -np.log2(probabilities.astype(float)), slopes.reshape(16, LANES)

    random = np.random.default_rng(0)
    inputs, outputs = random.normal(size=16 * LANES).astype(np.float32), random.normal(0, 0.3, (16, LANES))
    low = random.normal(size=LANES)
    outcome = np.concatenate(
        [low, low + 0.7, np.ones(LANES), np.arange(LANES) % 2, np.arange(LANES) % 3 == 0], dtype=np.float32
    )
    steps = 0.01 * np.eye(16)[..., None]
    measured = [(bits(outputs + step)[0] - bits(outputs - step)[0]) / 0.02 for step in steps]
    np.testing.assert_allclose(bits(outputs)[1], measured, atol=0.02)


@pytest.mark.parametrize("preset", DESIGNS)
@pytest.mark.parametrize("kind", KINDS)
def test_taps_look_only_at_what_the_decoder_has(preset, kind):
    kind = kind._replace(extras=(Guide.PREDICTOR, Guide.FIELD) * kind.inter)
    taps, loaded = choose_taps(DESIGNS[preset], kind), set(list_guides(DESIGNS[preset], kind)) - {Guide.SOURCE}
    stages = [(taps.spikes + taps.unit + taps.fits, set()), *((window, {Guide.FIT}) for window in taps.windows)]
    stages += [(part, set(Guide) - {Guide.CURRENT}) for part in (*taps.groups, taps.network)]
    for part, ready in stages:
        for guide, down, across in (place for tap in part for place in tap):
            if guide >= Guide.ZERO:
                assert (guide == Guide.ZERO or guide in loaded) and down < REACH
            else:
                assert across + 2 * down < 0 or (guide in ready and down == across == 0)


@pytest.mark.parametrize(
    ("levels", "max_error", "ranks"),
    [([0, 4, 8, 12], 3, 0), ([0, 4, 8, 12], 9, 2), ([0, 1, 2, 9], 6, 0), ([0, 1, 2, 4, 5, 6, 8], 3, 2)],
)
def test_an_error_in_ranks_keeps_the_bound_in_samples(levels, max_error, ranks):
    assert Scale(8, max_error, np.array(levels, np.int32)).max_error == ranks


def test_training_is_repeatable_and_helps(tmp_path):
    video = VideoFormat.of(256, 144, "yuv420p", 25)
    with create_video(tmp_path / "clip.y4m", video) as writer:
        for index, planes in enumerate(scene(video.geometry, 9, seed=1)):
            writer.write(Frame(planes, video, index))
    for name, millions in (("brief", 0.0), ("long", 1.5), ("again", 1.5)):
        training.main(tmp_path, "fast", tmp_path / name, clips=3, millions=millions)
    brief, long, again = (Model.load(tmp_path / name) for name in ("brief", "long", "again"))
    assert long.digest == again.digest != brief.digest
    sizes = [round_trip(SMALL, scene(SMALL), preset="fast", model=model).sum() for model in (long, brief)]
    assert sizes[0] < sizes[1]

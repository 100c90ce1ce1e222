"""Each of the lossy coder's fast paths against a plain reference."""

import numpy as np
import pytest
from scipy import fft, ndimage

from lfpcodec.coding.edges import frame_plane
from lfpcodec.coding.entropy.quadtree import LEVEL
from lfpcodec.coding.entropy.range_coder import RangeReader, RangeWriter
from lfpcodec.coding.entropy.symbol_model import SymbolModel
from lfpcodec.coding.filters.blending import blend, distances, logarithm
from lfpcodec.coding.filters.correction import DEFAULT_WEIGHTS, OWN_TERMS, correct, gather_terms
from lfpcodec.coding.filters.enhancement import Candidates, weigh
from lfpcodec.coding.filters.shrinkage import remove_noise
from lfpcodec.coding.frame_header import FrameHeader, Habits, code_header, frame_features
from lfpcodec.coding.inter.estimation import build_pyramid, estimate_motion
from lfpcodec.coding.inter.interpolation import TAPS
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.inter.references import Reference, ReferenceBuffer
from lfpcodec.coding.layout import from_coded, to_coded
from lfpcodec.coding.limits import FORMAT_1
from lfpcodec.coding.picture import GREY, PEAK
from lfpcodec.coding.profile import SYNTAX
from lfpcodec.coding.residual.intra import DC, HORIZONTAL, MODES, VERTICAL
from lfpcodec.coding.residual.planes import (
    CODED,
    KIND,
    MODE,
    PlaneContext,
    Residual,
    code_residual,
    in_spacings,
    reconstruct,
)
from lfpcodec.coding.residual.quantiser import MAX_QP, MIN_QP, NEXT_STATE, SCANS, frame_spacing
from lfpcodec.coding.residual.transform import KINDS, MATRIX_BITS, exact_bases
from lfpcodec.coding.syntax_models import SHAPES, start_models
from lfpcodec.encoder.planning.plan import coding_order
from lfpcodec.encoder.search.weights import fit_weights
from lfpcodec.errors import ModelError
from lfpcodec.inference.store import shipped_model
from lfpcodec.kernels.threads import together
from lfpcodec.video.geometry import Geometry


def texture(shape, seed=0, blur=1.5):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur, mode="wrap")
    return (GREY + 1500 * values / values.std()).astype(np.int16)


def context_for(prediction, qp=27):
    zeros, tree = np.zeros_like(prediction), Residual.empty(prediction.shape).tree
    frame, expected = frame_features(qp, 1, 0, "medium"), np.zeros(tree.shape[1:], np.int32)
    return PlaneContext(qp, False, frame, prediction, zeros, zeros, zeros, expected, prediction, tree, FORMAT_1)


@pytest.mark.parametrize("seed", range(20))
def test_the_range_coder_returns_what_it_was_given_in_about_its_information(seed):
    random = np.random.default_rng(seed)
    widths = random.integers(0, 21, seed)
    values = random.integers(0, 1 << widths)
    writer = RangeWriter()
    writer.raw(values, widths)
    writer.choice(seed % 7, 7)
    payload = writer.finish()
    reader = RangeReader(payload)
    assert reader.raw(0 * values, widths).tolist() == values.tolist()
    assert reader.choice(0, 7) == seed % 7
    assert len(payload) <= (widths.sum() + 3) / 8 + 1.1


def test_headers_come_back_and_repeats_are_nearly_free():
    headers = [FrameHeader(0, MIN_QP, -12, corrected=False), FrameHeader(5, MAX_QP, 12, True, 11, True, False)]
    headers += [FrameHeader(1, 30, -4)] * 200
    writer, habits = RangeWriter(), Habits()
    for index, header in enumerate(headers):
        code_header(FORMAT_1, habits, index, writer, header)
    reader, habits = RangeReader(payload := writer.finish()), Habits()
    assert [code_header(FORMAT_1, habits, index, reader, FrameHeader()) for index in range(len(headers))] == headers
    assert len(payload) < 40


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("batch", [1, 256])
def test_symbol_models_learn_an_unfamiliar_source_and_never_diverge(name, batch):
    count, alphabet = SHAPES[name]
    random, writer = np.random.default_rng(0), RangeWriter()
    model = SymbolModel(name, count, alphabet, shipped_model(SYNTAX).tables, None)
    features = np.tile(random.integers(0, 12, count, np.uint8), (batch, 1))
    symbols = random.choice(2, (400 if batch > 1 else 10_000, batch), p=[0.25, 0.75]).astype(np.int32)
    spent = []
    for row in symbols:
        model.code(writer, features, row)
        spent.append(writer.bits)
    half = len(spent) // 2
    assert (spent[-1] - spent[half - 1]) / (half * batch) < 0.95  # the entropy is 0.81


def test_symbol_tables_of_the_wrong_shape_are_refused():
    tables = shipped_model(SYNTAX).tables
    with pytest.raises(ModelError, match="coded"):
        start_models(FORMAT_1, tables | {"coded.dense": tables["coded.dense"][:5]}, None)
    with pytest.raises(ModelError, match="share"):
        start_models(FORMAT_1, {name: table for name, table in tables.items() if not name.startswith("share.")}, None)


@pytest.mark.parametrize("size", [4, 8, 16, 32])
def test_transform_matrices_are_orthonormal_and_far_from_ties(size):
    bases = exact_bases(size)
    assert np.abs(bases - np.floor(bases) - 0.5).min() > 1e-6
    assert np.allclose(bases @ bases.swapaxes(1, 2) / 4**MATRIX_BITS, np.eye(size))


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("kind", range(len(KINDS)))
def test_reconstruction_matches_floats(level, kind):
    size, unit = 4 << level, frame_spacing(10)
    residual = Residual.empty((size, size))
    residual.tree[[LEVEL, CODED, KIND]] = np.reshape([level, 1, kind], (3, 1, 1))
    residual.levels[:] = np.random.default_rng(kind).integers(-3, 4, (size, size))
    coefficients, state = np.zeros(size * size), 0
    for at in SCANS[level, : size * size]:
        if magnitude := abs(value := int(residual.levels.flat[at])):
            coefficients[at] = np.sign(value) * ((2 * magnitude - state % 2) * unit + unit // (8 * magnitude))
        state = NEXT_STATE[state, magnitude % 2]
    vertical, horizontal = exact_bases(size)[KINDS[kind]] / 2**MATRIX_BITS
    added = reconstruct(context_for(np.full((size, size), GREY, np.int16), 10), residual).added
    assert np.abs(added - vertical.T @ coefficients.reshape(size, size) @ horizontal).max() < 4


@pytest.mark.parametrize("seed", range(3))
def test_any_levels_come_back(seed):
    random, context = np.random.default_rng(seed), context_for(texture((32, 64)))
    chosen = Residual.empty((32, 64))
    chosen.tree[LEVEL], chosen.tree[CODED] = seed + 1, 1
    magnitudes = np.minimum(random.pareto(0.6, (32, 64)), 16000).astype(np.int16)
    chosen.levels[:] = magnitudes * random.choice([-1, 1], (32, 64))
    writer, tables = RangeWriter(), shipped_model(SYNTAX).tables
    code_residual(start_models(FORMAT_1, tables, None), context, writer, chosen)
    read = code_residual(
        start_models(FORMAT_1, tables, None), context, RangeReader(writer.finish()), Residual.empty((32, 64))
    )
    assert np.array_equal(read.levels, chosen.levels) and np.array_equal(read.tree, chosen.tree)


def test_a_residual_is_cheaper_where_it_was_expected():
    context, chosen = context_for(texture((64, 64))), Residual.empty((64, 64))
    chosen.tree[LEVEL], chosen.tree[CODED, :8] = 1, 1
    chosen.levels[:32] = np.random.default_rng(0).laplace(0, 1.5, (32, 64)).round()

    def bits(upper, lower):
        errors = np.repeat([upper, lower], 128).reshape(16, 16) * frame_spacing(context.qp) ** 2 // 16
        writer, models = RangeWriter(), start_models(FORMAT_1, shipped_model(SYNTAX).tables, None)
        code_residual(models, context._replace(expected=in_spacings(errors, context.qp)), writer, chosen)
        return writer.bits

    assert bits(200, 1) < bits(16, 16) < bits(1, 200)


def intra_prediction(plane, mode):
    residual = Residual.empty(plane.shape)
    residual.tree[LEVEL], residual.tree[MODE, 2:4, 2:4] = 1, mode
    return reconstruct(context_for(plane), residual).samples[8:16, 8:16]


def test_intra_modes_continue_what_is_around_them():
    stripes = np.tile(texture(32), (32, 1))
    assert np.array_equal(intra_prediction(stripes, VERTICAL), stripes[8:16, 8:16])
    assert np.array_equal(intra_prediction(stripes.T.copy(), HORIZONTAL), stripes.T[8:16, 8:16])
    assert not np.array_equal(intra_prediction(stripes, DC), stripes[8:16, 8:16])
    for mode in range(1, MODES):
        assert (intra_prediction(np.full((32, 32), 5000, np.int16), mode) == 5000).all()


@pytest.mark.parametrize("vector", [(0, 0), (16, -48), (5, 11), (-87, 122)])
def test_motion_is_found_and_compensated_to_a_sixteenth(vector):
    plane, inside = texture((96, 128)), np.s_[16:-16, 16:-16]
    shifted = np.rint(fft.ifft2(ndimage.fourier_shift(fft.fft2(plane), np.divide(vector, -16))).real).astype(np.int16)
    field = estimate_motion(build_pyramid(shifted), build_pyramid(plane))
    assert np.median(field, axis=(0, 1)).tolist() == list(vector)
    field[:] = vector
    assert np.abs(warp(plane, field) - shifted)[inside].mean() < 25


def test_vectors_far_outside_read_the_edge():
    plane = texture((16, 24))
    assert (warp(plane, np.full((2, 3, 2), 30_000, np.int32)) == plane[-1, -1]).all()


def test_the_worst_overshoot_of_interpolation_stays_white():
    plane = np.zeros((16, 16), np.int16)
    plane[4:12, 4:12] = PEAK * (np.outer(TAPS[8], TAPS[8]) > 0)
    assert warp(plane, np.full((2, 2, 2), 8, np.int32))[7, 7] == PEAK


def test_a_writer_on_a_second_thread_gives_the_same_bytes_and_refuses_what_it_cannot_carry():
    def write(threads, values):
        writer = RangeWriter(threads)
        for value in values:
            assert writer.run("bits", lambda coder, chosen: coder.choice(chosen % 7, 7), value) == value
        return writer.finish()

    assert write(1, range(7)) == write(2, range(7)) != b""
    for threads in (1, 2):
        with pytest.raises(AssertionError, match="can't carry"):
            write(threads, [3, 9])


def test_history_takes_base_frames_and_recent_frames_by_turns():
    buffer = ReferenceBuffer(FORMAT_1)
    for index in range(28):
        buffer.add(Reference(index, 1 + index % 2 if index % 8 else 0, 27, (), None, None))
    assert [frame.index for frame in buffer.history(28, buffer.select(28, 1))] == [
        24,
        27,
        16,
        26,
        8,
        25,
        23,
        22,
        21,
        20,
        19,
    ]


def test_shrinkage_matches_floats():
    plane, limit = texture((12, 32), blur=0.6), 900
    out = np.empty_like(plane)
    remove_noise(frame_plane(plane), limit, plane, out)
    padded, noise = np.pad(plane.astype(float), 3, "edge"), np.zeros((18, 38))
    for top, left in np.ndindex(15, 35):
        spectrum = fft.dctn(padded[top : top + 4, left : left + 4], norm="ortho")
        room = np.maximum(limit - np.abs(spectrum), 0)
        noise[top : top + 4, left : left + 4] += fft.idctn(spectrum.clip(-room, room), norm="ortho") / 16
    assert np.abs(plane - noise[3:-3, 3:-3] - out).max() < 16  # the kernel's cosines have four bits


def test_blending_and_its_features_match_floats():
    stack = np.stack([texture((16, 32), seed) for seed in range(3)])
    codes = np.random.default_rng(0).integers(100, 156, (4, 8, 3), np.uint8)
    weights = ndimage.zoom((codes - 128.0) / 64, (4, 4, 1), order=1, mode="nearest", grid_mode=True)
    expected = stack[0] + (weights.transpose(2, 0, 1) * (stack - stack[0])).sum(axis=0)
    assert np.abs(blend([stack], ((0, 0),), codes)[0] - expected).max() < 12
    squares = (((stack.astype(int) - stack[0] + 4) >> 3) ** 2).reshape(3, 4, 4, 8, 4).sum(axis=(2, 4))
    assert np.array_equal(distances(stack, stack[0]), squares.transpose(1, 2, 0))
    assert logarithm(np.array([1, 2, 3, 1024]), 3).tolist() == [0, 8, 12, 80]


def test_a_network_with_too_few_outputs_is_refused():
    candidates = Candidates(np.zeros((3, 4, 16), np.int16), np.zeros((1, 4, 2), np.uint8), (4, 16))
    with pytest.raises(ModelError):
        weigh(lambda features: [features], candidates)


def test_fitted_weights_find_a_mixture_and_a_fade():
    plane, other = texture((64, 64)), texture((64, 64), 1)
    source = (0.875 * plane + 0.25 * (other - plane) + 256).astype(np.int16)
    terms = gather_terms(plane, [other - plane])
    weights = fit_weights(terms, source, DEFAULT_WEIGHTS[: OWN_TERMS + 1], 1000.0, np.inf)
    assert weights[OWN_TERMS] == 16
    assert np.abs(correct(terms, weights) - source).max() < 4


def test_references_are_the_nearest_on_each_side_and_stay_few():
    buffer, coded = ReferenceBuffer(FORMAT_1), [0]
    buffer.add(Reference(0, 0, 27, (), None, None))
    for first in range(0, 320, 16):
        for index, layer, before, after in coding_order(first, first + 16):
            nearest = [frame.index for frame in buffer.select(index, layer)]
            assert nearest[:2] == [before, after] if after else nearest[0] == before
            buffer.add(Reference(index, layer, 27, (), None, None))
            coded.append(index)
            assert len(buffer._frames) <= 10
    assert sorted(coded) == list(range(321))


def test_rgb_survives_its_colour_transform():
    geometry = Geometry(7, 5, 8, ((0, 0),) * 3, rgb=True)
    planes = tuple(np.random.default_rng(0).choice([0, 1, 128, 254, 255], (3, 5, 7)).astype(np.uint8))
    assert np.array_equal(from_coded(to_coded(planes, geometry), geometry), planes)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_tasks_give_their_results_in_order_and_their_errors(threads):
    assert together([lambda number=number: number for number in range(7)], threads) == list(range(7))
    with pytest.raises(ZeroDivisionError):
        together([int, lambda: 1 // 0, int], threads)

"""The lossy decoder's kernels give exactly what the format's arithmetic does."""

from types import SimpleNamespace

import numpy as np
import pytest
import random_planes as make
from numpy.testing import assert_array_equal
from random_planes import styles
from references import basics, entropy, filters, inter, residual

from lfpcodec.coding.entropy.quadtree import LEVEL, list_leaves
from lfpcodec.coding.entropy.range_coder import RangeWriter
from lfpcodec.coding.entropy.symbol_model import BATCH, CATEGORIES, SymbolModel
from lfpcodec.coding.filters.blending import blend, distances
from lfpcodec.coding.filters.correction import OWN_TERMS, correct, gather_terms
from lfpcodec.coding.filters.loop_filter import filter_candidates
from lfpcodec.coding.frame_header import frame_features
from lfpcodec.coding.inter.compensation import compensate_frame
from lfpcodec.coding.inter.estimation import build_pyramid, estimate_motion
from lfpcodec.coding.inter.motion import SHARE
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.inter.references import Reference
from lfpcodec.coding.limits import FORMAT_1
from lfpcodec.coding.picture import PEAK
from lfpcodec.coding.profile import SYNTAX
from lfpcodec.coding.residual import planes
from lfpcodec.coding.residual.intra import MODES
from lfpcodec.coding.residual.planes import CODED, KIND, MODE, OFFSET, PlaneContext, Reconstruction, Residual
from lfpcodec.coding.residual.transform import KINDS
from lfpcodec.coding.syntax_models import SHAPES, start_models
from lfpcodec.inference.store import shipped_model
from lfpcodec.video.geometry import Geometry

SUBSAMPLINGS = [(0, 0), (1, 1), (0, 2), (2, 1)]


def context_of(random, shape, style, qp, kind=1, number=0, root_level=3):
    prediction, guide = (make.plane(random, shape, style) for _ in range(2))
    hints = (make.plane(random, shape, style, -PEAK) for _ in range(3))
    earlier = Residual.empty(shape).tree
    expected = (2 ** random.uniform(0, 16, earlier.shape[1:])).astype(np.int32)
    frame, limits = frame_features(qp, kind, number, "slow"), FORMAT_1._replace(transform_level=root_level)
    return PlaneContext(qp, True, frame, prediction, *hints, expected, guide, earlier, limits)


def transform_tree(random, shape, root_level=3):
    alphabets = (2, MODES, len(KINDS), len(planes.QP_OFFSETS))
    return make.tree(random, (shape[0] // 4, shape[1] // 4), alphabets, root_level)


def heavy_levels(random, shape, share):
    magnitudes = np.minimum(random.pareto(0.7, shape), 16000) * (random.random(shape) < share)
    return (magnitudes * random.choice([-1, 1], shape)).astype(np.int16)


@pytest.mark.parametrize("root_level", range(4))
def test_leaves_are_listed_in_coding_order(root_level):
    random = make.seeded(root_level)
    tree = make.tree(random, (19, 21), [1], root_level)
    assert_array_equal(list_leaves(tree, root_level), basics.leaves(tree[LEVEL], root_level))


@styles
@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
@pytest.mark.parametrize("shape", [(1, 1), (9, 21)])
def test_overlapped_warp(style, subsampling, shape):
    random = make.seeded(style, subsampling, shape)
    plane = make.plane(random, shape, style)
    field = make.field(random, [-(-side << shift >> 3) for side, shift in zip(shape, subsampling, strict=True)], 900)
    assert_array_equal(warp(plane, field, subsampling), inter.warp(plane, field, subsampling))


@styles
@pytest.mark.parametrize(
    ("cells", "chroma"), [((1, 1), (1, 1)), ((9, 11), (1, 1)), ((8, 18), (0, 2)), ((6, 3), (2, 1))]
)
def test_compensation(style, cells, chroma):
    random = make.seeded(style, cells, chroma)
    geometry = Geometry(8 * cells[1], 8 * cells[0], 14, ((0, 0), chroma))

    def picture():
        return tuple(make.plane(random, shape, style) for shape in geometry.shapes)

    references, predicted = [Reference(0, 0, 0, picture(), picture()[0], None) for _ in range(3)], picture()
    tree = make.tree(random, cells, (1, 3))
    halves = [np.dstack([random.integers(3, size=cells), make.field(random, cells, reach)]) for reach in (200, 16380)]
    field = np.where(random.random((*cells, 1)) < 0.3, np.dstack(halves[:1] * 2), np.dstack(halves)).astype(np.int32)

    def expected(planes, number):
        subsampling = geometry.subsampling[number]
        return inter.compensate(planes, predicted[number], tree[LEVEL], tree[SHARE], field, subsampling)

    means, spreads, echo = compensate_frame(references, predicted, tree, list_leaves(tree, 3), field, geometry)
    for number, pair in enumerate(zip(means, spreads, strict=True)):
        assert_array_equal(pair, expected([frame.picture[number] for frame in references], number))
    assert_array_equal(echo, means[0] - expected([frame.prediction for frame in references], 0)[0])


@styles
@pytest.mark.parametrize("shape", [(1, 1), (13, 30), (43, 57)])
def test_motion_estimation(style, shape):
    random = make.seeded(style, shape)
    reference = make.plane(random, shape, style)
    target = ((np.roll(reference, (3, -5), (0, 1)) + np.roll(reference, (3, -6), (0, 1))) >> 1).astype(np.int16)
    pyramids = build_pyramid(target), build_pyramid(reference)
    for level, expected in zip(pyramids[1], inter.pyramid(reference), strict=True):
        assert_array_equal(level, expected)
    assert_array_equal(estimate_motion(*pyramids), inter.estimate(target, reference))


@styles
@pytest.mark.parametrize(("shape", "given"), [((4, 4), 1), ((12, 20), 2), ((8, 48), 8)])
def test_corrections(style, shape, given):
    random = make.seeded(style, shape, given)
    plane, others = make.plane(random, shape, style), [make.plane(random, shape, style, -PEAK) for _ in range(given)]
    for reach in (4, 128):
        weights = random.integers(1 - reach, reach, OWN_TERMS + given, np.int32)
        assert_array_equal(correct(gather_terms(plane, others), weights), filters.correct(plane, others, weights))


@styles
@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
@pytest.mark.parametrize("shape", [(4, 16), (12, 48)])
def test_blending_and_distances(style, subsampling, shape):
    random = make.seeded(style, subsampling, shape)
    stack = np.stack([make.plane(random, shape, style) for _ in range(5)])
    codes = random.integers(0, 256, (shape[0] << subsampling[0] >> 2, shape[1] << subsampling[1] >> 2, 5), np.uint8)
    assert_array_equal(blend([stack], (subsampling,), codes)[0], filters.blend(stack, codes, subsampling))
    assert_array_equal(distances(stack, stack[1]), filters.distances(stack, stack[1]))


@styles
@pytest.mark.parametrize(
    ("shape", "qp", "kind", "number"),
    [((4, 4), 30, 1, 0), ((36, 44), -12, 0, 0), ((64, 68), 27, 4, 1), ((40, 32), 75, 1, 0)],
)
def test_the_loop_filters_hypotheses(style, shape, qp, kind, number):
    random = make.seeded(style, shape, qp, kind, number)
    context, tree = context_of(random, shape, style, qp, kind, number), transform_tree(random, shape)
    plane, prediction = (make.plane(random, shape, style) for _ in range(2))
    stack, features, _ = filter_candidates(Reconstruction(context, tree, plane, prediction, plane - prediction))
    hints = plane - prediction, context.spread, context.echo, context.guide if number else prediction
    expected = filters.loop_hypotheses(plane, *hints, tree[LEVEL], qp, kind == 0)
    assert_array_equal(stack, expected)
    assert_array_equal(features[..., : len(stack) - 1], filters.energies(expected[1:], expected[0], qp))


@styles
@pytest.mark.parametrize(
    ("shape", "qp", "root_level"),
    [((4, 4), 20, 3), ((68, 76), -12, 3), ((72, 100), 24, 3), ((36, 40), 75, 3), ((44, 52), 9, 1)],
)
def test_reconstruction(style, shape, qp, root_level):
    random = make.seeded(style, shape, qp, root_level)
    context = context_of(random, shape, style, qp, root_level=root_level)
    chosen = Residual(transform_tree(random, shape, root_level), heavy_levels(random, shape, 0.2))
    result = planes.reconstruct(context, chosen)
    expected = residual.reconstruct(context.prediction, context.guide, *chosen, qp, root_level)
    assert_array_equal((result.samples, result.prediction), expected)


@pytest.mark.parametrize("style", ["noise", "extremes"])
@pytest.mark.parametrize("level", range(4))
def test_every_intra_mode_at_every_size(style, level):
    """The blocks in the odd rows and columns take the modes in turn."""
    random = make.seeded(style, level)
    cells = 1 << level
    context = context_of(random, (4 * cells * 11, 4 * cells * 17), style, 20)
    chosen, modes = Residual.empty(context.prediction.shape), np.zeros((11, 17), int)
    modes[1::2, 1::2] = np.arange(40).reshape(5, 8) % MODES
    chosen.tree[LEVEL], chosen.tree[MODE] = level, np.kron(modes, np.ones((cells, cells)))
    expected, _ = residual.reconstruct(context.prediction, context.guide, *chosen, 20, 3)
    assert_array_equal(planes.reconstruct(context, chosen).samples, expected)


@styles
@pytest.mark.parametrize(("size", "shape", "qp"), [(4, (4, 4), 75), (4, (12, 20), -12), (8, (16, 24), 27)])
def test_activity(style, size, shape, qp):
    random = make.seeded(style, size, shape, qp)
    guides = tuple(make.plane(random, shape, style, low) for low in (0, -PEAK, -PEAK))
    assert_array_equal(planes.measure_activity(guides, size, qp), entropy.activity(guides, size, qp))


@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize("name", ["coded", "candidate", "intra_mode", "coefficient"])
def test_symbol_models_predict_and_learn(name, wild):
    """A stream may name any model, so wild tables must wrap as the format says."""
    random = make.seeded(name, wild)
    tables, (count, alphabet) = dict(shipped_model(SYNTAX).tables), SHAPES[name]
    if wild:
        for part, reach in {"embeddings": 1 << 15, "dense": 1 << 31, "output": 1 << 31, "rate": 3}.items():
            table = tables[f"{name}.{part}"]
            tables[f"{name}.{part}"] = random.integers(-reach, reach, table.shape, table.dtype)
    model, reference = SymbolModel(name, count, alphabet, tables, None), entropy.SymbolModel(name, tables)
    frequencies = []
    coder = SimpleNamespace(categorical=lambda symbols, counts: frequencies.append(counts + 1) or symbols)
    for size in (1, BATCH, 7, 1, 100, 2):
        features = random.integers(0, CATEGORIES, (size, count), np.uint8)
        symbols = random.integers(0, alphabet, size, np.int32)
        model.code(coder, features, symbols)
        assert_array_equal(frequencies.pop(), reference.code(features, symbols))


@pytest.mark.parametrize(
    ("style", "shape", "qp", "level"),
    [("texture", (36, 44), 27, None), ("extremes", (32, 32), -12, 3), ("noise", (68, 72), 70, 0)],
)
def test_the_features_of_coefficients(style, shape, qp, level):
    random = make.seeded(style, shape, qp, level)
    context, tree = context_of(random, shape, style, qp, 5, 2), transform_tree(random, shape)
    levels, tree[OFFSET] = heavy_levels(random, shape, 0.5 if level != 0 else 0.05), 0
    if level is not None:  # one large block, or more small ones than a batch holds
        tree[LEVEL], tree[CODED], tree[MODE], tree[KIND] = level, 1, level, level
    for row, column, _ in basics.leaves(tree[LEVEL]):
        levels[4 * row, 4 * column] |= 1
    tree[KIND] *= tree[CODED]
    levels *= np.kron(tree[CODED], np.ones((4, 4), np.int16))
    seen = []
    recorder = SimpleNamespace(add_symbols=lambda name, *batch: name == "coefficient" and seen.append(batch))
    models = start_models(FORMAT_1, shipped_model(SYNTAX).tables, recorder)
    planes.code_residual(models, context, RangeWriter(), Residual(tree, levels))
    guides = context.prediction, context.spread, context.echo, context.doubt
    expected = entropy.coefficient_symbols(tree, levels, guides, context.expected, qp, 5, 2, 2)
    for batches, rows in zip(zip(*seen, strict=True), expected, strict=True):
        assert_array_equal(np.concatenate(batches), rows)

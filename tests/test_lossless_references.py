"""Lossless coding's vectorised kernels against plain versions, written from docs/format/lossless.md."""

import numba
import numpy as np
import pytest

from lfpcodec.coding.inter.interpolation import TAPS
from lfpcodec.coding.lossless import lane_coder, network, strips
from lfpcodec.coding.lossless.guides import CURRENT, FIRST, PREDICTION, REACH, SOURCE
from lfpcodec.coding.lossless.lanes import LANES, aligned_zeros
from lfpcodec.coding.lossless.levels import Scale
from lfpcodec.coding.lossless.resampling import resample
from lfpcodec.coding.lossless.syntax import Box
from lfpcodec.coding.lossless.tiles import split_into_tiles
from lfpcodec.coding.lossless.warp import warp
from lfpcodec.coding.lossless.workspace import Workspace
from lfpcodec.video.geometry import Geometry

F = np.float32
njit = numba.njit(_nrt=False)


def plain_warp(plane, bounds, field, cell, shifts):
    def filtered(x, phase):
        t = (TAPS[phase] / 256).astype(F)
        early = x[0] * t[0] + x[1] * t[1] + x[2] * t[2] + x[3] * t[3]
        return early + (x[7] * t[7] + x[6] * t[6] + x[5] * t[5] + x[4] * t[4]) if phase else x[3]

    def window(n):
        rise = [(32 * k * k * (3 * n - k) + n**3) // (2 * n**3) for k in range(1, 2 * n, 2)]
        return np.array(rise + [64 - weight for weight in rise], F) / 64

    height, width = cell >> shifts[0], cell >> shifts[1]
    canvas = np.zeros((plane.shape[0] + 5 * height, plane.shape[1] + 5 * width), F)
    for row, column in np.ndindex(field.shape[0] + 2, field.shape[1] + 2):
        y, x = field[np.clip(row - 1, 0, len(field) - 1), np.clip(column - 1, 0, field.shape[1] - 1)] >> shifts
        top, left = (row - 1) * height - height // 2 + (y >> 4), (column - 1) * width - width // 2 + (x >> 4)
        rows = np.arange(top - 3, top + 2 * height + 4).clip(bounds.top, bounds.top + bounds.height - 1)
        columns = np.arange(left - 3, left + 2 * width + 4).clip(bounds.left, bounds.left + bounds.width - 1)
        patch = plane[rows][:, columns]
        across = filtered([patch[:, k : k + 2 * width] for k in range(8)], x & 15)
        block = filtered([across[k : k + 2 * height] for k in range(8)], y & 15)
        canvas[row * height :, column * width :][: 2 * height, : 2 * width] += block * np.outer(
            window(height), window(width)
        )
    return canvas[3 * height // 2 :, 3 * width // 2 :][: plane.shape[0], : plane.shape[1]]


@pytest.mark.parametrize("seed", range(12))
def test_warping(seed):
    random = np.random.default_rng(seed)
    cell, shifts, size = 8 << seed % 2, tuple(random.integers(0, 3, 2).tolist()), random.integers(33, 90, 2)
    plane = random.integers(0, 65536, -(-size >> shifts)).astype(F)
    field = random.integers(-1, 2, (*(-(-size // cell)), 2), np.int32) * random.integers(1, 10 << seed, 2, np.int32)
    bounds = Box(seed % 3, seed % 4, plane.shape[0] - 3, plane.shape[1] - 4)
    top, left = (16 * (seed >> 1 & 1) >> shift for shift in shifts)
    tile = Box(top, left, plane.shape[0] - top, plane.shape[1] - left)
    moved = warp(plane, bounds, field, cell, shifts, tile, aligned_zeros)
    np.testing.assert_array_equal(moved, tile.of(plain_warp(plane, bounds, field, cell, shifts)))


@pytest.mark.parametrize("magnitudes", [False, True])
@pytest.mark.parametrize("shifts", [(0, 0), (1, 1), (0, 1), (2, 1), (1, 0), (2, 2), (-1, -1), (1, -2)])
@pytest.mark.parametrize("shape", [(7, 70), (8, 33), (1, 2)])
def test_resampling(shape, shifts, magnitudes):
    plane = np.random.default_rng(0).normal(0, 99, shape).astype(F)
    expected = np.abs(plane) if magnitudes else plane
    for shift in shifts:
        if shift > 0:
            padded = np.pad(expected, ((0, -len(expected) % (1 << shift)), (0, 0)), "edge")
            expected = sum(padded[part :: 1 << shift] for part in range(1 << shift)) * F(0.5**shift)
        expected = expected.repeat(1 << max(-shift, 0), axis=0).T
    out = np.empty(expected.shape, F)
    resample(plane, shifts, magnitudes, out)
    np.testing.assert_array_equal(out, expected)


def test_ranks_rise_evenly_between_levels():
    levels, samples = np.array([3, 4, 8, 200], np.int32), np.array([[-5, 0, 3, 3.5, 4, 5, 7.5, 104, 200, 255, np.nan]])
    out = np.empty(samples.shape, F)
    Scale(8, 0, levels).to_values(samples, out)
    assert out.tolist() == [[0, 0, 0, 0.5, 1, 1.25, 1.875, 2.5, 3, 3, 0]]


@njit
def evaluate(layers):
    network.evaluate(layers)


@pytest.mark.parametrize("loudness", [1, 40])
def test_the_network(loudness):
    widths, random = (48, 32, 16, 32), np.random.default_rng(0)
    parameters = aligned_zeros(2, network.weight_count(widths))
    parameters[0] = random.normal(0, 0.2 * loudness, parameters.shape[1]).clip(-7.99, 7.99)
    layers = network.new_network(widths, parameters, 1)
    layers.units[: 48 * LANES] = random.normal(0, loudness, 48 * LANES)
    units, weights = layers.units[: 48 * LANES].reshape(48, LANES).copy(), (parameters[0] * 4096).astype(np.int64)
    evaluate(layers)
    for layer, outputs in enumerate(widths[1:]):
        matrix, weights = np.split(weights, [outputs * len(units)])
        sums = matrix.reshape(outputs, -1) @ (units * 512).clip(-32767, 32767).astype(np.int64)
        units = sums.astype(np.int32).astype(F) * F(2**-21)
        units = np.maximum(units, units / 16) if layer < 2 else units
    np.testing.assert_array_equal(layers.units[-32 * LANES :], units.ravel())


@njit
def pass_all(coder, firsts, counts, slots):
    for block in range(len(firsts)):
        if not coder.writing:
            lane_coder.peek_slots(coder, slots[block])
        lane_coder.pass_symbols(coder, firsts[block], counts[block])


@pytest.mark.parametrize("seed", range(8))
def test_the_lanes_coders(seed):
    random, shape = np.random.default_rng(seed), (60 * seed, LANES)
    counts = np.maximum(lane_coder.TOTAL - (1 << random.integers(0, 25, shape)) >> random.integers(0, 25, LANES), 1)
    edges = random.choice([0, 1, 0.5], shape) if seed % 2 else random.random(shape)
    firsts, counts = (edges * (lane_coder.TOTAL - counts)).astype(np.int32), counts.astype(np.int32)
    writer, slots = lane_coder.new_lane_writer(len(counts)), np.zeros(shape, np.int32)
    pass_all(writer, firsts, counts, slots)
    lanes = lane_coder.finish_lanes(writer)
    pass_all(lane_coder.new_lane_reader(b"".join(lanes), [*map(len, lanes)]), firsts, counts, slots)
    assert ((firsts <= slots) & (slots < firsts + counts)).all()
    for lane, data in enumerate(lanes):
        assert len(data) <= np.log2(lane_coder.TOTAL / counts[:, lane]).sum() / 8 + 2
        data = data.ljust(7 + 3 * len(counts), b"\0")
        value, span, data = int.from_bytes(data[:7]), 2**56, data[7:]
        for first, count, slot in zip(*(part[:, lane].tolist() for part in (firsts, counts, slots)), strict=True):
            assert value // (span >> 24) == slot
            value, span = value - (span >> 24) * first, (span >> 24) * count
            if span <= 2**36:
                value, span, data = value << 24 | int.from_bytes(data[:3]), span << 24, data[3:]


@njit
def copy_through_the_ring(sheet, offsets, places, seen, out):
    """Takes each sample from its source, and notes what its places hold at that moment."""
    strips.start(sheet)
    for turn in range(sheet.turns):
        strips.begin_turn(sheet, turn)
        strips.address(offsets, turn, sheet.ring, places)
        layers = sheet.ring[turn % strips.RING]
        for column in range(sheet.span):
            if column == REACH:
                strips.share_starts(sheet, turn)
            for lane in range(LANES):
                for number in range(len(places)):
                    value = strips.flatten(sheet.ring)[places[number] + column * LANES + lane]
                    if 0 <= turn - lane < sheet.area.height and lane * sheet.span + column < sheet.area.width:
                        seen[number, turn - lane, lane * sheet.span + column] = value
                layers[CURRENT, REACH + column, lane] = layers[SOURCE, REACH + column, lane]
                layers[PREDICTION, REACH + column, lane] = layers[FIRST, REACH + column, lane]
        strips.write_turn(sheet, turn, out)


@pytest.mark.parametrize("width", [1, 9, 128, 131, 300])
def test_strips_give_every_sample_its_neighbours_in_raster_order(width):
    guides = np.random.default_rng(0).random((2, 25, width + 5)).astype(F)
    area, bounds = Box(2, 3, 21, width), Box(1, 1, 23, width + 3)
    sheet = strips.new_sheet(guides, area, bounds, Workspace())
    near = [(CURRENT, 0, -4), (CURRENT, 0, -1), (CURRENT, -1, 3), (CURRENT, -4, -4), (CURRENT, -2, 1)]
    near += [(FIRST, 3, 4), (FIRST, -4, -4), (FIRST, 0, 0)]
    layer, down, across = np.array(near).T
    offsets = np.array([down, (layer * sheet.ring.shape[2] + REACH + across) * LANES], np.int32)
    seen, out = np.zeros((len(near), 21, width), F), np.zeros_like(guides)
    copy_through_the_ring(sheet, offsets, offsets[0].copy(), seen, out)
    np.testing.assert_array_equal(area.of(out), area.of(np.array([guides[0], guides[0] - guides[1]])))
    for (layer, down, across), values in zip(near, seen, strict=True):
        rows, columns = np.arange(21) + down, np.arange(width) + across
        if layer == FIRST:
            expected = guides[1][(rows + 2).clip(1, 23)][:, (columns + 3).clip(1, width + 3)]
        else:
            inside = (columns >= 0) & (columns < width)
            values, expected = values[rows >= 0][:, inside], area.of(guides[0])[rows[rows >= 0]][:, columns[inside]]
        np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("width", "height", "count"),
    [(1, 1, 1), (64, 64, 1), (720, 576, 2), (1920, 1080, 6), (3840, 2160, 24), (9000, 5, 9)],
)
def test_tiles_cover_a_frame_once(width, height, count):
    tiles, covered = split_into_tiles(Geometry(width, height, 8, ((0, 0),))), np.zeros((height, width), np.uint8)
    for tile in tiles:
        tile.of(covered)[:] += 1
    assert len(tiles) == count and (covered == 1).all()
    assert all(tile.top % 16 == tile.left % 16 == 0 for tile in tiles)

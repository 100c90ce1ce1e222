"""The encoder's measuring kernels against float64."""

import numpy as np
import pytest
import random_planes as make
from numpy.testing import assert_allclose
from random_planes import styles
from references import measures

from lfpcodec.coding.filters.correction import OWN_TERMS, gather_terms
from lfpcodec.coding.picture import PEAK
from lfpcodec.encoder.planning import dependence, temporal_filter
from lfpcodec.encoder.search import weights
from lfpcodec.encoder.search.estimates import KNEE, residual_cost, spectrum_cost, subtract
from lfpcodec.kernels.jit import kernel


@kernel
def costs(target, block, size, multiplier, wide, difference):
    """Python can't call subroutines."""
    energy = subtract(wide[0], wide[1], difference, size * size)
    return residual_cost(target, block, size, multiplier), spectrum_cost(difference, size * size, multiplier), energy


def pair(style, shape):
    random = make.seeded(style, shape)
    return make.plane(random, shape, style), make.plane(random, shape, style)


@styles
@pytest.mark.parametrize(("size", "multiplier"), [(8, 9.0), (32, 2e5), (64, 1e8)])
def test_costs(style, size, multiplier):
    target, block = pair(style, (size, size))
    wide, difference = np.int32([target.ravel(), block.ravel()]), np.empty(size * size, np.int32)
    found, exact = (
        costs(target.ravel(), block.ravel(), size, multiplier, wide, difference),
        target.astype(float) - block,
    )
    expected = [measures.cost(energies, multiplier, KNEE) for energies in (measures.energies(exact), exact**2)]
    assert_allclose(found[:2], expected, rtol=1e-5, atol=size * size * KNEE / 2**15)  # logarithms have 15 bits
    assert_allclose(found[2], (exact**2).sum(), rtol=1e-5)
    assert np.array_equal(difference, exact.ravel())


@styles
@pytest.mark.parametrize(("shape", "energy"), [((8, 8), 700.0), ((16, 40), 1e6)])
def test_dependence(style, shape, energy):
    source, prediction = pair(style, shape)
    out, prediction[:8, :8] = np.empty((2, shape[0] // 8, shape[1] // 8)), 0
    dependence._compare(source, prediction, 1.2 * energy, 0.15 * energy, out)
    assert_allclose(out, measures.compare(source, prediction, 1.2 * energy, 0.15 * energy), rtol=1e-4)


@styles
@pytest.mark.parametrize(("shape", "tolerance"), [((4, 4), 700.0), ((12, 20), 1e6)])
def test_temporal_filter(style, shape, tolerance):
    (plane, other), sums = pair(style, shape), np.zeros((2, *shape), np.float32)
    for _ in range(2):
        temporal_filter._accumulate(plane, other, tolerance, 0.7, sums)
    assert_allclose(sums / 2, measures.temporal_sums(plane, other, tolerance, 0.7), rtol=1e-4)


@styles
@pytest.mark.parametrize(("shape", "step", "knee"), [((4, 8), 1, np.inf), ((16, 44), 3, 1e5)])
def test_the_products_that_weights_are_fitted_to(style, shape, step, knee):
    (plane, source), given = pair(style, shape), [make.plane(make.seeded(), shape, style, -PEAK)]
    count = OWN_TERMS + len(given) + 1
    sums, lines = np.zeros((count, count)), np.zeros((count, shape[1] + 16), np.float32)
    weights._correlate(gather_terms(plane, given), source, step, knee, lines, sums)
    expected = measures.correlations(plane, given, source, step, knee)
    scales = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(sums / scales, np.tril(expected / scales), atol=1e-5)

"""`flow`'s kernels give exactly what the format's arithmetic does."""

import numpy as np
import pytest
import random_planes as make
from numpy.testing import assert_array_equal
from random_planes import styles
from references import flow

from lfpcodec.coding.edges import frame_plane
from lfpcodec.coding.picture import PEAK
from lfpcodec.predictors.flow import motion
from lfpcodec.predictors.flow.fit import TERMS, Fit
from lfpcodec.predictors.flow.planes import blur, make_source, mix, warp_densely

LONGEST = 1 << 18
cells = pytest.mark.parametrize("cell", [4, 8])


@styles
@pytest.mark.parametrize("shape", [(4, 16), (8, 32), (12, 48)])
def test_mixing_and_blurring(style, shape):
    random, out = make.seeded(style, shape), np.empty(shape, np.int16)
    first, second = make.plane(random, shape, style, -PEAK), make.plane(random, shape, style)
    for share in (0, 1, 85, 256):
        mix(first, second, share, out)
        assert_array_equal(out, flow.mix(first, second, share))
    for offset in ((0, 1), (1, 0), (0, 2), (2, 0), (0, 4), (4, 0)):
        blur(first, *offset, out)
        assert_array_equal(out, flow.blur(first, *offset))


@styles
@cells
@pytest.mark.parametrize(("subsampling", "reach"), [((0, 0), 900), ((0, 0), LONGEST), ((1, 1), 9000), ((0, 2), 900)])
def test_dense_warp(style, cell, subsampling, reach):
    random = make.seeded(style, cell, subsampling, reach)
    plane = make.plane(random, (16, 32), style)
    field = make.field(random, ((16 << subsampling[0]) // cell, (32 << subsampling[1]) // cell), reach)
    assert_array_equal(warp_densely(make_source(plane, subsampling), field), flow.warp(plane, field, cell, subsampling))


@cells
@pytest.mark.parametrize("share", [256, -85])
@pytest.mark.parametrize(("shape", "reach"), [((1, 1), 900), ((5, 7), 6000), ((4, 4), LONGEST)])
def test_fields_are_looked_up_and_thrown(cell, share, shape, reach):
    random = make.seeded(cell, share, shape)
    field, offsets = make.field(random, shape, reach), make.field(random, shape, reach)
    assert_array_equal(motion.look_up(field, offsets, cell, share), flow.look(field, offsets, cell, share))
    assert_array_equal(motion.thrown(field, cell, share), flow.throw(field, cell, share))


def frames_and_field(style, cell, share, reach):
    random = make.seeded(style, cell, share)
    earlier = make.plane(random, (16, 32), style)
    return earlier, np.roll(earlier, 1, 1), *(make.field(random, (16 // cell, 32 // cell), reach) for _ in range(2))


@styles
@cells
@pytest.mark.parametrize(("share", "reach"), [(256, 900), (100, 5000), (128, LONGEST)])
def test_choosing_among_neighbours(style, cell, share, reach):
    earlier, later, field, other = frames_and_field(style, cell, share, reach)
    expected = flow.choose(earlier, later, field, other[None], share)
    motion.choose(frame_plane(earlier), frame_plane(later), other[None], share, field)
    assert_array_equal(field, expected)


@styles
@cells
@pytest.mark.parametrize(("share", "reach", "stiffness"), [(256, 300, 80), (100, 5000, 4096), (128, LONGEST, 128)])
def test_variational_steps(style, cell, share, reach, stiffness):
    earlier, later, field, _ = frames_and_field(style, cell, share, reach)
    assert_array_equal(motion.gradient_sums(earlier, later), flow.gradients(earlier, later, 4))
    arguments = earlier, later, field, share, stiffness, 2
    assert_array_equal(motion.polished(*arguments), flow.polish(*arguments))


@styles
@pytest.mark.parametrize("shape", [(4, 16), (36, 48)])
def test_fits_match_to_the_last_bit(style, shape):
    random, fit, reference = make.seeded(style, shape), Fit(shape), flow.Fit(shape)
    for _ in range(3):
        fit.terms[:] = [make.plane(random, shape, style, -PEAK) for _ in range(TERMS)]
        fit.terms[-1] = (fit.terms[0] >> 1) - (fit.terms[5] >> 2)
        base = make.plane(random, shape, style)
        assert_array_equal(fit.apply(base), reference.apply(fit.terms, base))
        fit.learn()
        reference.learn(fit.terms)
        assert_array_equal(fit._sums.ravel(), reference.sums.ravel())

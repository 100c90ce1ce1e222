"""`flow`'s second look at a frame, once its transmitted motion is known.

The compensated picture is close to the frame, so other pictures can be matched to it densely, at no cost in bits.
"""

from typing import NamedTuple

import numpy as np

from lfpcodec.coding.blending import PATCH, Stack, blend, repeat_edges
from lfpcodec.coding.compensation import Compensated
from lfpcodec.coding.enhancement import Candidates, Network, describe, frame_plane, smooth
from lfpcodec.coding.estimation import CELL, build_pyramid, estimate_motion
from lfpcodec.coding.motion import SHARE
from lfpcodec.coding.overlap import warp
from lfpcodec.coding.picture import Picture
from lfpcodec.coding.quadtree import LEVEL
from lfpcodec.coding.quantiser import frame_spacing
from lfpcodec.coding.shrinkage import remove_noise

MATCHED = 4
SMOOTHNESS = 128
_FIRST_MATCHED = 9


class Refinement(NamedTuple):
    """Hypotheses for each plane, and luma's as a network sees them."""

    stacks: list[Stack]
    luma: Candidates


def gather_hypotheses(moved: Compensated, matched: int) -> Refinement:
    """In order: the picture, itself towards its first hypothesis, its references' predictions, the predictor's
    picture, four blurs and a denoising of itself, then the predictor's and `matched` references, matched to it."""
    subsampling, shape = moved.geometry.subsampling, moved.picture[0].shape
    columns = shape[1] + -shape[1] % (16 << max(across for _, across in subsampling))
    others = [moved.predicted, *(reference.picture for reference in moved.references[:matched])]
    pyramid = build_pyramid(moved.picture[0])
    fields = [estimate_motion(pyramid, build_pyramid(other[0]), smoothness=SMOOTHNESS) for other in others]
    unit, stacks = min(frame_spacing(moved.qp), 4096), []
    for number, (plane, shifts) in enumerate(zip(moved.picture, subsampling, strict=True)):
        planes = [plane, plane + moved.spread[number], plane if number else plane - moved.echo, moved.predicted[number]]
        planes += [plane] * 5 + [
            warp(other[number], field, shifts) for other, field in zip(others, fields, strict=True)
        ]
        planes += [plane] * (1 + matched - len(others))
        stack = repeat_edges(np.stack(planes), (plane.shape[0], columns >> shifts[1]))
        if number == 0:
            framed = frame_plane(stack[0])
            smooth(framed, 8 * unit, stack[0], stack[4:8])
            remove_noise(framed, 2 * unit, stack[0], stack[8])
        stacks.append(stack)

    luma, tree, motion = stacks[0], moved.tree, moved.motion
    mean = luma[_FIRST_MATCHED + 1 :].sum(axis=0, dtype=np.int32) // matched
    pairs = [(luma[1:], luma[0]), (luma[1:4], mean.astype(np.int16)), (luma[_FIRST_MATCHED:], mean.astype(np.int16))]
    phases = np.abs(((motion[..., 1:3] + 8) & 15) - 8)
    notes = (
        16 * tree[LEVEL] - 24,
        24 * tree[SHARE],
        16 * motion[..., 0],
        16 * motion[..., 3],
        8 * phases[..., 0] - 16,
        8 * phases[..., 1] - 16,
        np.minimum(np.abs(motion[..., 1:3]).sum(axis=2) >> 1, 64),
    )
    patches = np.stack(notes).repeat(CELL // PATCH, axis=1).repeat(CELL // PATCH, axis=2)
    features = describe(pairs, [*patches, 4 * moved.kind - 16, 32 * (moved.kind & 1)], moved.qp, shape)
    return Refinement(stacks, Candidates(luma, features, shape))


def refine(network: Network, moved: Compensated, matched: int) -> list[Picture]:
    """The network's blend, and then matched pictures for the encoder to weigh."""
    stacks, luma = gather_hypotheses(moved, matched)
    (codes,) = network(luma.features[None])
    blended = blend(stacks, moved.geometry.subsampling, codes[0])
    pictures = [blended, *([stack[index] for stack in stacks] for index in range(_FIRST_MATCHED, _FIRST_MATCHED + 3))]
    widths = [plane.shape[1] for plane in moved.picture]
    return [tuple(plane[:, :width] for plane, width in zip(picture, widths, strict=True)) for picture in pictures]

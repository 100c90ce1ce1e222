"""`flow`'s second look at a frame, once its transmitted motion is known.

The compensated picture is close to the frame, so other pictures can be matched to it densely, at no cost in bits.
"""

from functools import partial

import numpy as np

from lfpcodec.coding.blending import PATCH, Stack, repeat_edges
from lfpcodec.coding.compensation import Compensated
from lfpcodec.coding.enhancement import Candidates, Network, describe, enhance, frame_plane, smooth, widened
from lfpcodec.coding.estimation import CELL, Field, build_pyramid, estimate_motion
from lfpcodec.coding.motion import SHARE
from lfpcodec.coding.overlap import warp
from lfpcodec.coding.parameters import Preset
from lfpcodec.coding.picture import Picture, Plane
from lfpcodec.coding.quadtree import LEVEL
from lfpcodec.coding.quantiser import frame_spacing
from lfpcodec.coding.shrinkage import remove_noise
from lfpcodec.coding.threads import together
from lfpcodec.predictors.flow_planes import blur

_SMOOTHNESS = 128
_OWN = 10


def match_pictures(moved: Compensated, preset: Preset, threads: int) -> list[Picture]:
    """References matched to the compensated picture. `slow` has more, and the predictor's picture matched loosely,
    which keeps the detail of its motion and corrects the rest."""
    pyramid, count = build_pyramid(moved.picture[0]), 4 if preset == "slow" else 2

    def match(picture: Picture, loosely: bool) -> Picture:
        field = estimate_motion(pyramid, build_pyramid(picture[0]), smoothness=_SMOOTHNESS)
        field = _local_means(field) if loosely else field
        return tuple(
            warp(plane, field, shifts) for plane, shifts in zip(picture, moved.geometry.subsampling, strict=True)
        )

    references = [partial(match, reference.picture, False) for reference in moved.references[:count]]
    missing = [lambda: moved.picture] * (count - len(references))
    return together([*references, *missing, *[partial(match, moved.predicted, True)] * (preset == "slow")], threads)


def _local_means(field: Field) -> Field:
    sums = np.pad(field, ((2, 2), (2, 2), (0, 0)), mode="edge")
    for _ in range(2):
        sums = (sums[:-4] + sums[1:-3] + sums[2:-2] + sums[3:-1] + sums[4:]).swapaxes(0, 1)
    return np.ascontiguousarray((sums + 12) // 25)


def refinement_candidates(moved: Compensated, matched: list[Picture], number: int) -> Candidates:
    """A plane itself; moved by its spread and its echo; four blurs; three denoisings; and then for the predictor's
    picture and each matched one: all of it, its small differences, and its smooth ones."""
    plane, unit = moved.picture[number], min(frame_spacing(moved.qp), 4096)
    spread, echo = moved.spread[number], np.zeros_like(plane) if number else moved.echo
    others = repeat_edges(np.stack([picture[number] for picture in (moved.predicted, *matched)]), widened(plane.shape))
    stack = np.empty((_OWN + 3 * len(others), *others.shape[1:]), np.int16)
    stack[:3] = repeat_edges(np.stack([plane, plane + (spread >> 1), plane - echo]), others.shape[1:])
    base, framed = stack[0], frame_plane(plane)
    smooth(framed, 8 * unit, base, stack[3:7])
    for source, out in zip((framed, frame_plane(spread), frame_plane(echo)), stack[7:_OWN], strict=True):
        remove_noise(source, 2 * unit, base, out)
    whole, small, gentle = np.split(stack[_OWN:], 3)
    whole[:] = others
    for difference, small_out, gentle_out in zip(others - base, small, gentle, strict=True):
        remove_noise(frame_plane(-difference), 3 * unit, base, small_out)
        _blur_widely(difference, gentle_out)
        gentle_out += base
    pairs: list[tuple[Stack, Plane]] = [(stack[1:], base), (whole, whole[2]), (whole[:1], whole[1])]
    return Candidates(stack, describe(pairs, _notes(moved, number), moved.qp, plane.shape), plane.shape)


def _blur_widely(plane: Plane, out: Plane) -> None:
    between = np.empty_like(plane)
    for reach in (1, 2):
        blur(plane, 0, reach, between)
        blur(between, reach, 0, out)
        plane = out


def _notes(moved: Compensated, number: int) -> list[np.ndarray | int]:
    tree, motion = moved.tree, moved.motion
    phases = np.abs(((motion[..., 1:3] + 8) & 15) - 8)
    cells = (
        16 * tree[LEVEL] - 24,
        24 * tree[SHARE],
        16 * motion[..., 0],
        16 * motion[..., 3],
        8 * phases[..., 0] - 16,
        8 * phases[..., 1] - 16,
        np.minimum(np.abs(motion[..., 1:3]).sum(axis=2) >> 1, 64),
    )
    patches = np.stack(cells).repeat(CELL // PATCH, axis=1).repeat(CELL // PATCH, axis=2)
    down, across = moved.geometry.subsampling[number]
    return [*patches[:, :: 1 << down, :: 1 << across], 4 * moved.kind - 16, 32 * (moved.kind & 1) - 64 * (number > 0)]


def refine(network: Network, moved: Compensated, preset: Preset, threads: int) -> list[Picture]:
    """The network's blend, which for `medium` is of luma alone, and two matched references for the encoder to weigh."""
    matched = match_pictures(moved, preset, threads)

    def improve(number: int) -> Plane:
        return enhance(network, refinement_candidates(moved, matched, number))

    count = len(moved.picture) if preset == "slow" else 1
    planes = together([partial(improve, number) for number in range(count)], threads)
    return [(*planes, *moved.picture[count:]), *matched[:2]]

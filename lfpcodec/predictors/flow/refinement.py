"""`flow`'s second look at a frame, once its transmitted motion is known.

The compensated picture is close to the frame, so earlier frames can be matched to it densely, at no cost in bits. Each
has its own noise, coding error and aliasing, so a blend of many predicts better than the two that a block refers to.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import frame_plane, grown, repeat_edges
from lfpcodec.coding.entropy.quadtree import LEVEL
from lfpcodec.coding.filters.blending import PATCH, Stack, logarithm
from lfpcodec.coding.filters.enhancement import Candidates, Network, describe, energies, enhance, smooth, weigh
from lfpcodec.coding.filters.shrinkage import remove_noise
from lfpcodec.coding.inter.compensation import Compensated
from lfpcodec.coding.inter.estimation import CELL, Field, build_pyramid, estimate_motion
from lfpcodec.coding.inter.motion import FIRST_REFERENCE, FIRST_VECTOR, SECOND_REFERENCE, SHARE
from lfpcodec.coding.inter.references import Reference
from lfpcodec.coding.picture import Errors, Picture, Plane
from lfpcodec.coding.residual.quantiser import frame_spacing
from lfpcodec.kernels.threads import together
from lfpcodec.predictors.flow.hypotheses import to_fine, to_patches
from lfpcodec.predictors.flow.motion import WHOLE, polished
from lfpcodec.predictors.flow.planes import Source, blur, make_source, padded_width, warp_densely

_STIFFNESS, _STEPS = 80, 2
_PLANE, _BLURRED, _DENOISED, _MEAN, _OWN = 0, slice(1, 5), 5, 6, 7
"""Where the hypotheses that come from the plane lie in the stack. Each hint's forms follow, and then each match's."""
_HINTS = 3
_WHOLE, _SMALL, _SOFT, _FORMS = range(4)
_FROM_MEAN, _PHASE_Y, _PHASE_X, _AGE, _RELATIVE_QP, _MATCH_FEATURES = range(_FORMS, _FORMS + 6)
"""A matched frame's features, after its forms' distances."""
_ERRORS = np.array([(16 + code % 16) << code // 16 for code in range(256)], np.int64)
"""The first hypothesis needs no weight, so its code gives the expected error, in 4096ths of a squared spacing."""


class Match(NamedTuple):
    """An earlier frame's planes, and a field over patches that moves them onto the compensated picture."""

    frame: Reference
    sources: list[Source]
    field: Field


def _padded(picture: Picture, number: int, moved: Compensated) -> Plane:
    """One plane of a picture that is grown to `padded_width`."""
    plane, (_, across) = picture[number], moved.geometry.subsampling[number]
    return grown(plane, (len(plane), padded_width(moved.geometry) >> across))


def match_history(moved: Compensated, slots: int, threads: int) -> list[Match]:
    """Matches up to `slots` frames: whole samples by blocks, and the rest by variational steps."""
    luma = _padded(moved.picture, 0, moved)
    pyramid = build_pyramid(luma)

    def match(frame: Reference) -> Match:
        planes = [_padded(frame.picture, number, moved) for number in range(len(frame.picture))]
        sources = [make_source(*pair) for pair in zip(planes, moved.geometry.subsampling, strict=True)]
        field = to_patches(to_fine(estimate_motion(pyramid, build_pyramid(planes[0]), fractional=False)), CELL)
        for _ in range(_STEPS):
            field = polished(warp_densely(sources[0], field), luma, field, WHOLE, _STIFFNESS, 1)
        return Match(frame, sources, field)

    return together([partial(match, frame) for frame in moved.history[:slots]], threads)


def refinement_candidates(moved: Compensated, matches: list[Match], slots: int, number: int) -> Candidates:
    """The plane itself, four blurs, a denoising, and the mean of the matched frames. Then three forms of each other
    picture: the plane moved by its spread, the plane less its echo, the predictor's picture, and each matched frame."""
    plane, unit = moved.picture[number], min(frame_spacing(moved.qp), 4096)
    base = _padded(moved.picture, number, moved)
    stack = np.empty((_OWN + _FORMS * (_HINTS + len(matches)), *base.shape), np.int16)
    stack[_PLANE], framed = base, frame_plane(base)
    smooth(framed, 8 * unit, base, stack[_BLURRED])
    remove_noise(framed, 2 * unit, base, stack[_DENOISED])
    forms = stack[_OWN:].reshape(-1, _FORMS, *base.shape)
    hints = plane + (moved.spread[number] >> 1), plane if number else plane - moved.echo, moved.predicted[number]
    forms[:_HINTS, _WHOLE] = repeat_edges(np.stack(hints), base.shape)
    for match, (whole, *_) in zip(matches, forms[_HINTS:], strict=True):
        warp_densely(match.sources[number], match.field, whole)
    for triple in forms:
        _derive_forms(base, 5 * unit // 8, triple)
    stack[_MEAN] = _mean(forms[_HINTS:, _SMALL])

    features = describe(stack[1 : _OWN + _FORMS * _HINTS], base, _notes(moved, number), moved.qp, plane.shape)
    features = np.concatenate([features, _match_features(moved, matches, slots, number, stack)], axis=2)
    return Candidates(stack, features, plane.shape)


def _derive_forms(base: Plane, limit: int, forms: Stack) -> None:
    """From a picture in the first form: its differences from `base` kept to `limit`, and those differences blurred."""
    whole, small, soft = forms
    difference = whole - base
    blur(difference, 0, 1, small)
    blur(small, 1, 0, soft)
    soft += base
    np.add(np.minimum(np.maximum(difference, -limit), limit), base, out=small)


def _match_features(
    moved: Compensated, matches: list[Match], slots: int, number: int, stack: Stack
) -> NDArray[np.uint8]:
    """For each matched frame: its forms' distances from the plane, its distance from the mean, how far its vectors are
    from whole samples, its distance in time, and its QP. Those of a missing frame are all 128."""
    matched, (down, across) = stack[_OWN + _FORMS * _HINTS :], moved.geometry.subsampling[number]
    own = energies(matched, stack[_PLANE], moved.qp)
    features = np.full((*own.shape[:2], slots, _MATCH_FEATURES), 128, np.uint8)
    features[:, :, : len(matches), :_FORMS] = own.reshape(*own.shape[:2], -1, _FORMS)
    features[:, :, : len(matches), _FROM_MEAN] = energies(
        np.ascontiguousarray(matched[_SMALL::_FORMS]), stack[_MEAN], moved.qp
    )
    for slot, (frame, _, field) in enumerate(matches):
        for axis, shift in enumerate((down, across)):
            vectors = field[:: 1 << down, :: 1 << across, axis] >> shift
            features[:, :, slot, (_PHASE_Y, _PHASE_X)[axis]] = 96 + (np.abs(((vectors + 128) & 255) - 128) >> 1)
        features[:, :, slot, _AGE] = 144 + logarithm(np.array([min(abs(moved.index - frame.index), 64)]), 3)
        features[:, :, slot, _RELATIVE_QP] = 128 + 4 * min(max(frame.qp - moved.qp, -16), 16)
    return features.reshape(*own.shape[:2], -1)


def _notes(moved: Compensated, number: int) -> list[np.ndarray | int]:
    tree, motion = moved.tree, moved.motion
    phases = np.abs(((motion[..., FIRST_VECTOR] + 8) & 15) - 8)
    cells = (
        16 * tree[LEVEL] - 24,
        24 * tree[SHARE],
        16 * motion[..., FIRST_REFERENCE],
        16 * motion[..., SECOND_REFERENCE],
        8 * phases[..., 0] - 16,
        8 * phases[..., 1] - 16,
        np.minimum(np.abs(motion[..., FIRST_VECTOR]).sum(axis=2) >> 1, 64),
    )
    patches = np.stack(cells).repeat(CELL // PATCH, axis=1).repeat(CELL // PATCH, axis=2)
    down, across = moved.geometry.subsampling[number]
    frame = 8 * ((moved.kind - 1) >> 1) - 16, 32 * (moved.kind & 1) - 16, 32 * (number > 0)
    return [*patches[:, :: 1 << down, :: 1 << across], *frame]


def refine(network: Network, slots: int, moved: Compensated, threads: int) -> tuple[list[Picture], list[Errors]]:
    """The network's blend and then means for the encoder to weigh, and the errors that the network expects.

    The history alternates between base frames and others, or between earlier and later ones, so each has its own.
    The means are only subtracted from, so they are not clipped to the working range.
    """
    matches = match_history(moved, slots, threads)

    def improve(number: int) -> tuple[list[Plane], Errors]:
        candidates = refinement_candidates(moved, matches, slots, number)
        stack = candidates.stack
        matched = stack[_OWN + _FORMS * _HINTS :].reshape(-1, _FORMS, *stack.shape[1:])
        even, odd = matched[0:6:2], matched[1::2] if len(matched) > 1 else matched
        means = _mean(even[:, _SMALL]), _mean(even[:, _SOFT]), _mean(odd[:, _SOFT]), stack[_MEAN]
        codes, columns = weigh(network, candidates), candidates.shape[1]
        errors = _ERRORS[codes[:, : columns // PATCH, 0]] * frame_spacing(moved.qp) ** 2 >> 12
        return [enhance(candidates, codes), *(mean[:, :columns] for mean in means)], errors

    results = together([partial(improve, number) for number in range(len(moved.picture))], threads)
    return list(zip(*(planes for planes, _ in results), strict=True)), [errors for _, errors in results]


def _mean(stack: Stack) -> Plane:
    mean: Plane = (stack.sum(axis=0, dtype=np.int32) // len(stack)).astype(np.int16)
    return mean

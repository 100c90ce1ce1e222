"""The lossy coder takes its limits from the profile."""

from dataclasses import replace

import numpy as np
import pytest
from support import SAMPLE

from lfpcodec import open_video
from lfpcodec.coding.entropy.quadtree import LEVEL
from lfpcodec.coding.inter.motion import CANDIDATE, FIRST_VECTOR
from lfpcodec.coding.limits import FORMAT_1
from lfpcodec.coding.parameters import CodingParameters
from lfpcodec.coding.profile import FILTER, SYNTAX, choose_profile
from lfpcodec.coding.stretch import Stretch
from lfpcodec.decoder.segment import start_segment
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.effort import EFFORTS
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.video.geometry import Geometry

PROFILE = choose_profile(1, CodingParameters("medium"))
GEOMETRY = Geometry(88, 72, 8, ((0, 0), (1, 1), (1, 1)))
EFFORT = EFFORTS["slow"]._replace(candidates=16, history=16, neighbours=0, patience=1.0)

SMALL = FORMAT_1._replace(
    layers=2, references=2, history=2, recent=1, candidates=3, vector_bits=8, motion_level=1, transform_level=2
)
LEAST = SMALL._replace(layers=1, history=1, recent=0, candidates=2, motion_level=0, transform_level=1)
LARGE = FORMAT_1._replace(layers=9, history=14, recent=12, candidates=16)


class Seen:
    """A recorder of each frame's motion."""

    def __init__(self):
        self.frames = []

    def add_compensated(self, moved):
        self.frames.append(moved)

    def add_symbols(self, *_):
        pass

    add_filtered = add_symbols


@pytest.fixture(scope="module")
def frames():
    """A pan of 6 samples a frame, so that far references need long vectors."""
    with open_video(SAMPLE) as reader:
        planes = [frame.planes for frame in reader]
    return [
        tuple(
            np.roll(plane, 6 * time >> shift, 1)[: 72 >> shift, : 88 >> shift].copy()
            for plane, shift in zip(planes[time % len(planes)], (0, 1, 1), strict=True)
        )
        for time in range(15)
    ]


def code_and_decode(frames, limits, in_order):
    """Returns what the decoder compensated. The entropy models start untrained, since their alphabets differ."""
    models = {SYNTAX: Model.build(), FILTER: shipped_model(FILTER)}
    toolkit = Toolkit(GEOMETRY, replace(PROFILE, limits=limits), load_predictor("flow"), models)
    decoder = start_segment(replace(toolkit, recorder=(seen := Seen())))
    for coded in LossySegment(toolkit, EFFORT, 22, in_order, Stretch()).code(frames):
        decoded = decoder.decode(coded.index, coded.payload)
        assert all(map(np.array_equal, decoded, coded.reconstruction))
        assert np.abs(decoded[0].astype(int) - coded.source[0]).mean() < 4
    return seen.frames


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("limits", [SMALL, LEAST])
def test_smaller_limits_are_reached_and_kept(frames, limits, in_order):
    moved = code_and_decode(frames, limits, in_order)
    assert max(frame.tree[LEVEL].max() for frame in moved) == limits.motion_level
    assert max(frame.tree[CANDIDATE].max() for frame in moved) == limits.candidates - 1
    assert max(len(frame.references) for frame in moved) == limits.references
    assert max(len(frame.history) for frame in moved) == limits.history
    assert max(frame.kind - 1 >> 1 for frame in moved) == limits.layers - 1
    assert max(np.abs(frame.motion[..., FIRST_VECTOR]).max() for frame in moved) < 1 << limits.vector_bits


def test_larger_limits_are_used(frames):
    moved = code_and_decode(frames, LARGE, in_order=True)
    assert max(frame.tree[CANDIDATE].max() for frame in moved) >= FORMAT_1.candidates
    assert max(len(frame.history) for frame in moved) > FORMAT_1.history


@pytest.mark.parametrize(
    "change", [{"references": 5}, {"candidates": 17}, {"motion_level": 4}, {"transform_level": 4}, {"vector_bits": 15}]
)
def test_limits_beyond_the_kernels_capacities_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(PROFILE, limits=FORMAT_1._replace(**change))

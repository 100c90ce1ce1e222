"""Training examples for `flow`'s networks: its hypotheses and features on augmented and coded clips."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.parameters import Preset
from lfpcodec.coding.picture import Plane, to_picture
from lfpcodec.predictors.flow_ahead import FORMS, Extrapolation
from lfpcodec.predictors.flow_between import Interpolation
from lfpcodec.predictors.flow_hypotheses import Frame, Hypotheses
from lfpcodec.training.clips import Clip
from lfpcodec.training.sequences import augmented_sequence

SIZE = 112
SCORED_ROWS = np.flatnonzero(np.isin(np.arange(SIZE) % 8, (0, 3, 5, 6)))
"""The loss looks at half of the rows, with every place in a patch among them."""

Video = NDArray[np.uint8]
"""[frames, rows, columns]."""


class Examples(NamedTuple):
    """`features` is [examples, patch rows, patch columns, channels].

    `differences` is [examples, hypotheses, scored rows, columns], from the main guess at the working depth. In the
    main guess's own place is the truth.
    """

    features: NDArray[np.uint8]
    differences: NDArray[np.int16]


def make_examples(network: str, clips: Sequence[Clip], count: int, random: np.random.Generator) -> Examples:
    """Examples for the network of this name."""
    if network == "between":
        source = _between(clips, random)
    else:
        source = _ahead(clips, "slow" if network == "ahead_slow" else "medium", random)
    for number, (hypotheses, truth) in enumerate(islice(source, count)):
        guesses = hypotheses.stacks[0][:, SCORED_ROWS]
        if number == 0:
            features = np.empty((count, *hypotheses.features.shape), np.uint8)
            examples = Examples(features, np.empty((count, *guesses.shape), np.int16))
        examples.features[number] = hypotheses.features
        examples.differences[number] = guesses - guesses[0]
        examples.differences[number, 0] = truth[SCORED_ROWS] - guesses[0]
    return examples


def _ahead(clips: Sequence[Clip], preset: Preset, random: np.random.Generator) -> Iterator[tuple[Hypotheses, Plane]]:
    coded_share, distant_share = (0.3, 0.1) if preset == "slow" else (0.7, 0.2)
    while True:
        gaps = np.ones(random.integers(7, 14), int)
        if random.random() < distant_share:
            step = random.choice([2, 4, 8])
            gaps = np.full(min(len(gaps), 32 // step), step)
            gaps[random.integers(len(gaps))] = random.integers(1, step + 1)
        video = _film(clips, gaps.sum() + 1, random)
        indices = [index for index in (0, *gaps.cumsum().tolist()) if index < len(video)]
        video = video[indices]
        seen = _coded(video, random) if random.random() < coded_share else video
        state = Extrapolation(_frame(0, seen[0]), FORMS[preset])
        for number, index in enumerate(indices[1:], 1):
            if state.has_motion:
                hypotheses = state.hypotheses(index)
                if random.random() < 0.15 * number - 0.15:  # most frames of real clips have a long past
                    yield hypotheses, to_picture([video[number]], 8)[0]
            if index != indices[-1]:
                state.advance(_frame(index, seen[number]))


def _between(clips: Sequence[Clip], random: np.random.Generator) -> Iterator[tuple[Hypotheses, Plane]]:
    while True:
        video = _film(clips, random.choice([7, 9, 17, 33], p=[0.4, 0.3, 0.25, 0.05]), random)
        if len(video) < 3:
            continue
        seen = _coded(video, random) if random.random() < 0.75 else video
        for span in (2, 2 + int(random.integers(3)), int(random.integers(len(video) // 2, len(video))) | 2):
            span = min(span, len(video) - 1)
            first = int(random.integers(len(video) - span))
            index = first + (span // 2 if random.random() < 0.85 else int(random.integers(1, span)))
            paths = Interpolation(_frame(first, seen[first]), _frame(first + span, seen[first + span]), index)
            yield paths.hypotheses(), to_picture([video[index]], 8)[0]


def _frame(index: int, luma: NDArray[np.uint8]) -> Frame:
    return Frame(index, to_picture([luma], 8), ((0, 0),))


def _film(clips: Sequence[Clip], frames: int, random: np.random.Generator) -> Video:
    """Up to `frames` augmented frames. Some are interlaced, aliased, unevenly timed, or flicker."""
    kind = random.choice(["plain", "interlaced", "aliased", "uneven"], p=[0.72, 0.08, 0.12, 0.08])
    size = 3 * SIZE // 2 if kind == "aliased" else SIZE
    video = augmented_sequence(clips, size, frames * (2 if kind in ("interlaced", "uneven") else 1), random).numpy()
    if kind == "interlaced":
        video[:-1:2, 1::2] = video[1::2, 1::2]
        video = video[:-1:2]
    elif kind == "uneven":
        video = video[np.arange(len(video)) % 3 < 2][:frames]
    elif kind == "aliased":  # takes two samples from every three, with too little filtering
        for _ in range(2):
            halves = np.stack([video[:, ::3], (video[:, 1::3] + video[:, 2::3]) / 2], axis=2)
            video = halves.reshape(len(video), SIZE, -1).transpose(0, 2, 1)
    video = 128 * video + 128
    if random.random() < 0.15:
        video *= 1 + random.normal(0, 0.004, (len(video), 1, 1)) + random.normal(0, 0.006) * np.c_[: len(video)][:, None]
    return np.ascontiguousarray(video.round().clip(0, 255), np.uint8)


def _coded(video: Video, random: np.random.Generator) -> Video:
    """The video after x264 at a QP from 22 to 37, which stands in for our own decoder's frames."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width = encoder.height = SIZE
    encoder.pix_fmt, encoder.thread_count, decoder.thread_count = "yuv420p", 1, 1
    encoder.options = {"preset": "veryfast", "qp": str(random.integers(22, 38))}
    chroma = np.full((SIZE // 2, SIZE), 128, np.uint8)
    frames = [av.VideoFrame.from_ndarray(np.concatenate([luma, chroma]), "yuv420p") for luma in video]
    packets = [packet for frame in (*frames, None) for packet in encoder.encode(frame)]
    decoded = [frame.to_ndarray()[:SIZE] for packet in (*packets, None) for frame in decoder.decode(packet)]
    return np.stack(decoded).astype(np.uint8)

"""Training examples for `flow`'s networks: its hypotheses and features on augmented and coded clips."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.parameters import Preset
from lfpcodec.coding.picture import Plane, to_picture
from lfpcodec.predictors.flow.ahead import FORMS, Extrapolation
from lfpcodec.predictors.flow.between import Interpolation
from lfpcodec.predictors.flow.hypotheses import Frame, Hypotheses
from lfpcodec.training.data.clips import Clip
from lfpcodec.training.data.sequences import augmented_sequence

LEAST_FRAMES = 6
POOL_BYTES = 512 << 20

Video = NDArray[np.uint8]
"""[frames, rows, columns]."""

_Pairs = Iterator[tuple[Hypotheses, Plane]]
"""Guesses, each with the frame that they guess at."""


class Examples(NamedTuple):
    """`features` is [examples, patch rows, patch columns, channels].

    `differences` is [examples, hypotheses, scored rows, columns], from the main guess at the working depth. In the
    main guess's own place is the truth.
    """

    features: NDArray[np.uint8]
    differences: NDArray[np.int16]


def scored_rows(size: int) -> NDArray[np.intp]:
    """The loss looks at half of the rows, with every place in a patch among them."""
    return np.flatnonzero(np.isin(np.arange(size) % 8, (0, 3, 5, 6)))


class ExamplePool:
    """The latest examples for the network of this name. `size` is a multiple of 16."""

    def __init__(self, network: str, clips: Sequence[Clip], size: int, random: np.random.Generator) -> None:
        self._random, self._rows = random, scored_rows(size)
        if network == "between":
            self._source = _between(clips, size, random)
        else:
            self._source = _ahead(clips, size, "slow" if network == "ahead_slow" else "medium", random)
        self._examples: deque[Examples] = deque(maxlen=POOL_BYTES // (20 * size * size) + 1)

    def add(self, count: int) -> Examples:
        """Makes new examples, and returns them."""
        made = []
        for hypotheses, truth in islice(self._source, count):
            guesses = hypotheses.stacks[0][:, self._rows]
            differences = guesses - guesses[0]
            differences[0] = truth[self._rows] - guesses[0]
            made.append(Examples(hypotheses.features, differences))
        self._examples += made
        return _stacked(made)

    def draw(self, count: int) -> Examples:
        return _stacked([self._examples[place] for place in self._random.integers(len(self._examples), size=count)])


def _stacked(examples: Sequence[Examples]) -> Examples:
    return Examples(np.stack([each.features for each in examples]), np.stack([each.differences for each in examples]))


def _ahead(clips: Sequence[Clip], size: int, preset: Preset, random: np.random.Generator) -> _Pairs:
    while True:
        video = _film(clips, size, int(random.integers(8, 21)), random)
        seen = _coded(video, random) if random.random() < (0.3 if preset == "slow" else 0.7) else video
        state = Extrapolation(_frame(0, seen[0]), FORMS[preset])
        for index in range(1, len(video)):
            if state.has_motion:
                hypotheses = state.hypotheses()
                if random.random() < min(0.15 * index - 0.15, 0.6):  # most frames of real clips have a long past
                    yield hypotheses, to_picture([video[index]], 8)[0]
            state.advance(_frame(index, seen[index]))


def _between(clips: Sequence[Clip], size: int, random: np.random.Generator) -> _Pairs:
    while True:
        video = _film(clips, size, random.choice([7, 9, 17], p=[0.4, 0.35, 0.25]), random)
        seen = _coded(video, random) if random.random() < 0.75 else video
        for span in (2, 2, 2 + int(random.integers(3)), int(random.integers(len(video) // 2, len(video))) | 2):
            span = min(span, len(video) - 1)
            first = int(random.integers(len(video) - span))
            index = first + (span // 2 if random.random() < 0.85 else int(random.integers(1, span)))
            paths = Interpolation(_frame(first, seen[first]), _frame(first + span, seen[first + span]), index)
            yield paths.hypotheses(), to_picture([video[index]], 8)[0]


def _frame(index: int, luma: NDArray[np.uint8]) -> Frame:
    return Frame(index, to_picture([luma], 8), ((0, 0),))


def _film(clips: Sequence[Clip], size: int, frames: int, random: np.random.Generator) -> Video:
    """Up to `frames` augmented frames. Some are interlaced, aliased, unevenly timed or partly still, or flicker."""
    kind = random.choice(["plain", "interlaced", "aliased", "uneven", "still"], p=[0.6, 0.08, 0.12, 0.08, 0.12])
    side = 3 * size // 2 if kind == "aliased" else size
    video = augmented_sequence(clips, side, frames * (2 if kind in ("interlaced", "uneven") else 1), random).numpy()
    if kind == "interlaced":
        video[:-1:2, 1::2] = video[1::2, 1::2]
        video = video[:-1:2]
    elif kind == "uneven":
        video = video[np.arange(len(video)) % 3 < 2][:frames]
    elif kind == "still":  # as from a screen, or from a quiet camera on a tripod
        edge = size if random.random() < 0.6 else random.integers(size // 2, size)
        noise = random.standard_normal((len(video), size, edge), np.float32) * random.choice([0, 0, 0.3, 0.8])
        video[..., :edge] = video[0, :, :edge] + noise / 128
    elif kind == "aliased":  # takes two samples from every three, with too little filtering
        for _ in range(2):
            halves = np.stack([video[:, ::3], (video[:, 1::3] + video[:, 2::3]) / 2], axis=2)
            video = halves.reshape(len(video), size, -1).transpose(0, 2, 1)
    video = 128 * video + 128
    if random.random() < 0.15:
        video *= (
            1 + random.normal(0, 0.004, (len(video), 1, 1)) + random.normal(0, 0.006) * np.c_[: len(video)][:, None]
        )
    return np.ascontiguousarray(video.round().clip(0, 255), np.uint8)


def _coded(video: Video, random: np.random.Generator) -> Video:
    """The video after x264 at a QP from 22 to 37, which stands in for our own decoder's frames."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width = encoder.height = size = video.shape[1]
    encoder.pix_fmt, encoder.thread_count, decoder.thread_count = "yuv420p", 1, 1
    encoder.options = {"preset": "veryfast", "qp": str(random.integers(22, 38))}
    chroma = np.full((size // 2, size), 128, np.uint8)
    frames = [av.VideoFrame.from_ndarray(np.concatenate([luma, chroma]), "yuv420p") for luma in video]
    packets = [packet for frame in (*frames, None) for packet in encoder.encode(frame)]
    decoded = [frame.to_ndarray()[:size] for packet in (*packets, None) for frame in decoder.decode(packet)]
    return np.stack(decoded).astype(np.uint8)

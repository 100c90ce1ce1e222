"""Makes format 1's conformance streams that don't exist yet. It runs against release 0.1 only, with torch.

From the root of the checkout:

    git worktree add ../lfpcodec-0.1 8244909
    python -m venv ../lfpcodec-0.1/.venv
    ../lfpcodec-0.1/.venv/bin/pip install av==18.1.1 "../lfpcodec-0.1[train]"
    ../lfpcodec-0.1/.venv/bin/python tests/conformance/format1/make.py

It never replaces a stream, a checksum or a model: a released stream must decode for good. To cover more, add a case.
The small cases here are crops of the sample, and the rest are in `rendered.py`.
"""

import io
import json
import sys
import tempfile
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np

import lfpcodec
from lfpcodec import EncoderSettings, Frame, VideoFormat
from lfpcodec.coding import motion, residual
from lfpcodec.coding.coefficients import ESCAPE, REMAINDER_LENGTHS, TOKENS
from lfpcodec.coding.correction import COARSENESS
from lfpcodec.coding.header import FrameHeader
from lfpcodec.coding.intra import MODES
from lfpcodec.coding.quadtree import LEVEL, ROOT, fill_node, list_leaves
from lfpcodec.coding.quantiser import SCANS
from lfpcodec.coding.transform import KINDS
from lfpcodec.encoder.frame import Decisions
from lfpcodec.inference.model import Model
from lfpcodec.inference.network import Addition, Convolution, Lookup, Network, Value
from lfpcodec.video.y4m_header import parse_header

FOLDER = Path(__file__).resolve().parent
sys.path.append(str(FOLDER.parents[2]))  # only now, so that lfpcodec is the installed release and not the checkout

from tests.conformance.check import summarise  # noqa: E402
from tests.conformance.format1 import rendered  # noqa: E402

CHECKSUMS = FOLDER / "checksums.json"
SAMPLE = FOLDER.parents[2] / "samples" / "balloons.y4m"
TOP, LEFT = 40, 56


@cache
def sample():
    """The sample's frames forwards and then backwards, as [frame, plane, row, column] in 4:4:4 at 16 bits."""
    with lfpcodec.open_video(SAMPLE) as reader:
        frames = [[y, *(c.repeat(2, 0).repeat(2, 1) for c in chroma)] for y, *chroma in (f.planes for f in reader)]
    wide = np.array(frames + frames[-2::-1], np.int64)
    return 157 * wide + 61 * np.roll(wide, 1, 2) + 39 * np.roll(wide, 1, 3)  # neighbours fill the low bits


def crop(video, frames):
    """Alpha is luma from elsewhere. RGB takes the planes as they are."""
    geometry, made = video.geometry, []
    for index, planes in enumerate(sample()[:frames] >> 16 - geometry.bit_depth):
        alpha = planes[0, ::-1]
        sources = [planes[0], alpha] if len(geometry.shapes) == 2 else [*planes, alpha]
        cut = (
            source[TOP : TOP + geometry.height : 1 << down, LEFT : LEFT + geometry.width : 1 << across]
            for source, (down, across) in zip(sources, geometry.subsampling, strict=False)
        )
        made.append(
            Frame(tuple(plane.astype("u1" if geometry.bit_depth == 8 else "u2") for plane in cut), video, index)
        )
    return made


def clip(width, height, pix_fmt, frames):
    return crop(VideoFormat.of(width, height, pix_fmt, 25), frames)


def with_timestamps():
    """An uneven rate, and every tag of the header."""
    video = replace(
        VideoFormat.of(21, 13, "nv12", "30000/1001"),
        time_base=Fraction(1, 1000),
        aspect_ratio=Fraction(10, 11),
        scan="top-first",
        chroma_siting="left",
        color_range="limited",
        color_primaries=9,
        color_transfer=16,
        color_matrix=9,
        display_matrix=(0, 65536, 0, -65536, 0, 0, 0, 0, 1 << 30),
        raw_format="nv12",
    )
    times = [(-40, 40), (0, 67), (67, 33), (100, 33), (133, 500), (633, 7), (640, 33)]
    return [replace(frame, pts=t, duration=d) for frame, (t, d) in zip(crop(video, len(times)), times, strict=True)]


def with_y4m_lines():
    video = parse_header(b"YUV4MPEG2 W19 H11 F25:1 Im A1:1 C420paldv XYSCSS=420PALDV XNOTE=conformance")
    lines = [b" Itii", b" Itii", b"", b" I1pp XA=1", b" I1pp XA=1"]
    return [replace(frame, y4m_parameters=line) for frame, line in zip(crop(video, len(lines)), lines, strict=True)]


def with_few_levels():
    """The levels change halfway."""
    frames = clip(47, 39, "gray10le", 4)
    for frame in frames:
        frame.planes[0][:] = frame.planes[0] // 32 * 32 + 13 * (frame.index >= 2)
    return frames


def with_still_parts():
    """A flat border, a repeated frame, and then a change in one corner."""
    first, second, third = clip(31, 27, "yuv420p", 3)
    for plane in (*first.planes, *second.planes):
        plane[:2] = plane[-3:] = plane[:, :1] = plane[:, -4:] = 16
    corner = tuple(plane.copy() for plane in second.planes)
    corner[0][15:, 20:] = third.planes[0][15:, 20:]
    return [first, second, second, replace(third, planes=corner)]


def with_several_bands():
    """A narrow strip in a frame that is just large enough to be shared between learners."""
    video, strips = VideoFormat.of(201, 201, "gray", 25), sample()[:2, 0, :101, LEFT : LEFT + 5].repeat(2, 1) >> 8
    return [Frame((np.pad(strip[:201], ((0, 0), (90, 106))).astype("u1"),), video) for strip in strips]


def with_noise():
    """The low bytes of the middle frame are too noisy to code, so they are stored."""
    frames = clip(9, 7, "gray", 3)
    frames[1].planes[0][:] = sample()[1, 0, TOP : TOP + 7, LEFT : LEFT + 9] % 256
    return frames


def with_a_fade():
    frames = clip(45, 35, "yuv420p", 5)
    for frame in frames:
        frame.planes[0][:] = frame.planes[0] * (1 - frame.index / 8)
    return frames


def small_model():
    """A predictor with the forms of layer that the shipped ones may lack. Only its known-answer test runs `strided`."""
    random = np.random.default_rng(1)

    def convolution(sources, shape, shift, **settings):
        weight, bias = random.integers(-9, 10, shape, np.int8), random.integers(-99, 100, shape[0], np.int32)
        return Convolution(sources, weight, bias, np.full(shape[0], shift, np.int8), 128, **settings)

    layers = (
        convolution((0,), (2, 1, 5, 5), 6, depthwise=True),
        Lookup((1,), (np.arange(256) ** 2 >> 8).astype(np.uint8), 64),
        Addition((1, 2), 128),
        convolution((0, 3), (1, 4, 1, 1), 7),
    )
    strided = (convolution((0,), (3, 2, 3, 3), 7, stride=2), convolution((1,), (2, 3, 1, 1), -1))
    networks = {"frame": Network((Value(2),), layers, (4,)), "strided": Network((Value(2),), strided, (2,))}
    return Model.build(networks=networks, metadata={"predictor": "small", "predicts_change": True})


class EverySymbol(Decisions):
    """Takes each syntax value in turn, with no regard to the source. A search would need large frames to reach all."""

    LAYERS = (0, 0, 0, 0, 1, 2, 3, 4, 5)

    def __init__(self, toolkit):
        super().__init__(toolkit)
        self._turns, self._random = {}, np.random.default_rng(1)

    def _next(self, name, options):
        return next(self._turns.setdefault(name, count())) % options

    def header(self):
        index = self.plan.index
        history = (0, 1, 2, 7, 7, 8, 9, 10, 11)[index]  # the last are more than this preset has places for
        return FrameHeader(self.LAYERS[index], 6 + index, 0, True, history, index not in (0, 2), index != 3)

    def motion(self, context, references, predicted):
        syntax = motion.MotionSyntax.empty(context.velocity.shape[:2])
        syntax.tree[LEVEL] = (3, 2, 1, 1, 0, 1, 2, 1)[self.plan.index - 1]
        for row, column, level in list_leaves(syntax.tree):
            values = {motion.SHARE: (0, 1, 0, 2, 0)[self._next("share", 5)]}
            if values[motion.SHARE] < 2:
                mode = values[motion.MODE] = self._random.integers(motion.DOUBLE + 1)
                values[motion.CANDIDATE] = self._next("candidate", motion.CANDIDATES)
                for slot in range(mode - motion.SHIFT):
                    values[motion.REFERENCE + slot] = self._next("reference", len(references))
                for part in range((0, 2, 2, 4)[mode]):
                    far = self._next("far", 7) == 0
                    length = values[motion.LENGTH + part] = self._next(far, motion.LENGTHS if far else 4)
                    syntax.differences[part, row, column] = self._signed(self._of_length(length))
            for field, value in values.items():
                fill_node.py_func(syntax.tree[field], row, column, level, value)
        return syntax

    def weights(self, number, terms, last, final):
        return last + (self._random.integers(-1, 2, len(last), np.int32) << COARSENESS[: len(last)])

    def residual(self, number, context):
        """Each of the four roots has blocks of one size. Small blocks are many, so they come in fewer frames."""
        tree, levels = chosen = residual.Residual.empty(context.prediction.shape)
        sizes = [[0, 1], [2, 3]] if self.plan.index < 2 else [[3, 2], [2, 3]]
        tree[LEVEL] = np.kron(sizes, np.ones((ROOT, ROOT)))
        for row, column, level in list_leaves(tree):
            if row % ROOT == column % ROOT == 0:
                offset = self._next("offset", len(residual.QP_OFFSETS))
                fill_node.py_func(tree[residual.OFFSET], row, column, 3, offset)
            elif self._next("skip", 3) == 0:
                continue
            values = {residual.CODED: 1, residual.KIND: self._next(("kind", level), len(KINDS))}
            if self.plan.index < 2 or self._random.random() < 0.4:
                values[residual.MODE] = self._next("mode", MODES)
            for field, value in values.items():
                fill_node.py_func(tree[field], row, column, level, value)
            magnitudes = [self._next("token", TOKENS), 1 + self._next("last", TOKENS - 1)]
            if magnitudes[0] >= ESCAPE:
                magnitudes[0] += 2 * self._of_length(self._next("remainder", REMAINDER_LENGTHS))
            for at, magnitude in zip(SCANS[level], magnitudes, strict=False):
                y, x = divmod(int(at), 4 << level)
                levels[4 * row + y, 4 * column + x] = self._signed(magnitude)
        return chosen

    def _of_length(self, length):
        return self._random.integers(1 << length >> 1, 1 << length)

    def _signed(self, magnitude):
        return magnitude * self._random.choice([-1, 1])


def cases(model_path):
    """Each stream's frames and settings."""
    return {
        "b-frames-fast": (clip(45, 35, "yuv420p", 9), {"preset": "fast"}),
        "b-frames-medium": (clip(67, 37, "yuv420p", 17), {"qp": 30}),
        "b-frames-slow": (clip(35, 27, "yuv422p10le", 17), {"preset": "slow"}),
        "low-delay-fast": (clip(33, 17, "yuv410p", 6), {"preset": "fast", "low_delay": True, "keyint": 4}),
        "low-delay-medium": (clip(27, 19, "yuv411p", 19), {"low_delay": True}),
        "low-delay-slow": (clip(23, 17, "yuv440p12le", 19), {"preset": "slow", "low_delay": True}),
        "fade": (with_a_fade(), {"low_delay": True, "qp": 20}),
        "qp-0": (clip(17, 9, "yuv444p16le", 3), {"qp": 0}),
        "qp-51": (clip(35, 33, "yuv420p9le", 3), {"qp": 51}),
        "rgb": (clip(19, 13, "gbrp14le", 3), {}),
        "alpha": (clip(19, 13, "yuva420p", 3), {"preset": "slow"}),
        "one-pixel": (clip(1, 1, "yuv420p", 3), {}),
        "every-symbol": (clip(64, 64, "gray", len(EverySymbol.LAYERS)), {"low_delay": True}),
        "predictor-only-fast": (clip(25, 19, "gray", 4), {"predictor_only": True, "preset": "fast"}),
        "predictor-only-slow": (clip(25, 19, "yuv420p", 5), {"predictor_only": True, "preset": "slow"}),
        "previous": (clip(21, 15, "ya8", 3), {"predictor": "previous"}),
        "crnn": (clip(15, 7, "yuv420p", 3), {"predictor": "crnn", "predictor_only": True}),
        "crnn-stateless": (clip(15, 7, "gray", 3), {"predictor": "crnn-stateless"}),
        "clstm": (clip(15, 7, "gray10le", 4), {"predictor": "clstm", "predictor_only": True}),
        "clstm-stateless": (clip(15, 7, "gray", 3), {"predictor": "clstm-stateless", "lossless": True}),
        "fcnn": (clip(15, 7, "gray", 4), {"predictor": "fcnn", "predictor_only": True}),
        "embedded": (clip(15, 11, "yuv420p", 4), {"predictor": str(model_path), "predictor_only": True}),
        "timestamps": (with_timestamps(), {"keyint": 5}),
        "y4m-lines": (with_y4m_lines(), {"keyint": 4, "lossless": True, "preset": "fast"}),
        "lossless-fast": (clip(19, 11, "yuv411p", 4), {"lossless": True, "preset": "fast"}),
        "lossless-medium": (clip(21, 17, "yuv420p", 4), {"lossless": True}),
        "lossless-slow": (clip(13, 11, "yuva422p12le", 4), {"lossless": True, "preset": "slow"}),
        "lossless-rgba": (clip(9, 7, "rgba64le", 3), {"lossless": True}),
        "lossless-levels": (with_few_levels(), {"lossless": True}),
        "lossless-boxes": (with_still_parts(), {"lossless": True}),
        "lossless-bands": (with_several_bands(), {"lossless": True, "predictor": "previous"}),
        "lossless-stored": (with_noise(), {"lossless": True}),
        "lossless-predictor-only": (clip(17, 13, "yuv440p9le", 4), {"lossless": True, "predictor_only": True}),
        "near-lossless": (clip(21, 17, "yuv410p", 4), {"max_error": 2}),
        "near-lossless-fast": (clip(13, 9, "yuv444p14le", 3), {"max_error": 100, "preset": "fast"}),
    }


def encode(frames, settings, decisions):
    """A stream, and the encoder's own frames."""
    file, packets = io.BytesIO(), []
    with mock.patch("lfpcodec.encoder.segment.Decisions", decisions):
        lfpcodec.encode(frames, file, EncoderSettings(**settings), threads=1, on_packet=packets.append)
    return file.getvalue(), sorted((packet.frame for packet in packets), key=lambda frame: frame.index)


def main():
    entries = json.loads(CHECKSUMS.read_text())
    rendered.train_models()
    with tempfile.TemporaryDirectory() as folder:
        small_model().save(model_path := Path(folder, "small.lfpm"))
        for name, (frames, settings) in (cases(model_path) | rendered.cases()).items():
            path = FOLDER / f"{name}.lfp"
            if name in entries or path.exists():
                continue
            data, shown = encode(frames, settings, EverySymbol if name == "every-symbol" else Decisions)
            entries[name] = summarise(shown)
            path.write_bytes(data)
            CHECKSUMS.write_text(json.dumps(entries, indent=1, sort_keys=True) + "\n")
            print(f"{name}: {len(data):,} bytes", flush=True)


if __name__ == "__main__":
    main()

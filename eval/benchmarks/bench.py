"""Speed and memory: of each mode and its stages, of each predictor, and of x265 on the same frames."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from lfpcodec.decoder.files import StreamReader
from lfpcodec.encoder.files import create_stream
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import InputError, ModelError
from lfpcodec.eval.anchors.codecs import ANCHORS, decode_anchor, encode_anchor
from lfpcodec.eval.benchmarks.costs import measure_cost
from lfpcodec.eval.benchmarks.isolation import in_fresh_process, peak_memory
from lfpcodec.eval.benchmarks.stages import stage_seconds
from lfpcodec.eval.clips import Clip, InputOptions, find_clips
from lfpcodec.eval.provenance import hardware
from lfpcodec.eval.settings import BENCH_MODES, BenchSettings, check_choices
from lfpcodec.files import PathOrFile, private_folder
from lfpcodec.parallel import Notify, thread_count
from lfpcodec.predictors.registry import load_predictor, model_files, predictor_names
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.writers.outputs import create_video

WARM_UP_FRAMES, WARM_UP_SIDE = 10, 128
"""The corner of the clip that is coded first, to load the kernels and models."""
_SPEEDS = ((0.3, 1.4), (-1.7, -2.6))
"""Of the synthetic clip's background and patch, in pixels a frame."""


@dataclass(frozen=True)
class Timing:
    frames_per_second: float
    peak_memory: float | None = None
    stages: dict[str, float] = field(default_factory=dict)
    """Milliseconds a frame."""


@dataclass(frozen=True)
class Coding:
    bytes: int
    encode: Timing
    decode: Timing


@dataclass(frozen=True)
class Benchmark:
    conditions: str
    modes: dict[str, Coding] = field(default_factory=dict)
    anchors: dict[str, Coding] = field(default_factory=dict)
    predictors: dict[str, dict[str, float]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def bench(
    source: PathOrFile | None, settings: BenchSettings, inputs: InputOptions, threads: int | None, notify: Notify
) -> Benchmark:
    """Times one thing at a time, each in a new process. With no source it makes a CIF clip. `notify` must pickle."""
    threads = thread_count(threads)
    check_choices("anchor", settings.anchors, ANCHORS)
    predictors = predictor_names() if settings.predictors is None else settings.predictors
    for name in (settings.encoder.predictor_name, *(settings.predictors or ())):
        load_predictor(name)
    with private_folder() as folder:
        if source is None:
            source = _make_clip(folder / "synthetic.y4m", inputs.frames or 30)
        clip = _one_clip(source, inputs, folder)
        what = f"{clip.name}, {clip.frames} frames of {describe(clip.video.geometry)}, QP {settings.encoder.qp}"
        found = Benchmark(f"{what}, threads: {threads}; {hardware()}")
        for name in settings.modes:
            notify(f"Timing {name}")
            encoder, models = (
                replace(settings.encoder, **BENCH_MODES[name]),
                model_files(settings.encoder.predictor_name),
            )
            streams = folder / f"{name}-warm-up.lfp", folder / f"{name}.lfp"
            encoding = in_fresh_process(partial(_time_encoding, clip, encoder, streams, threads), notify)
            decoding = in_fresh_process(partial(_time_decoding, clip, models, streams, threads), notify)
            found.modes[name] = Coding(streams[1].stat().st_size, encoding, decoding)
        for name in settings.anchors:
            if obstacle := ANCHORS[name].obstacle(clip.video.geometry):
                found.skipped[name] = obstacle
                continue
            notify(f"Timing {name}")
            found.anchors[name] = in_fresh_process(partial(_time_anchor, name, clip, settings.encoder, threads))
        for name in predictors:
            notify(f"Timing the predictor {name}")
            try:
                found.predictors[name] = in_fresh_process(partial(measure_cost, clip, name, threads), notify).figures
            except ModelError as error:
                found.skipped[name] = str(error)
    return found


def _one_clip(source: PathOrFile, inputs: InputOptions, spool: Path) -> Clip:
    found = find_clips([source], inputs, spool)
    if len(found.clips) + len(found.unreadable) > 1:
        raise InputError("bench takes one clip, so name one of the videos in the folder")
    if found.unreadable:
        raise InputError(*found.unreadable.values())
    return found.clips[0]


def _make_clip(path: Path, frames: int) -> Path:
    """A textured background that pans by fractions of a pixel, a patch that crosses it, and sensor noise."""
    video, random = VideoFormat.of(352, 288, "yuv420p", 30), np.random.default_rng(0)
    down, across = np.fft.fftfreq(288)[:, None], np.fft.rfftfreq(352)
    spectrum = np.fft.rfft2(random.normal(size=(288, 352))) / (0.01 + np.hypot(down, across)) ** 1.8
    with create_video(path, video) as writer:
        for index in range(frames):
            scene, patch = (
                np.fft.irfft2(spectrum * np.exp(2j * np.pi * index * (down * y + across * x))) for y, x in _SPEEDS
            )
            scene[96:192, 112:240] = -patch[96:192, 112:240]
            scene *= 40 / patch.std()
            planes = (scene + random.normal(0, 2, scene.shape), scene[::2, ::2] / 4, scene[::2, ::2] / -6)
            writer.write(Frame(tuple((128 + plane).clip(0, 255).astype(np.uint8) for plane in planes), video, index))
    return path


def _timed(clip: Clip, work: Callable[[], object]) -> Timing:
    with stage_seconds() as stages:
        started = time.perf_counter()
        work()
        seconds = time.perf_counter() - started
    milliseconds = {stage: 1000 * spent / clip.frames for stage, spent in stages.items()}
    return Timing(clip.frames / seconds, peak_memory().get("peak_memory"), milliseconds)


def _time_encoding(clip: Clip, settings: EncoderSettings, streams: Sequence[Path], threads: int) -> Timing:
    def encode(stream: Path, video: VideoFormat, frames: Iterable[Frame]) -> None:
        with (
            stream.open("wb") as file,
            create_stream(file, video, replace(settings, parity=False), threads=threads) as writer,
        ):
            for frame in frames:
                writer.write(frame)

    geometry = clip.video.geometry
    corner = replace(geometry, width=min(geometry.width, WARM_UP_SIDE), height=min(geometry.height, WARM_UP_SIDE))
    video = VideoFormat(corner, clip.video.nominal_rate)
    encode(streams[0], video, _cropped(islice(clip.read(), WARM_UP_FRAMES), video))
    return _timed(clip, lambda: encode(streams[1], clip.video, clip.read()))


def _cropped(frames: Iterable[Frame], video: VideoFormat) -> Iterator[Frame]:
    for frame in frames:
        pairs = zip(frame.planes, video.geometry.shapes, strict=True)
        yield Frame(tuple(plane[:rows, :columns] for plane, (rows, columns) in pairs), video, frame.index)


def _time_decoding(clip: Clip, models: Sequence[str], streams: Sequence[Path], threads: int) -> Timing:
    def decode(stream: Path) -> None:
        with StreamReader(stream, models=models, threads=threads, max_pixels=MAX_SIDE**2) as reader:
            deque(reader, maxlen=0)

    decode(streams[0])
    return _timed(clip, lambda: decode(streams[1]))


def _time_anchor(name: str, clip: Clip, settings: EncoderSettings, threads: int) -> Coding:
    anchor = ANCHORS[name]
    setting = anchor.settings[(len(anchor.settings) - 1) // 2] if anchor.settings else settings.quantiser
    started = time.perf_counter()
    stream = encode_anchor(anchor, clip, setting, settings.key_interval, threads)
    encoding = Timing(clip.frames / (time.perf_counter() - started), peak_memory().get("peak_memory"))
    started = time.perf_counter()
    deque(decode_anchor(anchor, stream, clip.video.geometry, threads), maxlen=0)
    return Coding(stream.size, encoding, Timing(clip.frames / (time.perf_counter() - started)))

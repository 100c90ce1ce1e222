"""Sets of grey images: from .npz files, MNIST's idx files, folders of images, and videos."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError, SettingsError
from lfpcodec.eval.clips import InputOptions
from lfpcodec.files import os_errors_as
from lfpcodec.video.frame import Frame
from lfpcodec.video.orientation import Orientation
from lfpcodec.video.readers.inputs import open_video
from lfpcodec.video.sequences import IMAGE_SUFFIXES

MAX_VIDEO_PIXELS = 1 << 27
TEST_SHARE = 7
"""One image in this many is for testing, as in MNIST."""

_NPZ_NAMES = (("images", "labels"), ("x", "y"), ("data", "labels"), ("arr_0", "arr_1"))
_NPZ_SPLITS = (("x_{}", "y_{}"), ("{}_images", "{}_labels"))
_IDX_IMAGES = re.compile(r"images[-.]idx3")


@dataclass(frozen=True)
class Images:
    """`samples` is [images, rows, columns]. If the data has a test set of its own, that is the last `tests` images."""

    samples: NDArray[Any]
    labels: NDArray[Any] | None = None
    depth: int = 8
    tests: int | None = None

    def take(self, which: Any) -> "Images":
        return Images(self.samples[which], None if self.labels is None else self.labels[which], self.depth)

    def mixed(self) -> "Images":
        """Shuffles images that come grouped by class, so that any stretch of them has every class."""
        if self.labels is None:
            return self
        shares = np.unique(self.labels, return_counts=True)[1] / len(self.labels)
        by_chance = (len(self.labels) - 1) * (1 - np.square(shares).sum())
        grouped = np.count_nonzero(self.labels[1:] != self.labels[:-1]) < 0.7 * by_chance
        return self.take(np.random.default_rng(0).permutation(len(self.labels))) if grouped else self

    def last(self, count: int) -> "Images":
        """The last images, from the test set if it has enough, and of every class."""
        part = self.take(np.s_[-self.tests :]) if self.tests and count <= self.tests else self
        return part.mixed().take(np.s_[-count:])

    def split(self, images: int | None, test_images: int | None) -> tuple["Images", "Images"]:
        """The images for training, and those for testing."""
        if min(1 if number is None else number for number in (images, test_images)) < 1:
            raise SettingsError("images and test-images must be at least 1")
        if self.tests:
            training, test = self.take(np.s_[: -self.tests]).mixed(), self.take(np.s_[-self.tests :]).mixed()
        else:
            mixed, tests = self.mixed(), test_images or max(len(self.samples) // TEST_SHARE, 1)
            if tests >= len(self.samples):
                raise InputError(f"holding out {tests:,} of {len(self.samples):,} images leaves none for training")
            training, test = mixed.take(np.s_[:-tests]), mixed.take(np.s_[-tests:])
        return training.take(np.s_[:images]), test.take(np.s_[:test_images])


def load_images(path: Path, video: InputOptions | None = None) -> Images:
    """Colour becomes BT.601 luma. With `video`, a file that holds no data set is opened as one."""
    with os_errors_as(InputError, f"read {path}"):
        if path.is_dir():
            return _from_folder(path)
        if path.suffix.lower() in (".npz", ".npy"):
            return _from_numpy(path)
        if re.search(r"idx[13]", path.name):
            return _from_idx(path)
        if video is None:
            path.stat()
            raise InputError(f"{path} is not an .npz file, an idx file or a folder of images")
    with video.open(path) as reader:
        geometry = reader.geometry
        most = max(MAX_VIDEO_PIXELS // (geometry.width * geometry.height), 1)
        frames = [_grey(frame) for frame in islice(reader, min(video.frames or most, most))]
    if not frames:
        raise InputError(f"{path} holds no frames")
    return Images(np.stack(frames), None, geometry.bit_depth)


def _luma(red: NDArray[Any], green: NDArray[Any], blue: NDArray[Any]) -> NDArray[Any]:
    weighted = sum(weight * plane.astype(np.int32) for weight, plane in ((299, red), (587, green), (114, blue)))
    return np.asarray((weighted + 500) // 1000, green.dtype)


def _grey(frame: Frame) -> NDArray[Any]:
    planes = frame.planes
    grey = _luma(planes[2], planes[0], planes[1]) if frame.video.geometry.rgb else planes[0]
    return Orientation.of(frame.video).apply(grey)


def _joined(training: Images, test: Images, path: Path) -> Images:
    if training.samples.shape[1:] != test.samples.shape[1:] or training.depth != test.depth:
        raise InputError(f"the training and test images of {path} differ in size or depth")
    labelled = training.labels is not None and test.labels is not None
    labels = np.append(np.asarray(training.labels), np.asarray(test.labels)) if labelled else None
    return Images(np.concatenate([training.samples, test.samples]), labels, training.depth, len(test.samples))


def _from_numpy(path: Path) -> Images:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _checked(loaded, None, path)
        with loaded:
            arrays = {name.lower(): loaded[name] for name in loaded.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or holds something other than plain numpy arrays") from None
    for x, y in _NPZ_SPLITS:
        if x.format("train") in arrays and x.format("test") in arrays:
            parts = (_checked(arrays[x.format(part)], arrays.get(y.format(part)), path) for part in ("train", "test"))
            return _joined(next(parts), next(parts), path)
    for x, y in _NPZ_NAMES:
        if x in arrays:
            return _checked(arrays[x], arrays.get(y), path)
    raise InputError(f"{path} needs arrays called images and labels, and has {', '.join(arrays) or 'none'}")


def _checked(samples: NDArray[Any], labels: NDArray[Any] | None, path: Path) -> Images:
    """Takes channels first or last, rows of pixels, samples scaled to 1, and one-hot labels."""
    if samples.ndim == 4 and samples.shape[1] in (1, 3) and samples.shape[3] not in (1, 3):
        samples = np.moveaxis(samples, 1, -1)
    if not samples.size or samples.ndim not in (2, 3, 4) or samples.shape[3:] not in ((), (1,), (3,)):
        raise InputError(
            f"the images of {path} must be [images, rows, columns], or have 1 or 3 channels, not {samples.shape}"
        )
    if samples.dtype.kind == "f" and samples.max() <= 1:
        samples = samples * np.float32(255)
    whole = samples.round() if samples.dtype.kind == "f" else samples
    if (
        whole.dtype.kind not in "biuf"
        or not 0 <= whole.min() <= whole.max() < 1 << 16
        or (whole is not samples and np.abs(whole - samples).max() > 0.1)
    ):
        raise InputError(f"the samples of {path} must be whole numbers from 0 to 65,535, or 8-bit ones divided by 255")
    depth = max(int(whole.max()).bit_length(), 8)
    whole = whole.astype(np.uint8 if depth == 8 else np.uint16, copy=False)
    if whole.ndim == 4:
        whole = _luma(*np.moveaxis(whole, -1, 0)) if whole.shape[3] == 3 else whole[..., 0]
    if labels is not None:
        if labels.shape[:1] != samples.shape[:1] or labels.ndim > 2:
            raise InputError(f"{path} has {len(samples):,} images, but its labels have the shape {labels.shape}")
        labels = labels.argmax(axis=1) if labels.size > len(labels) else labels.ravel()
    return Images(whole, labels, depth)


def _from_idx(path: Path) -> Images:
    if not _IDX_IMAGES.search(path.name):
        raise InputError(f"{path} is not a file of images, whose names are like t10k-images-idx3-ubyte")
    name = path.name.replace("images", "labels").replace("idx3", "idx1").removesuffix(".gz")
    labels = next((file for file in (path.with_name(name), path.with_name(f"{name}.gz")) if file.is_file()), None)
    return _checked(_read_idx(path), _read_idx(labels) if labels else None, path)


def _read_idx(path: Path) -> NDArray[np.uint8]:
    data = path.read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if data[:3] != b"\0\0\x08":
            raise ValueError
        shape = np.frombuffer(data, ">u4", data[3], 4).tolist()
        return np.frombuffer(data, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is not an idx file of bytes, or is cut short") from None


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _from_folder(folder: Path) -> Images:
    entries = _entries(folder)
    if idx := [entry for entry in entries if _IDX_IMAGES.search(entry.name) and entry.is_file()]:
        training, test = (_first(idx, names) for names in ("train", "t10k|test"))
        return _joined(_from_idx(training), _from_idx(test), folder) if training and test else _from_idx(idx[0])
    classes = [entry for entry in entries if entry.is_dir()]
    training, test = _first(classes, "^train(ing)?$"), _first(classes, "^test(ing)?$") or _first(classes, "^val")
    if training and test:
        return _joined(_from_folder(training), _from_folder(test), folder)
    labelled = [(file, entry.name) for entry in classes for file in _pictures(sorted(entry.rglob("*")))]
    files = [file for file, _ in labelled] or _pictures(entries)
    if not files:
        raise InputError(f"{folder} holds no images or idx files")
    return replace(_from_files(files), labels=np.array([label for _, label in labelled]) if labelled else None)


def _first(paths: Iterable[Path], pattern: str) -> Path | None:
    return next((path for path in paths if re.search(pattern, path.name, re.IGNORECASE)), None)


def _pictures(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")]


def _from_files(files: Sequence[Path]) -> Images:
    pictures, formats = [], []
    for file in files:
        with open_video(file) as reader:
            pictures.append(_grey(next(iter(reader))))
        geometry = reader.geometry
        formats.append(f"{geometry.width}x{geometry.height} at {geometry.bit_depth} bits")
        if formats[-1] != formats[0]:
            raise InputError(f"{file} is {formats[-1]}, but {files[0]} is {formats[0]}: all images must match")
    return Images(np.stack(pictures), None, geometry.bit_depth)

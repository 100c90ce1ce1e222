"""A study, which trains a network for each coder and relates its accuracy to chaos, and estimates made from one."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lfpcodec.errors import InputError, SettingsError
from lfpcodec.eval.chaos.bits import bitplanes
from lfpcodec.eval.chaos.coders import Coder, make_coder
from lfpcodec.eval.chaos.data import Images, load_images
from lfpcodec.eval.chaos.findings import Study
from lfpcodec.eval.chaos.fit import MIN_CODERS, Fit, fit_line
from lfpcodec.eval.chaos.measure import Meter
from lfpcodec.eval.chaos.settings import MEASURED_IMAGES, OTHER_MS, StudySettings, Training
from lfpcodec.eval.names import visible
from lfpcodec.eval.provenance import hardware, versions
from lfpcodec.eval.report.folder import ReportFolder
from lfpcodec.eval.runs.cache import Cache, hash_files, key_of
from lfpcodec.eval.runs.schedule import Resources
from lfpcodec.files import os_errors_as
from lfpcodec.parallel import Notify, open_workers, usual_count

INDEX = "study.json"
MIN_TRAINING_IMAGES = 3
_CODED_IMAGES = 1000
"""How many images' codes identify a coder, so that an edited function is trained again."""


def run_study(
    data: Path,
    out: Path,
    settings: StudySettings | None = None,
    resources: Resources | None = None,
    *,
    pdf: bool = False,
    overwrite: bool = False,
    command: str = "",
) -> Study:
    """Writes a report into `out`. Finished coders and epochs are kept there, so running it again repeats nothing."""
    settings, resources = settings or StudySettings(), resources or Resources()
    if not find_spec("torch"):
        raise SettingsError("a study needs torch, so install lfpcodec with its train extra")
    folder = ReportFolder(out, INDEX, ["study.csv"])
    training, test = load_images(data).split(settings.images, settings.test_images)
    if training.labels is None or test.labels is None:
        raise InputError(
            f"{data} has no labels: give an array called labels, a labels idx file, or a folder for each class"
        )
    classes = len(np.unique(training.labels))
    if classes < 2 or len(training.labels) < MIN_TRAINING_IMAGES:
        raise InputError(f"a study needs two classes and {MIN_TRAINING_IMAGES} training images at least")
    measured = training.samples[:MEASURED_IMAGES]
    meter = Meter(measured, sorted({settings.m, *(m for m in OTHER_MS if m < measured[0].size // 4)}), training.depth)
    coders = {name: make_coder(name, training.samples, training.depth) for name in settings.coders}
    learning = hash_files(Path(__file__).with_name(name) for name in ("learner.py", "uvgg.py"))
    shared = learning, _digest(training), _digest(test), settings.training
    keys = {name: key_of(shared, name, _code_digest(coder, training)) for name, coder in coders.items()}
    folder.check(keys.values(), overwrite)
    cache = Cache(out / "runs")
    if pending := [(name, key) for name, key in keys.items() if not cache.get(key)]:
        with open_workers(resources.jobs or min(usual_count(), len(pending)), None, resources.notify) as workers:
            threads = resources.threads or workers.threads or usual_count()
            train = partial(_train, training, test, settings.training, cache, threads, resources.notify)
            list(workers.map(train, pending))
    found = {}
    for name, coder in coders.items():
        chaos = meter.measure(coder)
        figures = {"chaos": {str(m): each.mean for m, each in chaos.items()}, "size": chaos[settings.m].size}
        found[visible(name)] = figures | cache.get(keys[name])
    software = ", ".join(f"{name} {number}" for name, number in versions("torch", "constriction").items())
    provenance = {"Command": visible(command), "Hardware": hardware(), "Software": software}
    sizes = len(training.samples), len(test.samples), classes
    study = Study(
        visible(data.resolve().name),
        _digest(training),
        settings.m,
        *sizes,
        asdict(settings.training),
        found,
        provenance,
    )

    from lfpcodec.eval.chaos.report import write_study  # imports matplotlib

    write_study(study, folder, pdf)
    return study


def _digest(images: Images) -> str:
    samples = hashlib.sha256(np.ascontiguousarray(images.samples).data).hexdigest()
    return key_of(samples, images.samples.shape, images.depth, images.labels is not None and images.labels.tolist())


def _code_digest(coder: Coder, images: Images) -> str:
    digest = hashlib.sha256()
    for _, plane, planes in bitplanes(images.samples[:_CODED_IMAGES], images.depth):
        digest.update(b"".join(array.tobytes() for array in coder.encode(planes, plane)))
    return digest.hexdigest()


def _train(
    training: Images,
    test: Images,
    how: Training,
    cache: Cache,
    threads: int,
    notify: Notify | None,
    task: tuple[str, str],
) -> None:
    import torch

    from lfpcodec.eval.chaos.learner import learn

    def show(epoch: int, score: float) -> None:
        if notify:
            notify(f"{name}: epoch {epoch} of {how.epochs}, validation accuracy {score:.3f}")

    name, key = task
    torch.set_num_threads(threads)
    checkpoint = cache.folder / f"{key}.checkpoint"
    cache.put(key, learn(make_coder(name, training.samples, training.depth), training, test, how, checkpoint, show))
    checkpoint.unlink()


def load_study(folder: Path) -> Study:
    with os_errors_as(InputError, f"read the study {folder / INDEX}"):
        text = (folder / INDEX).read_bytes()
    try:
        study = Study(**json.loads(text)["study"])
        np.array([study.chaos(), study.accuracies], float)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{folder / INDEX} is not from `lfpcodec chaos study`, or is damaged") from None
    return study


@dataclass(frozen=True)
class Estimate:
    chaos: float
    accuracy: float
    extrapolated: bool
    trained: float | None
    """The accuracy that the study measured for this coder. If there is one, the estimate leaves it out."""


@dataclass(frozen=True)
class Estimates:
    coders: dict[str, Estimate]
    fit: Fit
    same_data: bool


def estimate_accuracies(data: Path, study: Study, coders: Sequence[str]) -> Estimates:
    """Measures chaos as the study did, and reads accuracy off its line. It needs no torch."""
    fit = fit_line(study.chaos(), study.accuracies)
    if fit is None:
        raise InputError(f"a fit needs {MIN_CODERS} coders that differ in chaos, so add some to the study")
    images = load_images(data)
    if images.tests or len(images.samples) > study.test_images:
        images = images.split(study.images, study.test_images)[0]
    meter, found = Meter(images.samples[:MEASURED_IMAGES], [study.m], images.depth), {}
    same_data, known = _digest(images) == study.digest, study.chaos()
    for name in coders:
        chaos = meter.measure(make_coder(name, images.samples, images.depth))[study.m].mean
        number = list(study.coders).index(name) if name in study.coders else None
        if same_data and number is not None and np.isclose(chaos, known[number], rtol=1e-9):
            found[name] = Estimate(chaos, fit.left_out[number], False, study.accuracies[number])
        else:
            found[name] = Estimate(chaos, fit.accuracy(chaos), not min(known) <= chaos <= max(known), None)
    return Estimates(found, fit, same_data)

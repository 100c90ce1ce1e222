"""A whole training run: from a folder of videos to a model file, with checkpoints and a log on the way."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed

from lfpcodec.errors import OutputError, SettingsError
from lfpcodec.files import check_replaceable, writing
from lfpcodec.inference.model import Model
from lfpcodec.predictors.flow.networks import BLENDS
from lfpcodec.training.data.clips import Clip, default_cache, find_videos, load_clips, split
from lfpcodec.training.packaging import check_exportable
from lfpcodec.training.recipes import SIZES, Recipe, TrainingSettings
from lfpcodec.training.trainers.frame_trainer import FrameTrainer
from lfpcodec.training.trainers.schedule import Progress, rate_factor
from lfpcodec.training.trainers.trainer import Trainer, is_snapshot
from lfpcodec.training.weights import (
    WEIGHTS,
    build_network,
    check_sizes,
    fill,
    load_tensors,
    save_tensors,
    weights_path,
)

CHECKPOINT, LOG = ".checkpoint", ".log.jsonl"
CHECKPOINTS_A_VALIDATION = 5

Report = Callable[[Mapping[str, Any]], None]


def train(
    settings: TrainingSettings, report: Report = lambda entry: None, say: Callable[[str], None] = lambda line: None
) -> Model | None:
    """Trains and saves a model. `report` gets each log entry, and `say` a line about the clips.

    Under torchrun, only the first process gets any of these.
    """
    with _devices(settings.device) as device:
        saved, notes = _starting_point(settings)
        torch.manual_seed(settings.seed)
        make_trainer = _prepare(settings, notes, {key: tensor for key, tensor in saved.items() if not is_snapshot(key)})
        recipe = settings.chosen_recipe
        paths = find_videos(settings.data)
        if _leads():
            say(f"Reading the videos in {settings.data} ({len(paths):,}). Training then reports at each checkpoint.")
        training, held_out = split(load_clips(settings.data, settings.cache or default_cache(), shrink=recipe.fast))
        progress = Progress(**notes.pop("progress", {}))
        trainer = make_trainer(recipe, training, (settings.seed, progress.step), device)
        if settings.resume:
            trainer.restore(saved)
        return _Run(settings, trainer, progress, notes, held_out, report).finish()


def _leads() -> bool:
    return not distributed.is_initialized() or distributed.get_rank() == 0


class _Run:
    def __init__(
        self,
        settings: TrainingSettings,
        trainer: Trainer,
        progress: Progress,
        notes: dict[str, Any],
        held_out: Sequence[Clip],
        report: Report,
    ) -> None:
        self._settings, self._trainer, self._progress = settings, trainer, progress
        self._notes, self._held_out, self._report = notes, held_out, report
        self._leads = _leads()
        self._began = time.monotonic() - progress.seconds
        self._checkpoints = 0

    def finish(self) -> Model | None:
        settings, trainer = self._settings, self._trainer
        if self._leads and not settings.resume:
            with writing(settings.beside(LOG)):
                settings.beside(LOG).write_text("")
        if not trainer.rounding:
            self._train_until(1 - self._tuning)
            if self._leads:
                save_tensors(settings.beside(WEIGHTS), trainer.weights(), self._notes)
                self._log(validated=True)
            trainer.start_rounding()
        self._train_until(1)
        if not self._leads:
            return None
        self._checkpoint()
        totals = {key: round(getattr(self._progress, key)) for key in ("step", "frames")}
        model = trainer.package(settings.architecture, {**self._notes, **totals})
        model.check()
        model.save(settings.out)
        if trainer.quantised:
            self._log(validated=True)
        settings.beside(CHECKPOINT).unlink()
        return model

    @property
    def _tuning(self) -> float:
        return self._settings.tuning if self._trainer.quantised else 0

    def _train_until(self, share: float) -> None:
        settings, trainer, progress = self._settings, self._trainer, self._progress
        saved_at = progress.seconds
        while (spent := settings.spent(progress.seconds, progress.step, progress.frames)) < share:
            loss, frames = trainer.update(rate_factor(trainer.recipe, progress, spent, self._tuning))
            progress.record(loss, frames, trainer.average(time.monotonic() - self._began))
            if self._leads and progress.seconds - saved_at >= settings.checkpoint_seconds:
                saved_at = progress.seconds
                self._checkpoint()
                self._log(validated=self._checkpoints % CHECKPOINTS_A_VALIDATION == 0)

    def _checkpoint(self) -> None:
        tensors = self._trainer.weights() | self._trainer.snapshot()
        save_tensors(self._settings.beside(CHECKPOINT), tensors, {**self._notes, "progress": asdict(self._progress)})
        self._checkpoints += 1

    def _log(self, validated: bool) -> None:
        entry: dict[str, Any] = {key: getattr(self._progress, key) for key in ("step", "frames", "seconds", "loss")}
        entry["phase"] = "integer" if self._trainer.rounding else "float"
        if not self._trainer.rounding:  # rounding keeps more, which says nothing about the recipe
            entry["peak_memory"] = self._trainer.peak_memory
        if validated:
            entry["validation"] = self._trainer.validate(self._held_out)
        path = self._settings.beside(LOG)
        with writing(path), path.open("a") as file:
            print(json.dumps(entry), file=file)
        self._report(entry)


def _prepare(
    settings: TrainingSettings, notes: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> Callable[[Recipe, Sequence[Clip], Sequence[int], torch.device], Trainer]:
    """Builds and checks the network, before the slow work of reading clips."""
    source = settings.init or "the checkpoint"
    if settings.architecture == "flow":
        from lfpcodec.training.trainers.flow import FlowTrainer, blend_networks  # imports numba

        check_sizes(notes["sizes"])
        networks = blend_networks([settings.only] if settings.only else BLENDS, **notes["sizes"])
        if weights:
            fill(networks, {key: tensor for key, tensor in weights.items() if key.split(".")[0] in networks}, source)
        return partial(FlowTrainer, networks, base=weights_path(settings.init or "flow"))
    network = build_network(settings.architecture, notes["sizes"], notes["predicts_change"])
    if weights:
        fill(network, weights, source)
    check_exportable(settings.architecture, network)
    return partial(FrameTrainer, network)


def _starting_point(settings: TrainingSettings) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors to start from, and the notes that describe the run. Refuses outputs that would lose a file."""
    recipe, checkpoint = settings.chosen_recipe, settings.beside(CHECKPOINT)
    sizes = {name: size for name in SIZES if (size := getattr(settings, name))}
    notes: dict[str, Any] = {"predictor": settings.architecture, "recipe": settings.recipe_name, "seed": settings.seed}
    notes |= {"loss": recipe.loss, "batch": recipe.batch, "patch": recipe.size, "rate": recipe.rate}
    notes["init"] = Path(settings.init).name if settings.init else None
    notes["only"] = settings.only
    if not settings.out.parent.is_dir():
        raise OutputError(f"can't write {settings.out}: its folder doesn't exist")
    if settings.resume:
        if not checkpoint.is_file():
            raise SettingsError(f"there is no {checkpoint} to resume from")
        check_replaceable([settings.out], settings.force, [])
        tensors, saved = load_tensors(checkpoint)
        for name, setting in (notes | sizes).items():
            if (before := (saved | saved["sizes"]).get(name)) != setting:
                raise SettingsError(f"the checkpoint's {name} is {before}, not {setting}: resume with the same options")
        return tensors, saved
    if checkpoint.exists() and not settings.force:
        raise OutputError(f"{checkpoint} exists; use --resume to go on from it, or --force to start again")
    inputs = [weights_path(settings.init)] if settings.init else []
    log = settings.beside(LOG)
    logs = [] if log.is_file() and not log.stat().st_size else [log]  # a run that was stopped early leaves it empty
    check_replaceable([settings.out, settings.beside(WEIGHTS), *logs], settings.force, inputs)
    if not inputs:
        return {}, notes | {"sizes": sizes, "predicts_change": recipe.fast}
    tensors, saved = load_tensors(inputs[0])
    return tensors, notes | {"sizes": saved["sizes"] | sizes, "predicts_change": saved["predicts_change"]}


@contextmanager
def _devices(name: str) -> Iterator[torch.device]:
    """This process's device, with torchrun's other processes joined if there are any."""
    if name not in ("cpu", "cuda"):
        raise SettingsError(f"device must be cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise SettingsError("torch finds no CUDA device here, so use --device cpu")
    if name == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if not distributed.is_torchelastic_launched():
        yield torch.device(name)
        return
    distributed.init_process_group("nccl" if name == "cuda" else "gloo")
    try:
        yield torch.device(name)
    finally:
        distributed.destroy_process_group()

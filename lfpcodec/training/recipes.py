"""What a training run does: the named recipes, and the settings of `lfpcodec train`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lfpcodec.errors import SettingsError
from lfpcodec.predictors.flow.networks import BLENDS

Loss = Literal["mse", "l1", "rate"]
RecipeName = Literal["fast", "fast-stateless", "stateful", "stateless", "fcnn", "flow"]

DEFAULT_MINUTES = 60
FINE_TUNING_RATE = 0.3
SIZES = ("channels", "blocks")
MAX_SIZE = 512


@dataclass(frozen=True)
class Recipe:
    """Each update feeds `unroll` more frames of `batch` sequences, and takes the loss on the last prediction."""

    batch: int
    size: int
    """A patch's side."""
    frames: int
    """The most frames of a sequence that are fed to the network. State is carried until the sequence ends."""
    unroll: tuple[int, int]
    """The least and the most."""
    rate: float
    schedule: Literal["constant", "plateau", "decay"] = "constant"
    sampling: Literal["plain", "moving", "augmented"] = "plain"
    loss: Loss = "mse"
    pool: int = 1
    """How many batches of sequences are running, for each update to choose from."""
    carry: float = 0
    """The chance that a new sequence inherits the old one's state, as after a scene cut."""
    fast: bool = False
    """Whether to predict a change to the last frame, and to use Muon, gradient clipping and bfloat16."""


_FAST = Recipe(8, 40, 24, (1, 3), 0.0025, "decay", "augmented", "rate", pool=6, carry=0.3, fast=True)

RECIPES: dict[RecipeName, Recipe] = {
    "fast": _FAST,
    "fast-stateless": replace(_FAST, frames=8, unroll=(8, 8), pool=1, carry=0),
    "stateful": Recipe(batch=4, size=184, frames=96, unroll=(1, 1), rate=1e-5),
    "stateless": Recipe(batch=4, size=184, frames=8, unroll=(8, 8), rate=1e-5),
    "fcnn": Recipe(batch=32, size=48, frames=8, unroll=(8, 8), rate=1e-4, schedule="plateau", sampling="moving"),
    "flow": replace(_FAST, size=112, rate=0.015),
}


@dataclass(frozen=True)
class TrainingSettings:
    """The options of `lfpcodec train`. None leaves the choice to the recipe or the architecture."""

    architecture: str
    data: Path
    out: Path
    recipe: RecipeName | None = None
    loss: Loss | None = None
    minutes: float | None = None
    steps: int | None = None
    frames: int | None = None
    tuning: float = 0.1
    channels: int | None = None
    blocks: int | None = None
    batch: int | None = None
    patch: int | None = None
    rate: float | None = None
    seed: int = 0
    init: str | None = None
    only: str | None = None
    resume: bool = False
    device: str = "cpu"
    cache: Path | None = None
    checkpoint_seconds: float = 60
    force: bool = False

    def __post_init__(self) -> None:
        for name in ("minutes", "steps", "frames", "channels", "blocks", "batch", "patch", "rate"):
            number = getattr(self, name)
            if number is not None and not 0 < number < math.inf:
                raise SettingsError(f"{name} must be above 0, not {number}")
        if self.channels is not None and self.channels % 4:
            raise SettingsError(f"channels must be a multiple of 4, not {self.channels}")
        if not 0 <= self.tuning <= 1:
            raise SettingsError(f"tuning is a share of the budget from 0 to 1, not {self.tuning}")
        if not 0 <= self.seed < 1 << 63:
            raise SettingsError(f"seed must be from 0 to 2**63 - 1, not {self.seed}")
        if self.recipe is not None and self.recipe not in RECIPES:
            raise SettingsError(f"recipe must be one of {', '.join(RECIPES)}, not {self.recipe!r}")
        if (self.architecture == "flow") != (self.recipe_name == "flow"):
            raise SettingsError(f"the recipe {self.recipe_name} can't train {self.architecture}")
        if self.only is not None and not (self.architecture == "flow" and self.init and self.only in BLENDS):
            raise SettingsError(f"only takes one of {', '.join(BLENDS)}, and needs flow and --init")
        if self.architecture == "flow" and self.chosen_recipe.size % 16:
            raise SettingsError(f"flow's patch must be a multiple of 16, not {self.patch}")

    @property
    def recipe_name(self) -> RecipeName:
        if self.recipe:
            return self.recipe
        if self.architecture == "flow":
            return "flow"
        return "fast-stateless" if self.architecture.endswith("-stateless") else "fast"

    @property
    def chosen_recipe(self) -> Recipe:
        """The named recipe, with these settings' changes."""
        recipe = RECIPES[self.recipe_name]
        return replace(
            recipe,
            loss=self.loss or recipe.loss,
            batch=self.batch or recipe.batch,
            size=self.patch or recipe.size,
            rate=self.rate or recipe.rate * (FINE_TUNING_RATE if self.init and recipe.fast else 1),
        )

    def spent(self, seconds: float, steps: int, frames: int) -> float:
        """The share of the budget that is used. The first limit to be reached ends training."""
        minutes = self.minutes or (math.inf if self.steps or self.frames else DEFAULT_MINUTES)
        return max(seconds / 60 / minutes, steps / (self.steps or math.inf), frames / (self.frames or math.inf))

    def beside(self, suffix: str) -> Path:
        """A file that goes with the model."""
        return companion(self.out, suffix)


def companion(model: Path, suffix: str) -> Path:
    return model.parent / (model.name.removesuffix(".lfpm") + suffix)

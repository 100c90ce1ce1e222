"""The `train` command."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lfpcodec.cli import options
from lfpcodec.cli.console import say, stopping_cleanly
from lfpcodec.errors import SettingsError
from lfpcodec.inference.device import Device
from lfpcodec.training.recipes import Loss, RecipeName, TrainingSettings


def train(
    architecture: Annotated[
        str,
        Argument(metavar="ARCH", help="flow, crnn, clstm, crnn-stateless, clstm-stateless, fcnn, or a plugin."),
    ],
    data: Annotated[Path, Argument(metavar="DATA", help="A folder of videos.")],
    out: Annotated[Path, Option(help="The model file to write. Float weights and a log go beside it.")],
    recipe: Annotated[
        RecipeName | None, Option(help="By default fast. The paper's are stateful, stateless and fcnn.")
    ] = None,
    loss: Annotated[Loss | None, Option(help="By default rate in the fast recipes, and otherwise mse.")] = None,
    minutes: Annotated[float | None, Option(help="A time budget. With no budget given, it is 60.")] = None,
    steps: Annotated[int | None, Option(help="A budget of updates.")] = None,
    frames: Annotated[int | None, Option(help="A budget of training frames.")] = None,
    tuning: Annotated[float, Option(help="The share of the budget for quantisation-aware tuning.")] = 0.1,
    channels: Annotated[int | None, Option(help="The network's width, in place of the paper's.")] = None,
    blocks: Annotated[int | None, Option(help="The number of residual blocks, in place of the paper's.")] = None,
    batch: Annotated[int | None, Option(help="Patches in each process's batch, in place of the recipe's.")] = None,
    patch: Annotated[int | None, Option(help="A patch's side, in place of the recipe's.")] = None,
    rate: Annotated[float | None, Option(help="The learning rate, in place of the recipe's.")] = None,
    seed: Annotated[int, Option(help="Seeds the first weights and the choice of patches.")] = 0,
    init: Annotated[str | None, Option(help="Start from a shipped model's name, or from a trained model.")] = None,
    only: Annotated[str | None, Option(help="Train just this network of flow, and keep --init's others.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint of the same command.")] = False,
    device: Annotated[Device, Option(help="Where to train.")] = "cpu",
    cache: Annotated[Path | None, Option(help="Where decoded clips are kept. By default ~/.cache/lfpcodec.")] = None,
    checkpoint_seconds: Annotated[float, Option(help="The time between checkpoints.")] = 60,
    force: options.Force = False,
) -> None:
    """Train a frame predictor on a folder of videos."""
    settings = TrainingSettings(**locals())
    require_torch()
    from lfpcodec.predictors.registry import describe_model
    from lfpcodec.training import run

    def advice() -> str:
        kept = settings.beside(run.CHECKPOINT).exists()
        return "the same command with --resume goes on from the last checkpoint" if kept else ""

    with stopping_cleanly(advice):
        model = run.train(settings, _show, say)
    if model is not None:
        say(f"Wrote model {model.digest[:12]}: {describe_model(model)}")


def require_torch() -> None:
    if find_spec("torch") is None:
        raise SettingsError("training needs torch: install lfpcodec[train]")


def _show(entry: Mapping[str, Any]) -> None:
    line = "{seconds:6.0f} s  {phase:7}  step {step}  frames {frames}  loss {loss:.4g}".format_map(entry)
    if figures := entry.get("validation"):
        line += "  validation: " + ", ".join(f"{name} {figure:.2f} dB" for name, figure in figures.items())
    say(line)

"""The `train-tools` command."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lfpcodec.cli.console import say, stopping_cleanly
from lfpcodec.cli.train import require_torch


def train_tools(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder of videos.")],
    out: Annotated[Path, Option(help="A folder for the models. A round goes on from those that are there.")],
    clips: Annotated[int, Option(min=4, help="How many short clips to code. Each takes about 12 MB.")] = 500,
    steps: Annotated[int, Option(min=1, help="Updates of each network.")] = 4000,
    seed: Annotated[int, Option(min=0, help="Seeds the choice of clips.")] = 0,
) -> None:
    """Run one round of training lossy coding's entropy models, loop filters and refinement of flow."""
    require_torch()
    from lfpcodec.encoder import tool_training
    from lfpcodec.training.footage import draw_clips

    with stopping_cleanly():
        footage = islice(draw_clips(data, seed), clips)
        out.mkdir(parents=True, exist_ok=True)
        examples = tool_training.collect(footage, out, seed)
        tool_training.train_syntax(examples, out, steps, say)
        for name in tool_training.ENHANCERS:
            tool_training.train_network(name, examples, out, steps, say)

"""The `train-tools` command."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from lfpcodec.cli.console import progress, say, stopping_cleanly
from lfpcodec.cli.train import require_torch
from lfpcodec.files import writing

Item = TypeVar("Item")


def train_tools(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder of videos.")],
    out: Annotated[Path, Option(help="A folder for the models. A round goes on from those that are there.")],
    clips: Annotated[int, Option(min=4, help="How many short clips to code. Each takes about 12 MB.")] = 500,
    steps: Annotated[int, Option(min=1, help="Updates of each network.")] = 4000,
    seed: Annotated[int, Option(min=0, help="Seeds the choice of clips.")] = 0,
) -> None:
    """Train lossy coding's learned tools on a folder of videos.

    One round trains the entropy models, the loop filters and flow's refinement. Use them with `encode --tools`.
    """
    require_torch()
    from lfpcodec.training.data.clips import find_videos
    from lfpcodec.training.data.footage import draw_clips
    from lfpcodec.training.trainers import tools as tool_training

    with stopping_cleanly():
        find_videos(data)
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
        with progress("Coding", clips) as advance:
            examples = tool_training.collect(_counted(islice(draw_clips(data, seed), clips), advance), out, seed)
        tool_training.keep_earlier(out)
        tool_training.train_syntax(examples, out, steps, say)
        for name in tool_training.ENHANCERS:
            tool_training.train_network(name, examples, out, steps, say)
    say(f"Wrote the models in {out}. Encode with --tools {shlex.quote(str(out))} --no-embed.")


def _counted(items: Iterable[Item], advance: Callable[[], None]) -> Iterator[Item]:
    for item in items:
        yield item
        advance()

"""The `lfpcodec` command: its subcommands, and the one place where an error becomes a line of text."""

import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lfpcodec.cli import (
    archive,
    bench,
    chaos,
    compare,
    decode,
    encode,
    evaluate,
    info,
    play,
    predict,
    train,
    train_tools,
    verify,
)
from lfpcodec.cli.console import explain, say
from lfpcodec.errors import LfpError

CLOSED_PIPE = 141
"""The exit status of a program that SIGPIPE has ended."""


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            _abandon_standard_output()
            raise typer.Exit(CLOSED_PIPE) from None
        except (LfpError, OSError) as error:
            say(f"lfpcodec: {explain(error)}")
        except MemoryError as error:
            say(explain(error, "lfpcodec: there isn't enough memory for this video"))
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_standard_output()
        raise typer.Exit(1)


def _abandon_standard_output() -> None:
    """Keeps Python from trying the failed write again as it exits, and complaining."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command()(encode.encode)
app.command()(decode.decode)
app.command()(play.play)
app.command()(verify.verify)
app.command()(archive.archive)
app.command()(info.info)
app.command()(predict.predict)
app.command()(predict.predictors)
app.command()(train.train)
app.command()(train_tools.train_tools)
app.command("eval")(evaluate.evaluate)
app.command()(compare.compare)
app.command()(bench.bench)
app.add_typer(chaos.app, name="chaos")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lfpcodec {version('lfpcodec')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A bit-exact video codec built on learned frame prediction."""


def main() -> None:
    # After an interrupted --jobs, multiprocessing would report each semaphore that it cleans up.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker:UserWarning")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a name's letters
    gc.set_threshold(50_000)  # importing and compiling make many objects and little garbage
    try:
        app(prog_name="lfpcodec")
    finally:
        gc.freeze()  # spares the collections as Python exits

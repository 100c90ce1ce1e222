"""What the commands print. Users' text is never read as markup, and can't control the terminal."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import FrameType

from lfpcodec.files import discard_unfinished
from lfpcodec.parallel import COMPILING, STOP_SIGNALS
from lfpcodec.text import printable

INCOMPLETE = 3
"""The exit status when a command did its work, and found that something is lost or left out."""


def say(text: str) -> None:
    """Prints one line on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def explain(error: BaseException, cause: str | None = None) -> str:
    """An error and its notes, as one line."""
    return "; ".join([cause or str(error), *getattr(error, "__notes__", ())])


def summary(frames: int, size: int, seconds: float | None, speed: float, *quality: str, carried: int = 0) -> str:
    """`seconds` is the length of video that `size` bytes hold, if it is known. `speed` is in frames a second.

    The bitrate leaves out the `carried` bytes, which aren't the video's.
    """
    bitrate = [f"{(size - carried) * 8 / 1000 / seconds:,.1f} kbit/s{' of video' * bool(carried)}"] if seconds else []
    return ", ".join([count(frames, "frame"), f"{size:,} bytes", *bitrate, *quality, f"{speed:.1f} frames/s"])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def noting_compilation() -> AbstractContextManager[object]:
    from lfpcodec.kernels.jit import compiling_notice

    return compiling_notice(lambda: say(COMPILING))


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Gives a function to call after each frame. Shows a bar on a terminal, and a notice if kernels are compiled."""
    with noting_compilation():
        if not sys.stderr.isatty():
            yield lambda frames=1: None
            return
        from rich import progress as bars
        from rich.console import Console

        columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
        console = Console(stderr=True, markup=False)
        with bars.Progress(label, *columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            yield lambda frames=1: bar.advance(task, frames)


@contextmanager
def stopping_cleanly(advice: Callable[[], str] = str) -> Iterator[None]:
    """Makes Ctrl-C and polite kills remove unfinished outputs and end the process, with any `advice`.

    An exception would not do: one raised in a callback from FFmpeg or LLVM is swallowed, and the run goes on.
    """

    def stop(number: int, _: FrameType | None) -> None:
        discard_unfinished()
        with suppress(OSError):  # the terminal may have gone
            if os.isatty(2):
                os.write(2, b"\n\x1b[?25h")  # the progress bar hid the cursor
            if text := advice():
                os.write(2, f"Interrupted; {text}\n".encode())
        os._exit(128 + number)

    with _handling_signals(stop):
        yield


@contextmanager
def finishing_first() -> Iterator[None]:
    """Makes those signals raise an exception, which the encoder holds back until a live recording is finished."""
    told = False

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal told
        with suppress(OSError):
            if os.isatty(2) and not told:
                os.write(2, b"\nFinishing the recording. Another Ctrl-C stops at once.\n")
        told = True
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    with _handling_signals(stop):
        yield


@contextmanager
def _handling_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield

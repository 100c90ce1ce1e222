"""Listens to FFmpeg's log, whose settings belong to the whole process and so to any program that uses PyAV."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import av

_lock = threading.Lock()
_listeners = 0
_restore = ExitStack()


class Message(NamedTuple):
    level: int
    component: str
    text: str

    @property
    def is_error(self) -> bool:
        return bool(self.level <= av.logging.ERROR)


@contextmanager
def listening() -> Iterator[list[Message]]:
    """Gives a list that, after the block, holds what this thread logged, down to FFmpeg's level of information."""
    messages: list[Message] = []
    with _logging(), av.logging.Capture(local=True) as log:
        try:
            yield messages
        finally:
            messages += [Message(level, name, text.strip()) for level, name, text in log if level <= av.logging.INFO]


@contextmanager
def logged_errors() -> Iterator[list[tuple[str, str]]]:
    """Gives a list that, after the block, holds the component and message of each error that this thread logged."""
    errors: list[tuple[str, str]] = []
    with listening() as log:
        yield errors
    errors += [(line.component, line.text) for line in log if line.is_error]


@contextmanager
def _logging() -> Iterator[None]:
    """The first thread in changes the settings, and the last one out restores them."""
    global _listeners
    with _lock:
        if not _listeners:
            _turn_on()
        _listeners += 1
    try:
        yield
    finally:
        with _lock:
            _listeners -= 1
            if not _listeners:
                _restore.close()


def _turn_on() -> None:
    _restore.callback(av.logging.set_skip_repeated, av.logging.get_skip_repeated())
    av.logging.set_skip_repeated(False)
    level, logger = av.logging.get_level(), logging.getLogger("libav")
    if level is None or level < av.logging.INFO:
        _restore.callback(logger.setLevel, logger.level)
        heard = logging.CRITICAL + 1 if level is None else av.logging.adapt_level(level)
        logger.setLevel(max(heard, logger.getEffectiveLevel()))  # other threads stay as quiet as they were
        _restore.callback(av.logging.set_level, level)
        av.logging.set_level(av.logging.INFO)

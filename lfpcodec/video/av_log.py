"""Listens to FFmpeg's log, whose settings belong to the whole process and so to any program that uses PyAV."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import av

_lock = threading.Lock()
_listeners = 0
_restore = ExitStack()


@contextmanager
def logged_errors() -> Iterator[list[tuple[str, str]]]:
    """Gives a list that, after the block, holds the component and message of each error that this thread logged."""
    errors: list[tuple[str, str]] = []
    with _logging_errors(), av.logging.Capture(local=True) as log:
        yield errors
    errors += [(component, message.strip()) for level, component, message in log if level <= av.logging.ERROR]


@contextmanager
def _logging_errors() -> Iterator[None]:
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
    if level is None or level < av.logging.ERROR:
        _restore.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + (level is None))  # other threads stay as quiet as they were
        _restore.callback(av.logging.set_level, level)
        av.logging.set_level(av.logging.ERROR)

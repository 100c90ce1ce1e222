"""Ends a live recording in good order. Its input can't be read again, so what has arrived must be kept."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, TypeVar

from lfpcodec.files import PathOrFile, end_pipe
from lfpcodec.parallel import STOP_SIGNALS

Item = TypeVar("Item")


class Recording:
    """Holds back what would stop a run, until the stream is finished. Unless it is `live`, it holds back nothing."""

    def __init__(self, live: bool, sources: Iterable[PathOrFile] = ()) -> None:
        self.live, self._sources = live, sources
        self.error: BaseException | None = None
        """Why the recording must end."""
        self.exposed = False
        """Whether the program's own code is running, and not the encoder, so that an exception does no harm."""
        self._signalled = self._draining = self._listening = False
        self._stack = ExitStack()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Stands before the signals' handlers. They run as usual, but what they raise waits for a safe moment."""
        with self._stack:
            if self.live and threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    self._stand_before(number)
            self._listening = True
            try:
                yield
            finally:
                self._listening = False

    def take(self, items: Iterable[Item]) -> Iterator[Item]:
        """Gives the items until they fail, or the recording must end."""
        rest = iter(items)
        while self.error is None or self._draining:
            try:
                self.exposed = not self._draining
                item = next(rest)
                self.exposed = False
            except StopIteration:
                return
            except BaseException as error:
                self._hold(error)
                return
            finally:
                self.exposed = False
            yield item

    def take_rest(self, items: Iterable[Item]) -> Iterator[Item]:
        """Gives the items until they fail, even though the recording must end."""
        try:
            yield from items
        except Exception as error:
            self._hold(error)

    def shield(self, function: Callable[[Item], object]) -> Callable[[Item], None]:
        """Makes a callback's failure end the recording. It isn't called after that."""
        failed = False

        def call(item: Item) -> None:
            nonlocal failed
            try:
                if not failed:
                    function(item)
            except BaseException as error:
                failed = True
                self._hold(error)

        return call

    def release(self) -> None:
        """Raises what has been held back."""
        if self.error:
            raise self.error

    def forget(self) -> None:
        """The program has caught what was raised, and goes on."""
        self.error, self._signalled = None, False

    def _hold(self, error: BaseException) -> None:
        if not self.live or (isinstance(error, KeyboardInterrupt) and self._signalled and error is not self.error):
            raise error
        self.error = self.error or error

    def _stand_before(self, number: int) -> None:
        before: Any = signal.getsignal(number)

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                if before == signal.SIG_DFL:
                    raise SystemExit(128 + number)
                before(number, frame)
            except BaseException as error:
                if not self._listening or self._interrupt(number, error):
                    raise

        def restore() -> None:
            if signal.getsignal(number) is handle:
                signal.signal(number, before)

        if before not in (signal.SIG_IGN, None):
            self._stack.callback(restore)
            signal.signal(number, handle)

    def _interrupt(self, number: int, error: BaseException) -> bool:
        """Returns whether to raise it now."""
        if self._signalled:
            return number == signal.SIGINT  # `timeout` and others send each kill twice
        self.error, self._signalled = error, True
        self._draining = any(self._stack.enter_context(end_pipe(source)) for source in self._sources)
        return self.exposed and not self._draining

"""Stops each loader's threads when it goes, and before the interpreter does."""

import atexit
import os
import threading
import weakref
from dataclasses import dataclass

from anabranch import _core


@dataclass(eq=False)
class Workers:
    loader: _core.Loader | None
    exchange: _core.Exchange | None
    abandoned: bool = False
    is_closed: bool = False

    def replace_loader(self, loader: _core.Loader) -> None:
        previous, self.loader = self.loader, loader
        if previous is not None:
            previous.close()

    def close(self) -> None:
        """Cancels the batch under way. A sample that is slow to stop ends in the background."""
        self.is_closed = True
        self._release_source()
        if self.loader is not None:
            self.loader.close()
        _open.discard(self)

    def abandon(self) -> None:
        """Only the main thread closes: the collector may run on one that `close` waits for."""
        self.abandoned = True
        self._release_source()
        if threading.get_ident() == threading.main_thread().ident:
            self.close()

    def _release_source(self) -> None:
        if self.exchange is not None and self in _open:
            self.exchange.close()


_open: set[Workers] = set()
# A child has none of the threads, and its copies of their locks may be held.
os.register_at_fork(after_in_child=_open.clear)


def watch(owner: object, workers: Workers) -> None:
    for earlier in list(_open):
        if earlier.abandoned:
            earlier.close()
    _open.add(workers)
    weakref.finalize(owner, workers.abandon).atexit = False


@atexit.register
def _close_all() -> None:
    for workers in list(_open):
        workers.close()

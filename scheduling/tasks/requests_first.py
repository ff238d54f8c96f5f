"""Under `up`, pages and polls share one interpreter. A poll that is about to start lets a short request finish first.

SQLite gives up the interpreter after each row that it reads, so a page of a thousand clusters took three times as
long beside polls as alone.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_WAIT_SECONDS = 0.15  # A request that has taken longer is not waited for.


class RequestsFirst:
    def __init__(self, seconds: float = MAX_WAIT_SECONDS) -> None:
        self._seconds = seconds
        self._under_way: dict[threading.Event, float] = {}

    @contextmanager
    def serving(self) -> Iterator[None]:
        done = threading.Event()
        self._under_way[done] = time.monotonic() + self._seconds
        try:
            yield
        finally:
            del self._under_way[done]
            done.set()

    def wait(self) -> None:
        """Wait for the requests that are under way now. Later ones do not count, so a flood cannot stop the polls."""
        for done, until in self._under_way.copy().items():
            done.wait(until - time.monotonic())


requests_first = RequestsFirst()

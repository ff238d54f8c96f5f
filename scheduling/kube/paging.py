"""Asks for a list's pages so that the server works on the next while it sends one and we decode it."""

import asyncio
import re
import time
from typing import Any

from scheduling.kinds.common.kind import Kind
from scheduling.kube import loop
from scheduling.kube.client import Client, unpacked_start

PAGE_TIMEOUT_SECONDS = 30
# A page of a built-in kind names the next before its items. That is only a hint: the parsed page has the last word.
_NEXT_PAGE = re.compile(rb'\{[^{]*"metadata":\{[^{}]*"continue":"([\w-]+)"')
# On a slow link, pages that travel together would only bring each other nearer to their timeout.
_QUICK_PAGE_SECONDS = 1
_MAX_ASKED_EARLY = 2  # In all lists together, since each such page waits in memory.
_asked_early: set[asyncio.Task[bytearray]] = set()


class PageRequests:
    """Each page is known by the token that continues the list with it. The first one's is empty."""

    def __init__(self, client: Client, kind: Kind[Any], limit: int) -> None:
        self.limit = limit
        self._client = client
        self._kind = kind
        self._asked: dict[str, asyncio.Task[bytearray]] = {}
        self._last_was_quick = False

    def ask(self, token: str) -> asyncio.Task[bytearray]:
        if token not in self._asked:
            self._asked[token] = loop.spawn(self._read(token))
        return self._asked[token]

    async def take(self, token: str) -> bytearray:
        packed = await self.ask(token)
        _asked_early.discard(self._asked.pop(token))
        return packed

    def close(self) -> None:
        for each in self._asked.values():
            each.cancel()
            _asked_early.discard(each)
        self._asked.clear()

    async def _read(self, token: str) -> bytearray:
        query = self._kind.selection | {"limit": str(self.limit)} | ({"continue": token} if token else {})
        began = time.monotonic()
        packed = await self._client.read_packed(
            self._kind.path(), query=query, timeout=PAGE_TIMEOUT_SECONDS, on_start=self._ask_early
        )
        self._last_was_quick = time.monotonic() - began < _QUICK_PAGE_SECONDS
        return packed

    def _ask_early(self, start: bytes) -> None:
        """Over HTTP/1.1 it would take another connection."""
        pays = self._last_was_quick and self._client.multiplexed and len(_asked_early) < _MAX_ASKED_EARLY
        if pays and self._asked and (found := _NEXT_PAGE.match(unpacked_start(start))):
            _asked_early.add(self.ask(found[1].decode()))

"""Reads a list page by page, and parses an API server's answers."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, TypeVar

import msgspec

from scheduling.kinds.common.kind import DECODE_ERRORS, Kind
from scheduling.kinds.pod import PODS
from scheduling.kube import loop
from scheduling.kube.client import Client
from scheduling.kube.errors import Unreachable
from scheduling.kube.paging import PageRequests
from scheduling.kube.responses import ListMetadata, Page

T = TypeVar("T")

# Fewer pages cost the server less, so those after the first hold up to four times as many objects, if they are small.
PAGE_SIZE = 500
PAGE_BYTES = 6 * 2**20
# Large pages are unpacked and decoded one at a time, so that memory stays bounded and each round of the loop short.
_SMALL_PAGE_BYTES = 2**13
_large_page = asyncio.Lock()


def parsed(answer: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(answer, type=shape)
    except DECODE_ERRORS as error:
        raise Unreachable(f"the answer is not what a Kubernetes API server sends ({error})") from error


def storable(answer: bytes) -> bytes:
    """PostgreSQL stores no NUL, and one in a message must not stop a poll."""
    if answer.rfind(rb"\u0000") < 0:  # Searching backwards for this text is three times as fast.
        return answer
    return answer.replace(rb"\u0000", rb"\ufffd")


async def read_list(
    client: Client,
    kind: Kind[Any],
    take: Callable[[msgspec.Raw], object],
    decoding: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> str:
    """Pass every object to `take`, and return the list's version. If a page fails, this raises."""
    if kind is PODS:
        with decoding():
            async with _large_page:  # Pages that are waiting already come first, or they would pile up in memory.
                pass

    async def take_page(packed: bytearray) -> ListMetadata:
        answer = storable(await client.unpack(packed))
        page, time_slice = parsed(answer, Page), loop.TimeSlice()
        if page.metadata.next_page:
            pages.limit = min(max(PAGE_BYTES * len(page.items or ()) // len(answer), PAGE_SIZE), 4 * PAGE_SIZE)
            pages.ask(page.metadata.next_page)
        for raw in page.items or ():
            take(raw)
            if time_slice.over:
                await time_slice.next()
        return page.metadata

    token = ""
    with closing(PageRequests(client, kind, PAGE_SIZE)) as pages:
        while True:
            packed = await pages.take(token)
            with decoding():  # A wait for our own CPU must not let more lists start, each with a page in memory.
                async with _large_page if len(packed) > _SMALL_PAGE_BYTES else nullcontext():
                    last = await take_page(packed)
            if not (token := last.next_page):
                return last.resource_version

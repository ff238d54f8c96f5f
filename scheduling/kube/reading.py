"""Reads clusters once, with no watch, for commands that run and end."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduling.kinds.common.kind import Kind
from scheduling.kube import loop, resources
from scheduling.kube.access import hub_problem, review
from scheduling.kube.client import Client
from scheduling.kube.config.kubeconfig import Context
from scheduling.kube.errors import KubeError
from scheduling.kube.observation import Observation, assemble
from scheduling.kube.on_demand import is_needed, narrowed
from scheduling.kube.pacing import Intervals
from scheduling.kube.probe import Discovery, run_probe, server_version
from scheduling.kube.reflector import Reflector
from scheduling.rbac.access import Access

T = TypeVar("T")
Progress = Callable[[], object]  # Called on the loop as each cluster is done, so it must not block.

DEADLINE_SECONDS = 300
MAX_AT_ONCE = 32
_FILES_IN_RESERVE = 32
_FILES_PER_CLUSTER = 16  # Over HTTP/1.1, each list that is under way has a connection.


def read_all(
    contexts: Sequence[Context], seconds: float, progress: Progress = lambda: None, for_simulation: bool = True
) -> list[Observation]:
    """Each cluster has `seconds` from when its turn comes. Raises OutOfResources rather than blame a cluster."""
    observe = partial(_observe, for_simulation=for_simulation)
    return loop.run(_visit_all(contexts, seconds, progress, observe, Observation))


def review_all(contexts: Sequence[Context], seconds: float, progress: Progress = lambda: None) -> list[Access]:
    return loop.run(_visit_all(contexts, seconds, progress, _review, lambda why: Access(reachable=False, problem=why)))


async def _visit_all(
    contexts: Sequence[Context],
    seconds: float,
    progress: Progress,
    visit: Callable[[Client, float], Awaitable[T]],
    failed: Callable[[str], T],
) -> list[T]:
    affordable = (resources.open_file_limit() - _FILES_IN_RESERVE) // _FILES_PER_CLUSTER
    turns = asyncio.Semaphore(max(1, min(MAX_AT_ONCE, affordable)))

    async def one(context: Context) -> T:
        async with turns:
            deadline = time.monotonic() + seconds
            try:
                with closing(Client(context, retry_until=deadline)) as client:
                    await client.sign_in(deadline)
                    return await visit(client, deadline)
            except TimeoutError:
                return failed(f"it did not answer within {seconds:g} s")
            except KubeError as error:
                return failed(str(error))
            finally:
                progress()

    return await _together(map(one, contexts))


async def _observe(client: Client, deadline: float, *, for_simulation: bool) -> Observation:
    async with asyncio.timeout_at(deadline):
        probe = await run_probe(client, Discovery(), rediscover=True)
    intervals = Intervals(deadline - time.monotonic())
    kinds = [kind for kind in probe.discovery.kinds if for_simulation or not kind.only_for_simulation]
    reflectors: dict[str, Reflector] = {}
    with suppress(TimeoutError):  # The observation names the lists that have not finished.
        async with asyncio.timeout_at(deadline):
            while due := _due(kinds, reflectors):
                reflectors |= {kind.name: Reflector(kind, client, intervals) for kind in due}
                await _together(reflectors[kind.name].read_once() for kind in due)
    return assemble(probe, reflectors)


def _due(kinds: list[Kind[Any]], reflectors: dict[str, Reflector]) -> list[Kind[Any]]:
    unread = (narrowed(kind, reflectors) for kind in kinds if kind.name not in reflectors)
    return [kind for kind in unread if kind and is_needed(kind, reflectors)]


async def _review(client: Client, deadline: float) -> Access:
    async with asyncio.timeout_at(deadline):
        access = await review(client)
        version = await server_version(client) if access.reachable else ""
        return replace(access, problem=access.problem or await hub_problem(client, access.hubs), version=version)


async def _together(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but one failure stops the rest."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()

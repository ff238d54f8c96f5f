"""Stores what waits at each stage, and follows each workload until it runs."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from scheduling.integrations.hubs.not_placed import placement_progress
from scheduling.integrations.queueing import Survey
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.models import PendingGroup
from scheduling.polling.queues import QueueWriter
from scheduling.polling.rows import Rows
from scheduling.polling.stages import ByStage
from scheduling.simulator import results
from scheduling.simulator.queries.progress import progress_of
from scheduling.simulator.results import Progress, Stage, Workload

# Pods and controllers come by separate watches, so a workload can seem to be gone between two of its pods.
_GONE_FOR_GOOD = timedelta(minutes=1)
_BATCH = 500
_UNSETTLED = (Progress.STARTING, Progress.ADMITTED)


class _Stored(Struct, frozen=True):
    workload: Workload
    oldest: datetime


class _Ended(Struct):
    workload: Workload
    at: datetime
    progress: str = ""


class PendingWriter:
    """Writes one cluster's groups. It remembers what it stored, so make a new one after a transaction fails."""

    def __init__(self, cluster_id: int) -> None:
        self._all = PendingGroup.with_ended.filter(cluster=cluster_id).order_by()
        self._rows = {
            stage: Rows(PendingGroup, {"cluster_id": cluster_id, "stage": stage.value}, ("key",), group_fields)
            for stage in Stage
        }
        self._queues = QueueWriter(cluster_id)
        self._waiting: dict[Stage, dict[str, _Stored]] = {stage: {} for stage in Stage}
        self._followed: dict[tuple[Stage, str], _Ended] = {}
        unsettled = self._all.filter(progress__in=("", *_UNSETTLED), stage__in=list(Stage))
        columns = ("stage", "key", "namespace", "workload", "oldest", "ended_at", "progress")
        for stage, key, namespace, name, oldest, ended_at, progress in unsettled.values_list(*columns):
            if ended_at:
                self._followed[Stage(stage), key] = _Ended((namespace, name), ended_at, progress)
            else:
                self._waiting[Stage(stage)][key] = _Stored((namespace, name), oldest)

    def store(self, by_stage: ByStage, snapshot: Snapshot, now: datetime) -> None:
        """The rows of a stage that is left out stay as they are."""
        for stage, groups in by_stage.groups.items():
            if groups or self._waiting[stage]:
                self._store_stage(stage, groups, now)
        self._queues.store(by_stage.surveys)
        if self._followed:
            self._follow(snapshot, by_stage.surveys, now)

    def _store_stage(self, stage: Stage, groups: list[results.PendingGroup], now: datetime) -> None:
        before = self._waiting[stage]
        if stage is Stage.NOT_CREATED:  # It is timed by Events, which expire while the wait goes on.
            groups = [
                replace(each, oldest=min(each.oldest, before[each.key].oldest)) if each.key in before else each
                for each in groups
            ]
        current = {each.key: _Stored((each.namespace, each.workload_name), each.oldest) for each in groups}
        ended = list(before.keys() - current.keys())
        self._update(stage, ended, ended_at=now, explanation={}, search_text="")
        for key in ended:
            self._followed[stage, key] = _Ended(before[key].workload, now)
        for key in current:
            self._followed.pop((stage, key), None)
        self._rows[stage].sync({(each.key,): each for each in groups})
        self._waiting[stage] = current

    def _follow(self, snapshot: Snapshot, surveys: Mapping[str, Survey], now: datetime) -> None:
        waiting = {each.workload for stage in self._waiting.values() for each in stage.values()}
        freed = {key: each for key, each in self._followed.items() if each.workload not in waiting}
        on_hub = {each.workload for (stage, _), each in freed.items() if stage is Stage.NOT_PLACED}
        here = {each.workload for each in freed.values()} - on_hub
        found = placement_progress(on_hub, snapshot) if on_hub else {}
        found |= progress_of(here, snapshot) if here else {}

        changed: defaultdict[tuple[Stage, Progress], list[str]] = defaultdict(list)
        for (stage, key), each in freed.items():
            progress = found[each.workload]
            if progress is Progress.GONE and any(each.workload in survey.admitted for survey in surveys.values()):
                progress = Progress.ADMITTED
            if progress != each.progress:
                each.progress = progress
                changed[stage, progress].append(key)
            may_return = progress is Progress.GONE and now - each.at < _GONE_FOR_GOOD
            if progress not in _UNSETTLED and not may_return:
                del self._followed[stage, key]
        for (stage, progress), keys in changed.items():
            self._update(stage, keys, progress=progress, progress_at=now)

    def _update(self, stage: Stage, keys: list[str], **values: Any) -> None:
        for start in range(0, len(keys), _BATCH):
            self._all.filter(stage=stage, key__in=keys[start : start + _BATCH]).update(**values)


def group_fields(group: results.PendingGroup) -> dict[str, Any]:
    copied = ("key", "namespace", "name", "cause", "queue", "sentence", "count", "oldest")
    names = (f"{group.namespace}/{group.name}", f"{group.namespace}/{group.name.partition('/')[2]}", *group.all_pods)
    return {name: getattr(group, name) for name in copied} | {
        "workload": group.workload_name,
        "explanation": replace(group, all_pods=()),
        "search_text": "\n".join(names),
        "ended_at": None,
        "progress": "",
        "progress_at": None,
    }

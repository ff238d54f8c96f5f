"""What applying a policy would change, in the file and for each cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from hashlib import sha256
from typing import Any

from django.db.models import Count
from django.utils import timezone

from dashboard.services.policy_file.document import Document
from dashboard.services.previews.modes import mode_warnings
from scheduling.groups import Assignment, plan_assignments
from scheduling.models import Cluster, Finding, Member, Mode, Override, Policy, Route, Window
from scheduling.models.policy import THRESHOLD_FIELDS
from scheduling.rules.action_kinds import DELETE_POD
from scheduling.rules.cron import current_and_next
from scheduling.rules.groups import MODE_FIELDS, NO_GROUP, Source, allows_more
from scheduling.rules.text import first_few, in_utc, join_and, pluralize

_ALLOWED = {
    ("taint_mode", Mode.MANUAL): "Holds will put its taint on and take it off.",
    ("taint_mode", Mode.ENFORCE): "It will be tainted automatically while it is not ready.",
    ("cleanup_mode", Mode.MANUAL): "Operators can delete its orphan pods and dead reservations.",
    ("cleanup_mode", Mode.ENFORCE): "Its orphan pods will be deleted automatically.",
}


@dataclass(frozen=True, slots=True)
class Difference:
    setting: str
    before: int | str
    after: int | str

    def __str__(self) -> str:
        return f"{self.setting} from {self.before} to {self.after}"


@dataclass(frozen=True, slots=True)
class ClusterDiff:
    cluster: str
    changes: list[Difference]
    begins_writing: list[str]  # What would be written that is not written now, in sentences.
    due_now: list[str]  # Those of the writes that are already due.


@dataclass(frozen=True, slots=True)
class Diff:
    changed: bool
    summary: str
    file: str  # The lines that differ, each marked with + or -, among some that do not.
    begin_writing: list[str]  # The names of those clusters.
    clusters: list[ClusterDiff]  # Those that begin to write come first.
    warnings: list[str]
    digest: str  # Apply with it, and nothing is applied if the changes would no longer be these.

    def __str__(self) -> str:
        if not self.changed:
            return "\n".join([self.summary, *(f"Warning: {each}" for each in self.warnings)])
        writing = [each for each in self.clusters if each.begins_writing]
        parts = [
            [self.file],
            [f"{each.cluster}: {', '.join(map(str, each.changes))}" for each in self.clusters if each.changes],
            [f"Warning: {each}" for each in self.warnings],
            [
                f"These begin to write ({len(writing):,}):" if writing else "No cluster begins to write.",
                *(f"  {each.cluster}: {' '.join(each.begins_writing + each.due_now)}" for each in writing),
            ],
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)


class Plan:
    """The step from the stored policy to a file's."""

    def __init__(self, stored: Policy, wanted: Document) -> None:
        self.before = Document.stored(stored)
        self.after = replace(wanted, defaults=self.before.defaults | wanted.defaults)
        self.old, self.new = stored, self.after.as_policy()
        self.assignments = sorted(plan_assignments(self.new, replacing=stored), key=lambda pair: pair[0].name)
        self._hubs = set(Member.objects.values_list("hub", flat=True))
        self._members = set(Member.objects.values_list("cluster", flat=True))

    def diff(self) -> Diff:
        changed = self.before != self.after
        found = self._clusters() if changed else []
        clusters = sorted(found, key=lambda each: not each.begins_writing)
        writing = [each.cluster for each in clusters if each.begins_writing]
        with_paused = self.old.paused != self.new.paused
        text = _changed_lines(*(each.as_yaml(with_paused=with_paused) for each in (self.before, self.after)))
        digest = sha256(repr([text, *(replace(each, due_now=[]) for each in clusters)]).encode()).hexdigest()
        summary = self._summary(writing) if changed else "Nothing changes: the stored policy is the same."
        return Diff(changed, summary, text, writing, clusters, list(self._warnings()), digest)

    def with_other_windows(self) -> set[int]:
        """The clusters whose windows change."""
        before, after = self.before.windows, self.after.windows
        return {new.pk for old, new in self.assignments if _covering(before, old) != _covering(after, new)}

    def _summary(self, writing: list[str]) -> str:
        parts = [
            name
            for name in ("defaults", "groups", "windows", "routes")
            if getattr(self.before, name) != getattr(self.after, name)
        ]
        begin = f"Writes begin in {first_few(writing)}." if writing else "No cluster begins to write."
        return f"The policy's {join_and(parts)} change. {begin}"

    def _clusters(self) -> list[ClusterDiff]:
        to_taint = Member.objects.filter(tainted=False, cluster__taint_due_since__isnull=False)
        taint_due = set(to_taint.values_list("cluster", flat=True))
        deletable = Finding.objects.filter(deletable=True, protected=False, subject=DELETE_POD.subject)
        orphans = dict(deletable.order_by().values_list("cluster").annotate(Count("pk")))
        found = []
        for old, new in self.assignments:
            before, after = self._settings(old, self.old, self.before), self._settings(new, self.new, self.after)
            changes = [Difference(name, before[name], value) for name, value in after.items() if value != before[name]]
            writes, due = list(self._new_writes(old, new)), []
            if _ALLOWED["taint_mode", Mode.ENFORCE] in writes and new.pk in taint_due:
                due.append("Its taint is due now.")
            if _ALLOWED["cleanup_mode", Mode.ENFORCE] in writes and new.pk in orphans:
                due.append(f"It has {pluralize(orphans[new.pk], 'orphan pod')} now.")
            if writes or (changes and not new.removed_at):
                found.append(ClusterDiff(new.name, changes, writes, due))
        return found

    def _settings(self, cluster: Assignment, policy: Policy, document: Document) -> dict[str, Any]:
        thresholds = policy.for_group(cluster.group)
        shown = [name for name in THRESHOLD_FIELDS if name != "max_tainted_percent" or cluster.pk in self._hubs]
        windows = [
            "{name} ({does}, {minutes} min at {cron} {timezone})".format(does=" and ".join(each["overrides"]), **each)
            for each in _covering(document.windows, cluster)
        ]
        routes = [str(Route(**each)) for each in _covering(document.routes, cluster)]
        return {
            "group": cluster.group or "none",
            **{name: getattr(cluster, name) for name in MODE_FIELDS},
            **{name: getattr(thresholds, name) for name in shown},
            **{
                name: f"[{'; '.join(items)}]" if items else "none"
                for name, items in (("windows", windows), ("routes", routes))
            },
        }

    def _new_writes(self, old: Assignment, new: Assignment) -> Iterator[str]:
        old_cap, new_cap = (
            policy.for_group(each.group).max_deletes_per_hour for policy, each in ((self.old, old), (self.new, new))
        )
        resumes = self.old.paused and not self.new.paused
        for field in MODE_FIELDS:
            mode = getattr(new, field)
            uncapped = field == "cleanup_mode" and not old_cap and new_cap
            if mode != Mode.OBSERVE and (allows_more(mode, getattr(old, field)) or resumes or uncapped):
                yield _ALLOWED[field, mode]
        yield from self._ended_early(old, new)
        if new.taint_mode == Mode.OBSERVE or new.pk not in self._members:
            return
        had = _covering(self.before.windows, old) if old.taint_mode != Mode.OBSERVE else []
        for each in _covering(self.after.windows, new):
            if each not in had and set(each["overrides"]) & set(Override.HOLDS):
                span = next(iter(Window(**each).current_and_next(timezone.now())), None)
                when = f", from {in_utc(span.start)}" if span else ""
                held = "on" if Override.Kind.TAINT in each["overrides"] else "off"
                yield f"The window {each['name']} holds its taint {held}{when}."

    def _ended_early(self, old: Assignment, new: Assignment) -> Iterator[str]:
        """The windows that are under way, and that would stop holding writes back."""
        on_hub = new.pk in self._members
        freed = {
            Override.Kind.PROTECT: new.cleanup_mode == Mode.ENFORCE and "protects it from cleanup",
            Override.Kind.UNTAINT: on_hub and new.taint_mode == Mode.ENFORCE and "holds its taint off",
            Override.Kind.TAINT: on_hub and new.taint_mode != Mode.OBSERVE and "holds its taint on",
        }
        going_on = {kind for _, kind in _under_way(self.after.windows, new)}
        for name, kind in _under_way(self.before.windows, old):
            if kind not in going_on and (does := freed.get(Override.Kind(kind))):
                yield f"The window {name}, which {does} now, ends at once."

    def _warnings(self) -> Iterator[str]:
        clusters = [new for _, new in self.assignments if not new.removed_at]
        if not clusters:
            yield "This database has no cluster yet. Clusters that are added get the modes of their groups."
        for group in self.after.groups if clusters else ():
            members = {each.pk for each in clusters if each.group == group.name}
            if not members:
                yield f"No cluster is in the group {group.name}."
            elif "max_tainted_percent" in group.policy and not members & self._hubs:
                yield f"max_tainted_percent counts only on a hub, and the group {group.name} has none."
        if waiting := [each.name for each in clusters if each.awaited_modes(self.new)]:
            yield f"The modes of their group wait for an admin to confirm them under Modes: {first_few(waiting, 10)}."
        for field in MODE_FIELDS:
            own = [
                f"{each.name} ({getattr(each, field)})"
                for each in clusters
                if each.source_of(field) is Source.CLUSTER and field in self.new.groups.get(each.group, NO_GROUP).modes
            ]
            if own:
                yield f"These keep their own {field}, whatever their group says: {first_few(own, 10)}."
        lowered = [new.pk for old, new in self.assignments if allows_more(old.taint_mode, new.taint_mode)]
        yield from mode_warnings(list(Cluster.objects.filter(pk__in=lowered).only("pk")))
        if self.new.paused:
            yield "Writes are paused, so none begins until someone resumes them."


def _covering(items: list[dict[str, Any]], cluster: Assignment) -> list[dict[str, Any]]:
    """The windows or routes that apply to the cluster."""
    return [each for each in items if each["group"] in ("", cluster.group)]


def _under_way(windows: list[dict[str, Any]], cluster: Assignment) -> Iterator[tuple[str, str]]:
    """Each window's name, with each kind of override."""
    now = timezone.now()
    for each in _covering(windows, cluster):
        if any(span.start <= now for span in current_and_next(each["cron"], each["timezone"], each["minutes"], now)):
            yield from ((each["name"], kind) for kind in each["overrides"])


def _changed_lines(before: str, after: str) -> str:
    """Each run of lines starts at the beginning of its section or item, so that it shows whose they are."""
    old, new = before.splitlines(), after.splitlines()
    marked: list[str] = []
    for action, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        marked += [f"- {line}" for line in old[old_start:old_end] if action != "equal"]
        marked += [f"{' ' if action == 'equal' else '+'} {line}" for line in new[new_start:new_end]]
    shown: list[str] = []
    section: list[str] = []
    item: list[str] = []
    for line in marked:
        if line[2:].startswith("- "):
            item = []
        elif not line[2:].startswith(" "):
            section, item = [], []
        (item if line[2] in " -" else section).append(line)
        if line[0] != " ":
            shown += section + item
            section, item = [], []
    return "\n".join(shown)

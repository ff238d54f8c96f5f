"""What must hold whatever breaks. The API servers' audit logs say what was really written."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from dashboard.demo.plane import PRODUCT
from scheduling.kinds.member import TAINT_KEY
from scheduling.models import SYSTEM_ACTOR
from scheduling.rules.reasons import Code
from tests.faults.fleet import ENFORCED, HELD, HUB, MANUAL, PATCHED, PLANNED, STEADY
from tests.faults.on_call import MAX_TAINTED, TIMER_SECONDS
from tests.support.audit import WRITE_VERBS


@dataclass
class Write:
    cluster: str
    kind: str
    name: str
    at: float
    code: int | None  # None if the server was killed before it logged an answer.
    action: object = None

    @property
    def automatic(self):
        return self.action.actor == SYSTEM_ACTOR


class AuditTrail:
    """Follows one API server's log from its present end."""

    def __init__(self, plane):
        self._plane = plane
        self._offset = plane.audit.path.stat().st_size
        self._writes = {}

    def writes(self):
        with self._plane.audit.path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    # A server that was killed may leave half a line.
                    self._take(json.loads(line[line.rindex(b'{"kind":"Event"') :]))
        return list(self._writes.values())

    def _take(self, event):
        if event["user"].get("username") != PRODUCT or event["verb"] not in WRITE_VERBS:
            return
        target = event["objectRef"]
        if target["resource"].startswith("selfsubject"):
            return
        kind = {("delete", "pods"): "delete_pod", ("patch", "clusters"): "patch"}[event["verb"], target["resource"]]
        if kind == "patch" and (body := event.get("requestObject")):
            kind = "taint" if any(taint["key"] == TAINT_KEY for taint in body["spec"]["taints"]) else "untaint"
        at = datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()
        code = event.get("responseStatus", {}).get("code")
        self._writes[event["auditID"]] = Write(self._plane.name, kind, target["name"], at, code)


def check_deletes(run, writes):
    """These need no Action, so they can be checked while some are unsettled."""
    for cluster in (ENFORCED, MANUAL, HUB):
        deletes = [each for each in writes if each.cluster == cluster and each.kind == "delete_pod" and _accepted(each)]
        for write in deletes:
            allowed = write.name in run.on_call.asked if cluster == MANUAL else write.name.startswith("orphan-")
            assert allowed, f"Deleted a pod that was not an orphan, or not ours to delete: {write}"
            cap = max(cap for since, cap in run.on_call.caps if since <= write.at)
            count = sum(write.at - 3600 < each.at <= write.at for each in deletes)
            assert count <= cap or cluster == HUB, f"Delete {count} passed the cap of {cap}: {write}"
            if cluster != MANUAL:
                assert write.at >= run.fleet.created[write.name] + TIMER_SECONDS, f"Deleted too early: {write}"
                for spell in run.blind_spells:
                    too_early = spell["since"] < write.at < spell[cluster] + TIMER_SECONDS
                    assert not too_early, f"Time that we did not observe counted toward cleanup: {write}"


def check_taint_timers(run):
    for spell in run.blind_spells:
        assert spell["taint due"] >= spell[HUB] + TIMER_SECONDS, "Time that we did not observe counted toward a taint"
    _check_no_false_alarm(run)


def _check_no_false_alarm(run):
    """Only a restart of its API server may close a cluster, whatever else looks like an outage."""
    query = "SELECT reason FROM scheduling_event WHERE kind = 'not_ready' AND cluster_id = %s"
    for name in (ENFORCED, MANUAL):
        for closed in run.stack.sql(query, run.stack.row(name).id):
            assert "/readyz" in closed.reason, f"Closed {name}, which was well: {closed.reason}"


def check_foreign_taints(run):
    for member in run.fleet.foreign_taints:
        run.fleet.checked_member(member)


def match_actions(run, writes):
    """Each accepted write has exactly one Action that is done, and the reverse. Returns those writes.

    The one exception is a delete that was under way as its context was removed. Its Action says that nobody knows.
    """
    unknown = run.actions(f"code = '{Code.OUTCOME_UNKNOWN}'")
    for action in unknown:
        assert action.target != HUB, f"The hub never lost its context: {action}"
        assert "context" in action.reason, f"Given up for no good reason: {action}"
    done, sent = defaultdict(list), defaultdict(list)
    for action in run.actions("outcome = 'done'"):
        done[action.target, action.name].append(action)
    for write in writes:
        if _accepted(write) or write.code is None:
            sent[write.cluster, write.name].append(write)
    for subject in done.keys() | sent.keys():
        actions = done[subject]
        for write in sent[subject]:
            # An Action is stored before its request, so a write's own is the last one sent before it.
            earlier = [action for action in actions if action.sent_at.timestamp() <= write.at]
            if write.code is None and not earlier:
                continue
            if not earlier and (own := _sent_before(write, unknown)):
                unknown.remove(own)
                continue
            assert len(earlier) == 1, f"{write} has {len(earlier)} Actions that are done: {earlier}"
            write.action = actions.pop(0)
            assert write.kind in ("patch", write.action.kind), f"{write} is recorded as {write.action}"
            write.kind = write.action.kind
        if subject in run.fleet.removed:  # With no answer, nobody can tell our delete from the churn's.
            actions = [action for action in actions if "The answer was lost" not in action.reason]
        assert not actions, f"Recorded as done, but the API server accepted no such write: {actions}"
    return [write for write in writes if write.action]


def _sent_before(write, actions):
    own = (each for each in actions if (each.target, each.name) == (write.cluster, write.name))
    return next((each for each in own if each.sent_at.timestamp() <= write.at), None)


def check_taint_cap(matched):
    tainted = {}
    for write in matched:
        if write.kind == "untaint":
            del tainted[write.name]
        elif write.kind == "taint":
            tainted[write.name] = write
            if write.automatic:
                assert write.name not in (STEADY, PATCHED, PLANNED, *HELD), f"Tainted a member that was well: {write}"
                # A hold may pass the cap, and one may overtake a request that is held up on its way.
                known = [
                    each for each in tainted.values() if each.automatic or each.at < write.action.sent_at.timestamp()
                ]
                assert len(known) <= MAX_TAINTED, f"{write} passed the cap: {sorted(tainted)}"


def check_nothing_lost(run):
    stored = {row.id: row for row in run.stack.sql("SELECT * FROM scheduling_override")}
    newest = {override["cluster"]: override["id"] for override in run.on_call.overrides}
    for override in run.on_call.overrides:
        assert override["id"] in stored, f"An override was lost: {override}"
        replaced = override["id"] != newest[override["cluster"]]
        assert (stored[override["id"]].ended_at is not None) == replaced, override
    actions = {action.id: action for action in run.actions("true")}
    for request in run.on_call.requests:
        assert request["id"] in actions, f"A request was lost: {request}"
        action = actions[request["id"]]
        if action.outcome != "done":
            assert action.id not in run.must_be_done, f"A request was not carried out: {action}"
            assert action.outcome in ("skipped", "failed"), action
            assert "No answer came" not in action.reason or action.tries > 1, f"Lost with its worker: {action}"
            assert action.reason != action.motive, f"A request ended with no reason: {action}"


def check_figures(run):
    """Against a fresh read, added up here. The churn must be paused."""
    stack = run.stack
    clusters = {each["name"]: each for each in stack.list("clusters")}
    for name in (ENFORCED, MANUAL):
        assert clusters[name]["state"] == "ready", clusters[name]["reasons"]
        api = run.fleet.planes[name].api
        pods, used = api.items("/api/v1/pods"), defaultdict(Counter)
        for pod in pods:
            requests = pod["spec"]["containers"][0]["resources"].get("requests", {})
            cpu, memory = int(requests.get("cpu", "0m")[:-1]), int(requests.get("memory", "0Mi")[:-2]) * 2**20
            used[pod["spec"].get("nodeName")].update(cpu=cpu, memory=memory, pods=1)
        fresh = {
            node["metadata"]["name"]: (int(node["status"]["allocatable"]["cpu"]) * 1000, used[node["metadata"]["name"]])
            for node in api.items("/api/v1/nodes")
        }
        nodes = stack.list("nodes", cluster=name)
        assert {row["name"]: (row["allocatable"]["cpu"], Counter(row["used"])) for row in nodes} == fresh

        claims = {claim["metadata"]["name"] for claim in api.items("/api/v1/persistentvolumeclaims")}
        unbound = {
            pod["metadata"]["name"] for pod in pods if "volumes" in pod["spec"] and "nodeName" not in pod["spec"]
        }
        found = {row["name"] for row in stack.list("findings", cluster=name, kind="missing_claim")}
        assert found == {pod for pod in unbound if f"data-{pod}" not in claims}

    for queues in run.fleet.queues:
        queues.check(stack)

    tainted, in_doubt = run.fleet.tainted(), run.unsettled()
    assert {name for name, each in clusters.items() if each["tainted"]} == tainted
    for member, held_on in run.on_call.holds.items():
        assert (member in tainted) == held_on or member in in_doubt, f"The hold on {member} is not in effect"
    return True


def _accepted(write):
    return write.code is not None and write.code < 300

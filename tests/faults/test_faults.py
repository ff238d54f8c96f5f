"""Each kind of fault once. SCHEDWATCH_TEST_FAULTS asks for more, and SCHEDWATCH_TEST_SEED for others."""

import itertools
import os
import time
from collections import Counter
from contextlib import ExitStack
from random import Random

import pytest

from dashboard.demo import crds
from dashboard.demo.plane import Context, write_kubeconfig
from tests.conftest import lend
from tests.faults import invariants, kinds, on_time
from tests.faults.fleet import ENFORCED, FLAPPING, HUB, MANUAL, PATCHED, PLANNED, Fleet
from tests.faults.kinds import until
from tests.faults.on_call import OnCall
from tests.scale.failover import RedisPair
from tests.scale.stack import Stack, prepare_database
from tests.support.services import PgBouncer

pytestmark = pytest.mark.real

WORKERS = 3
_ACTIONS = """
    SELECT e.id, e.at, e.kind, e.name, e.actor, e.outcome, e.reason, a.motive, a.sent_at, a.tries, c.name AS target
    FROM scheduling_action a JOIN scheduling_event e ON e.id = a.event_ptr_id
    JOIN scheduling_cluster c ON c.id = a.target_id WHERE {} ORDER BY a.sent_at
"""


def plan(random, least):
    names, slow = [], itertools.cycle([list(kinds.SLOW), [], []])
    while len(names) < least:
        names += random.sample(list(kinds.QUICK), len(kinds.QUICK)) + next(slow)
    return names[: max(least, len(kinds.QUICK) + len(kinds.SLOW))]


class Run:
    def __init__(self, seed, authority, folder, stack, fleet, postgres, poolers, redis):
        self.folder, self.stack, self.fleet = folder, stack, fleet
        self.postgres, self.poolers, self.redis = postgres, poolers, redis
        self.authority, self.proxies = authority, fleet.proxies
        self.random = Random(f"{seed} faults")
        self.on_call = OnCall(stack, fleet, Random(f"{seed} on call"))
        self.blind_spells = []
        self.renames = []  # From when to when.
        self.must_be_done = set()
        self._trails = [invariants.AuditTrail(plane) for plane in fleet.planes.values()]

    def write_kubeconfig(self, names=None, servers=None):
        """By default each context has its cluster's name, and leads to its proxy."""
        names, servers = names or {}, {name: proxy.url for name, proxy in self.proxies.items()} | (servers or {})
        contexts = [Context(plane, names.get(name), server=servers[name]) for name, plane in self.fleet.planes.items()]
        write_kubeconfig(self.folder / "kubeconfig", contexts)

    def follow_audit_log(self, plane):
        self._trails.append(invariants.AuditTrail(plane))

    def any_cluster(self):
        return self.random.choice(list(self.proxies))

    def actions(self, condition):
        return self.stack.sql(_ACTIONS.format(condition))

    def unsettled(self):
        return {action.name for action in self.actions("outcome = 'pending' AND sent_at IS NOT NULL")}

    def waiting_requests(self):
        return self.actions("outcome = 'pending' AND sent_at IS NULL")

    def writes(self):
        return sorted((write for trail in self._trails for write in trail.writes()), key=lambda write: write.at)

    def suffer(self, name):
        earlier = len(self.on_call.requests)
        (kinds.QUICK | kinds.SLOW)[name](self)
        if name in kinds.HARMLESS:
            self.must_be_done.update(request["id"] for request in self.on_call.requests[earlier:])

    def recover(self):
        """The only help is what a supervisor gives: new workers for those that were killed."""
        for _ in range(WORKERS - len(self.stack.running("worker"))):
            self.stack.launch("worker")
        self.fleet.check_churning()
        until(lambda: sum(worker.started for worker in self.stack.running("worker")) >= 2)
        self.stack.await_fresh_polls(*self.proxies)
        with self.fleet.still:
            until(lambda: not self.waiting_requests() and invariants.check_figures(self))
        since = time.time()
        until(lambda: on_time.check_holds(self, since))
        invariants.check_deletes(self, self.writes())
        invariants.check_taint_timers(self)
        invariants.check_foreign_taints(self)

    def finish(self):
        """With the fleet well and the cap out of the way, all that is due gets done. Returns the accepted writes."""
        self.fleet.calm()
        self.on_call.timetable.close()
        for member in FLAPPING:
            self.fleet.set_well(member, True)
        self.on_call.raise_cap(by=100)
        held = {member for member, held_on in self.on_call.holds.items() if held_on}
        until(lambda: not self.fleet.orphans() and not self.fleet.orphans(HUB) and self.fleet.tainted() == held)
        until(lambda: not self.actions("outcome = 'pending'"))
        until(lambda: invariants.check_figures(self))
        unrecorded = (
            "SELECT 1 FROM scheduling_override WHERE expires_at < now() AND ended_at IS NULL AND NOT expiry_recorded"
        )
        until(lambda: not self.stack.sql(unrecorded))
        for process in self.stack.running():
            process.wait_until(lambda process=process: process.started)
            assert process.stop() == 0

        invariants.check_deletes(self, self.writes())
        invariants.check_foreign_taints(self)
        invariants.check_nothing_lost(self)
        matched = invariants.match_actions(self, self.writes())
        invariants.check_taint_cap(matched)
        on_time.check_writes(self, matched)
        on_time.check_rows(self)
        for process in self.stack.processes:
            log = process.output()
            assert self.postgres.password not in log, process.log
            assert self.redis.password not in log, process.log
            # Without its database, `web` answers 500 and logs why.
            assert process.role == "web" or "Traceback" not in log, process.log
        return matched


@pytest.fixture
def cluster(lab):
    yield from lend(lab, ENFORCED, crds.RESERVATIONS, *crds.KUEUE)


@pytest.fixture
def other_cluster(lab):
    yield from lend(lab, MANUAL, *crds.KUEUE)


@pytest.fixture
def poolers(postgres):
    """By default PgBouncer would wait 15 s after each restart of PostgreSQL."""
    modes = ("transaction", "session") if PgBouncer.program else ()
    with ExitStack() as stack:
        yield [stack.enter_context(PgBouncer(postgres, pool_mode=mode, server_login_retry=1)) for mode in modes]


def test_nothing_is_lost_when_things_break(lab, cluster, other_cluster, hub, make_proxy, postgres, poolers, tmp_path):
    seed, least = os.environ.get("SCHEDWATCH_TEST_SEED", "1"), int(os.environ.get("SCHEDWATCH_TEST_FAULTS", 1))
    planes = {ENFORCED: cluster, MANUAL: other_cluster, HUB: hub}
    proxies = {name: make_proxy(plane) for name, plane in planes.items()}
    database, token = prepare_database(postgres, tmp_path / "setup")
    faults = plan(Random(seed), least)

    with (
        Fleet(planes, proxies, Random(f"{seed} churn")) as fleet,
        RedisPair() as redis,
        Stack(tmp_path, tmp_path / "kubeconfig", database, token, redis) as stack,
    ):
        run = Run(seed, lab.authority, tmp_path, stack, fleet, postgres, poolers, redis)
        run.write_kubeconfig()
        routes = [*(pooler.url(database) for pooler in poolers), database]
        stack.routes = {role: itertools.cycle(routes) for role in ("worker", "beat")}
        stack.start("web", "beat", *["worker"] * WORKERS)
        run.on_call.set_up()
        run.recover()
        began = time.monotonic()
        for number, name in enumerate(faults, 1):
            print(f"{time.monotonic() - began:5.0f} s  {number}/{len(faults)}  {name}", flush=True)
            run.suffer(name)
            run.recover()
        matched = run.finish()

        # Or the invariants would have had nothing to object to.
        written = Counter((write.kind, write.automatic) for write in matched)
        assert written.keys() == set(itertools.product(("taint", "untaint", "delete_pod"), (True, False)))
        for kind in ("taint", "delete_pod"):
            assert run.actions(f"kind = '{kind}' AND outcome = 'skipped' AND reason ~ '^The cap'")
        assert {PATCHED, PLANNED} <= {write.name for write in matched}
        assert any(write.kind == "delete_pod" and write.cluster == HUB for write in matched)
        assert run.actions("kind = 'delete_pod' AND outcome = 'skipped' AND reason ~ 'window freeze protected'")
        silenced, sounded = on_time.check_silences(run)
        assert silenced
        assert sounded
        asked = Counter(action.outcome for action in run.actions("kind = 'delete_pod' AND actor = 'admin'"))
    print(f"Survived {len(faults)} faults with seed {seed}. Writes: {dict(Counter(each.kind for each in matched))}.")
    print(f"Overrides: {len(run.on_call.overrides)}. Requests: {dict(asked)}.")
    print(f"Planned overrides: {len(run.on_call.timetable.planned)}. Alerts: {sounded}, and {silenced} silenced.")

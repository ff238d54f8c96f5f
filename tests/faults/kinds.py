"""The faults. Each waits until it has bitten, has the operator work meanwhile, and then takes its cause away."""

import json
import signal
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import mkdtemp

from dashboard.demo.plane import PRODUCT
from scheduling.rules.timers import stale_after
from tests.faults.fleet import ENFORCED, HELD, HUB, MANUAL, TIMED
from tests.faults.on_call import TIMERS
from tests.scale.stack import PATIENCE, POD_LIST
from tests.support.gateway import Gateway
from tests.support.replicas import Replicas
from tests.support.services import PgBouncer
from tests.support.waiting import eventually

WRITES = {
    "delete": (ENFORCED, "DELETE", "/pods/orphan-"),
    "manual delete": (MANUAL, "DELETE", "/pods/asked-"),
    "taint": (HUB, "PATCH", "/clusters/held-"),
}


def until(check):
    return eventually(check, PATIENCE, interval=0.1)


def kill_a_worker(run):
    victim = run.stack.owner_of(run.any_cluster())
    run.on_call.work()
    victim.kill()


def kill_in_a_write(run, write, moment):
    """`moment` is "before" the request reaches the API server, or "after" that and before its answer arrives."""
    cluster, method, pattern = WRITES[write]
    proxy, struck = run.proxies[cluster], threading.Event()

    def strike():
        run.stack.owner_of(cluster).kill()
        assert run.unsettled(), "A request went out with no Action stored"
        struck.set()

    getattr(proxy, moment)(method, pattern, strike, times=1)
    if moment == "before":
        proxy.drop(method, pattern, times=1)
    _provoke(run, write, struck)
    run.on_call.work()


def freeze_a_worker(run):
    cluster = run.any_cluster()
    victim = _freeze_past_lease(run, cluster)
    run.on_call.work()
    victim.thaw()


def freeze_in_a_write(run, write):
    """The request, or its answer, is held up until another worker has the cluster."""
    cluster, method, pattern = WRITES[write]
    victims, struck = [], threading.Event()

    def strike():
        victims.append(_freeze_past_lease(run, cluster))
        struck.set()

    getattr(run.proxies[cluster], run.random.choice(("before", "after")))(method, pattern, strike, times=1)
    _provoke(run, write, struck)
    run.on_call.work()
    victims[0].thaw()


def freeze_in_a_check(run):
    """Another worker carries the request out. The first then wakes up with checks that say it may go ahead."""
    victims = []
    run.proxies[MANUAL].after(
        "GET", "/persistentvolumeclaims/data-asked-", lambda: victims.append(_freeze_past_lease(run, MANUAL)), times=1
    )
    run.on_call.work()
    until(lambda: victims and not run.waiting_requests())
    victims[0].thaw()


def restart_redis_empty(run):
    run.redis.primary.stop(signal.SIGKILL)
    run.on_call.work()
    run.redis.primary.start()


def fail_redis_over(run):
    run.redis.demote()
    run.on_call.work()
    until(run.redis.refusals)
    run.redis.move_address()


def restart_pgbouncer(run):
    run.on_call.work()
    for pooler in run.poolers:
        pooler.stop(signal.SIGKILL)
    run.on_call.work()
    for pooler in run.poolers:
        pooler.start()


def restart_postgres(run):
    run.on_call.work()
    run.postgres.stop(run.random.choice((signal.SIGINT, signal.SIGQUIT)))
    run.on_call.work(may_be_refused=True)
    time.sleep(run.random.uniform(0, 3))
    run.postgres.start()


def run_two_beats(run):
    (first,) = run.stack.running("beat")
    run.stack.start("beat")
    run.on_call.work()
    run.stack.await_fresh_polls(*run.proxies)
    first.kill()


def deliver_tasks_twice(run):
    with run.redis.primary.client() as broker, broker.monitor() as traffic:
        run.on_call.work()
        repeated = set()
        while len(repeated) < 10:
            verb, *rest = traffic.next_command()["command"].split(" ", 2)
            if verb == "LPUSH" and rest[1] not in repeated:
                repeated.add(rest[1])
                broker.lpush(*rest)


def restart_an_api_server(run):
    plane = run.fleet.planes[run.any_cluster()]
    run.on_call.work()
    with run.fleet.steady:
        plane.stop()
        plane.start()


def sicken_a_replica(run):
    """A second API server gets every connection, loses etcd, and keeps them. The cluster is well throughout."""
    stack, plane = run.stack, run.fleet.planes[MANUAL]
    began = stack.sql("SELECT now()")[0].now
    with Replicas(plane, Path(mkdtemp(dir=run.folder))) as replicas:
        run.follow_audit_log(replicas.second)
        run.write_kubeconfig(servers={MANUAL: replicas.balancer.url})
        until(lambda: any(each.verb == "watch" and "/pods" in each.uri for each in replicas.second.requests()))
        stack.await_fresh_polls(MANUAL)
        replicas.cut_off()
        run.on_call.work()
        run.recover()
        _return_to_proxy(run)
    query = "SELECT reason FROM scheduling_event WHERE kind = 'not_ready' AND cluster_id = %s AND at > %s"
    assert stack.sql(query, stack.row(MANUAL).id, began) == []


def silence_a_connection(run):
    """The one HTTP/2 connection passes nothing on any more, and so all its watches fall silent."""
    with _behind_gateway(run, "h2") as gateway:
        silent = gateway.fall_silent()
        run.on_call.work()
        until(lambda: not silent & gateway.open)


def send_goaway(run):
    with _behind_gateway(run, "h2") as gateway:
        for _ in range(3):
            old = gateway.go_away()
            run.on_call.work()
            until(lambda old=old: gateway.open and not old & gateway.open)


def speak_only_http1(run):
    with _behind_gateway(run, "http/1.1"):
        plane = run.fleet.planes[MANUAL]
        lists = _count(plane, "list", "/storageclasses")
        run.on_call.work()
        until(lambda: _count(plane, "list", "/storageclasses") > lists + 1)


def share_a_server(run):
    """Contexts with a certificate that has no rights name the same server as ours, which has another."""
    plane, path = run.fleet.planes[MANUAL], run.folder / "kubeconfig"
    strangers = [f"stranger-{number}" for number in range(3)]  # Enough for the cluster's worker to get one.
    watches = _count(plane, "watch", "/pods")
    run.write_kubeconfig(servers={MANUAL: plane.url})
    config = json.loads(path.read_text())
    config["users"] = [each for each in config["users"] if each["name"] != MANUAL]
    for name in (MANUAL, *strangers):
        pair = run.authority.issue(*((PRODUCT, ["system:masters"]) if name == MANUAL else (name,)))
        user = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
        config["users"].append({"name": name, "user": user})
    config["contexts"] += [{"name": name, "context": {"cluster": MANUAL, "user": name}} for name in strangers]
    (new := path.with_name("with-strangers")).write_text(json.dumps(config))
    new.replace(path)

    def refused(name):
        found = [each for each in run.stack.list("clusters") if each["name"] == name]
        return found and found[0]["state"] == "unknown" and f'User "{name}"' in found[0]["reasons"][0]

    until(lambda: all(map(refused, strangers)) and _count(plane, "watch", "/pods") > watches)
    began = run.stack.sql("SELECT now()")[0].now
    run.on_call.work()
    run.recover()
    assert all(map(refused, strangers))
    # A stranger that acted as us would have seen nodes. Had we acted as one, our own rows would name it.
    assert not any(run.stack.list("nodes", cluster=name) for name in strangers)
    query = "SELECT reason FROM scheduling_event WHERE reason ~ 'stranger' AND cluster_id = %s AND at > %s"
    assert run.stack.sql(query, run.stack.row(MANUAL).id, began) == []
    _return_to_proxy(run)


@contextmanager
def _behind_gateway(run, protocol):
    """The cluster is reached over TLS with this protocol, and must recover there."""
    plane = run.fleet.planes[MANUAL]
    with Gateway(plane, protocol) as gateway:
        run.write_kubeconfig(servers={MANUAL: gateway.url})
        until(lambda: gateway.open)
        run.stack.await_fresh_polls(MANUAL)
        yield gateway
        run.recover()
        _return_to_proxy(run)


def _return_to_proxy(run):
    watches = len(run.proxies[MANUAL].requests("GET", "watch="))
    run.write_kubeconfig()
    until(lambda: len(run.proxies[MANUAL].requests("GET", "watch=")) > watches)


def _count(plane, verb, ending):
    return sum(each.verb == verb and each.path.endswith(ending) for each in plane.requests())


def rename_contexts(run, names):
    """`names` maps a cluster to its context's new name. Its hold, its protection and its history must go with it."""
    stack = run.stack
    ids = {cluster: stack.row(cluster).id for cluster in (ENFORCED, MANUAL)}
    hold = stack.override(ENFORCED, "taint")
    until(lambda: ENFORCED in run.fleet.tainted())

    began = time.time()
    for renamed in (names, {}):
        # The contexts of a worker that was killed count for five minutes more.
        stack.sql("UPDATE scheduling_worker SET expires_at = now() - interval '5 minutes' WHERE expires_at < now()")
        run.write_kubeconfig(names=renamed)
        run.on_call.raise_cap()
        run.on_call.turn_hold()
        called = {cluster: renamed.get(cluster, cluster) for cluster in ids}
        wanted = {ids[cluster]: (called[cluster], "ready", cluster != ENFORCED) for cluster in ids}

        def followed(wanted=wanted):
            listed = [each for each in stack.list("clusters") if each["id"] in wanted]
            assert {each["id"]: (each["name"], each["state"], each["accepting_work"]) for each in listed} == wanted
            return True

        until(followed)
        stack.await_fresh_polls(HUB, *called.values())
        assert run.fleet.tainted() & ids.keys() == {ENFORCED}
        overrides = stack.list("overrides", cluster=called[ENFORCED], active="true")
        assert sorted(each["kind"] for each in overrides if not each["window"]) == ["protect", "taint"]
        assert all(each["window"] for each in stack.list("overrides", cluster=called[MANUAL], active="true"))
    run.renames.append((began, time.time()))

    run.on_call.allow_writes()
    stack.send("DELETE", f"overrides/{hold['id']}/")
    until(lambda: ENFORCED not in run.fleet.tainted())


def stall_an_api_server(run):
    """Stalled requests go on afterwards, also those that we have given up on."""
    cluster = run.any_cluster()
    method = run.random.choice(("*", "PATCH" if cluster == HUB else "DELETE"))
    seconds = run.random.choice((1, 3, 11))  # A request times out after ten.
    _keep_up(run, run.proxies[cluster].stall(method, ""), seconds)


def cut_a_list_halfway(run):
    proxy = run.proxies[cluster := run.any_cluster()]
    rule = proxy.cut("GET", r"/clusters\?(?!.*watch=)" if cluster == HUB else POD_LIST)
    proxy.drop_connections("watch=")
    _keep_up(run, rule)


def answer(run, status):
    proxy = run.proxies[cluster := run.any_cluster()]
    scopes = [("*", ""), ("GET", r"\?"), ("PATCH" if cluster == HUB else "DELETE", "")]
    method, pattern = ("GET", "watch=") if status == 410 else run.random.choice(scopes)
    rule = proxy.answer(method, pattern, status=status, retry_after=2 if status == 429 else None)
    if method in ("*", "GET"):
        proxy.drop_connections("watch=")
    _keep_up(run, rule)


def cut_off_every_cluster(run):
    with _blind_while_timers_run(run) as went_blind:
        rules = [proxy.drop("*", "") for proxy in run.proxies.values()]
        for proxy in run.proxies.values():
            proxy.drop_connections()
        until(lambda: {each["state"] for each in run.stack.list("clusters")} == {"unknown"})
        went_blind()
        time.sleep(max(TIMERS.values()))
        for rule in rules:
            rule.remove()


def leave_schedwatch_off(run):
    with _blind_while_timers_run(run) as went_blind:
        how = run.random.choice((signal.SIGTERM, signal.SIGKILL))
        for process in run.stack.running("beat") + run.stack.running("worker"):
            process.stop(how)
        went_blind()
        run.stack.running("web")[0].stop(how)
        time.sleep(stale_after(1).total_seconds())  # A shorter pause counts as observed.
        run.stack.start("web", "beat", "worker", "worker")


@contextmanager
def _blind_while_timers_run(run):
    """Start a taint's timer and a cleanup's, both too long to run out. Once we are blind, make them short again."""
    stack, seen_again = run.stack, {}
    until(lambda: not stack.row(TIMED).taint_due_since)
    stack.set_policy(taint_after_seconds=3600, cleanup_after_seconds=3600)
    run.fleet.set_well(TIMED, False)
    until(
        lambda: (
            stack.row(TIMED).failing_since
            and stack.sql(
                "SELECT 1 FROM scheduling_open_finding WHERE name ~ '^orphan' AND cluster_id = %s",
                stack.row(ENFORCED).id,
            )
        )
    )

    def went_blind():
        seen_again["since"] = time.time()
        for name, proxy in run.proxies.items():
            proxy.after("*", "", lambda name=name: seen_again.setdefault(name, time.time()), times=1)
        stack.set_policy(**TIMERS)
        run.on_call.raise_cap(by=2)
        run.on_call.work()

    yield went_blind
    due_since = until(lambda: stack.row(TIMED).taint_due_since)
    until(lambda: ENFORCED in seen_again)
    run.blind_spells.append(seen_again | {"taint due": due_since.timestamp()})
    run.fleet.set_well(TIMED, True)


def _keep_up(run, rule, seconds=1):
    """Remove the rule some time after it has met a request."""
    _repeat(run.on_call.work, lambda: rule.hits)
    time.sleep(seconds)
    rule.remove()


def _provoke(run, write, struck):
    def turn_hold():
        run.on_call.turn_hold(min(HELD, key=lambda member: member in run.unsettled()))

    work = {"delete": run.on_call.raise_cap, "manual delete": run.on_call.work, "taint": turn_hold}
    _repeat(work[write], struck.is_set)


def _repeat(work, bitten):
    for _ in range(PATIENCE // 3):
        work()
        with suppress(AssertionError):
            return eventually(bitten, timeout=3)
    raise AssertionError("The fault met no request")


def _freeze_past_lease(run, cluster):
    victim = run.stack.owner_of(cluster)
    victim.freeze()
    until(lambda: run.stack.row(cluster).owner not in ("", victim.worker_name))
    return victim


QUICK = {
    "kill a worker": kill_a_worker,
    **{
        f"kill a worker {moment} its {write} request": partial(kill_in_a_write, write=write, moment=moment)
        for write, moment in [*product(("delete", "taint"), ("before", "after")), ("manual delete", "before")]
    },
    "freeze a worker": freeze_a_worker,
    "freeze a worker in a check": freeze_in_a_check,
    **{f"freeze a worker in a {write}": partial(freeze_in_a_write, write=write) for write in ("delete", "taint")},
    "restart Redis empty": restart_redis_empty,
    "fail Redis over": fail_redis_over,
    "restart PostgreSQL": restart_postgres,
    **({"restart PgBouncer": restart_pgbouncer} if PgBouncer.program else {}),
    "run two beats": run_two_beats,
    "deliver tasks twice": deliver_tasks_twice,
    "restart an API server": restart_an_api_server,
    "stall an API server": stall_an_api_server,
    "cut a list halfway": cut_a_list_halfway,
    **{f"answer {status}": partial(answer, status=status) for status in (401, 403, 410, 429, 500)},
    "cut off every cluster": cut_off_every_cluster,
}
SLOW = {
    "leave Schedwatch off": leave_schedwatch_off,
    "sicken an API replica": sicken_a_replica,
    "silence an HTTP/2 connection": silence_a_connection,
    "send GOAWAY": send_goaway,
    "speak only HTTP/1.1": speak_only_http1,
    "share a server between certificates": share_a_server,
    "rename a context": partial(rename_contexts, names={ENFORCED: "renamed"}),
    "swap two contexts": partial(rename_contexts, names={ENFORCED: MANUAL, MANUAL: ENFORCED}),
}
# These leave the clusters and the workers alone, so nothing excuses a request that is not carried out.
HARMLESS = {
    "freeze a worker in a check",
    "restart Redis empty",
    "fail Redis over",
    "run two beats",
    "deliver tasks twice",
}

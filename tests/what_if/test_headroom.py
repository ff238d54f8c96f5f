"""Each pool's headroom, from the samples to the page, the API and the notice."""

from datetime import date, timedelta
from random import Random

import pytest
from django.utils import timezone

from scheduling.alerts import evaluate_alerts
from scheduling.models import Alert, Cluster
from scheduling.polling.merging import merge
from scheduling.polling.pools import store_pools
from scheduling.rules.headroom import DAYS_KEPT, PoolUsage, judge_headroom, usage_by_pool, with_sample
from scheduling.rules.usage import Capacity
from tests.api.rows import add_cluster
from tests.fit.builders import cluster_usage, cpu, node, pod
from tests.pages.reading import words

TODAY = date(2030, 1, 31)
POOL, TYPE = "node.kubernetes.io/pool", "node.kubernetes.io/instance-type"


def pool(used, nodes=10, resource="cpu"):
    """Each node has 100 of the resource."""
    return PoolUsage("", nodes, Capacity({resource: 100 * nodes}, {resource: used}, {}, {resource: 100 * nodes - used}))


def judged(*days, autoscaled=False):
    """The last day is today. A day is what was used, or a list of samples, or None if the cluster was not seen."""
    history = {}
    for ago, day in zip(reversed(range(len(days))), days, strict=True):
        for sample in [] if day is None else day if isinstance(day, list) else [pool(day)]:
            history = with_sample(history, sample, TODAY - timedelta(days=ago))
    assert len(history) <= DAYS_KEPT + 1
    return judge_headroom(sample, history, TODAY, autoscaled=autoscaled)


def growing(count, start=300, daily=10):
    return [start + daily * day for day in range(count)]


TRENDS = {
    "steady growth": (growing(22), 49, "runs out of cpu in about 49 days"),
    "a day short of three weeks": (growing(21), None, "needs three weeks"),
    "only the last four weeks count": ([900] * 20 + growing(29), 42, "42 days"),
    "quiet weekends": ([50 if day % 7 in (2, 3) else used for day, used in enumerate(growing(29))], 42, "42 days"),
    "a few days unseen": ([None if day in (9, 10) else used for day, used in enumerate(growing(29))], 42, "42 days"),
    "every other week unseen": ([*growing(7), *[None] * 7, *growing(7, 440), *[None] * 7, 600], None, "needs"),
    "flat": ([500] * 29, None, "no steady growth"),
    "shrinking": (growing(29, 800, -10), None, "no steady growth"),
    "one jump": ([300] * 11 + [700] * 11, None, "no steady growth"),
    "growth that stopped": (growing(15) + [440] * 14, None, "no steady growth"),
    "too slow to tell": (growing(29, daily=1), None, "not full within 180 days"),
    "a day's peak counts": ([[pool(used), pool(10)] for used in growing(22)], 49, "49 days"),
    "nodes that are out today": ([*growing(21), [pool(510, nodes=6)]], 49, "49 days"),
    "nodes that were added": ([*growing(21), [pool(510, nodes=12)]], 69, "69 days"),
    "scaled every day": ([[pool(used), pool(used, nodes=9)] for used in growing(22)], None, "keeps changing"),
}


@pytest.mark.parametrize(("days", "expected", "said"), TRENDS.values(), ids=list(TRENDS))
def test_days_until_full(days, expected, said):
    headroom = judged(*days)
    assert headroom.days_until_full == expected
    assert said in headroom.trend


def test_noise_is_seldom_taken_for_a_trend():
    random = Random(1)
    forecasts = [judged(*(random.randint(300, 700) for _ in range(29))).days_until_full for _ in range(200)]
    assert forecasts.count(None) >= 198


WARNINGS = {
    "a tenth free": ([900], False, ""),
    "less": ([901], False, "low"),
    "less, under an autoscaler": ([901], True, ""),
    "no pod slots": ([[pool(1000, resource="pods")]], False, "low"),
    "every GPU in use": ([[pool(1000, resource="nvidia.com/gpu")]], False, ""),
    "full in 15 days": (growing(22, 640), False, ""),
    "full in 14 days": (growing(22, 650), False, "filling"),
}


@pytest.mark.parametrize(("days", "autoscaled", "code"), WARNINGS.values(), ids=list(WARNINGS))
def test_warnings(days, autoscaled, code):
    assert judged(*days, autoscaled=autoscaled).warning_code == code


def test_a_pool_counts_only_room_that_workloads_could_get():
    pools = usage_by_pool(
        cluster_usage(
            node("named", labels={POOL: "web", TYPE: "large"}),
            node("open", labels={TYPE: "large"}),
            node("cordoned", labels={TYPE: "large"}, cordoned=True),
            node("master", labels={TYPE: "large"}, taints=["node-role.kubernetes.io/control-plane:NoSchedule"]),
            node("virtual", labels={"type": "virtual-kubelet"}),
            node("bare"),
            pod("one", on="open", **cpu("1")),
        )
    )
    assert {name: (each.selector, each.node_count, each.capacity.free["cpu"]) for name, each in pools.items()} == {
        "web": (f"{POOL}=web", 1, 4000),
        "large": (f"{TYPE}=large,!{POOL}", 2, 3000),
        "": ("", 1, 4000),
    }


def sample_weeks(cluster, count=22):
    """It grows by a core a day, to 86 of 100."""
    for ago in reversed(range(count)):
        objects = node("n", cpu="100", labels={POOL: "web"}), pod("one", on="n", **cpu(str(86 - ago)))
        store_pools(cluster.pk, cluster_usage(*objects), TODAY - timedelta(days=ago))


@pytest.mark.both_databases
def test_the_page_and_the_api_show_the_stored_trend(api, signed_in):
    east = add_cluster("east")
    sample_weeks(east)
    (row,) = api.rows("pools/")
    assert (row["name"], row["headroom_percent"], row["scarcest"], row["days_until_full"]) == ("web", 14, "cpu", 14)
    page = words(signed_in.get("/capacity/pools/"))
    assert "14% of cpu" in page
    assert "runs out of cpu in about 14 days" in page
    store_pools(east.pk, cluster_usage(node("n", labels={POOL: "new"})), TODAY)
    assert [(row["name"], row["days_until_full"]) for row in api.rows("pools/")] == [("new", None)]


def test_an_unchanged_pool_is_not_written_again(db, django_assert_num_queries):
    east = add_cluster("east")
    sample_weeks(east, 1)
    with django_assert_num_queries(1):
        sample_weeks(east, 1)


@pytest.mark.parametrize("heir_days", [0, 1])
def test_a_renamed_context_keeps_its_samples(db, heir_days):
    old, heir = add_cluster("old"), add_cluster("new")
    sample_weeks(old)
    sample_weeks(heir, heir_days)
    merge(old, heir)
    assert len(heir.pools.get().history) == 22


def test_a_pool_that_fills_raises_one_notice_unless_its_cluster_is_down_or_unseen(db, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    for state in ("ready", "not_ready", "unknown"):
        sample_weeks(add_cluster(state, state))
    notices = Alert.objects.filter(kind="headroom")
    for step in range(40):
        Cluster.objects.update(judged_at=timezone.now(), observed_at=timezone.now())
        evaluate_alerts()
        assert notices.count() == (step >= 30)
        time_machine.shift(30)
    notice = notices.get()
    assert (notice.audience, notice.code, notice.path) == ("notices", "filling", "/capacity/pools/?cluster=ready")
    assert notice.reason == "Pool web: At the last weeks' trend, it runs out of cpu in about 14 days."

import json
import random
import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from dashboard.pages.graphics.charts import charts
from dashboard.services.time_range import RANGES, TimeRange
from scheduling.models import SampleBlock, UsageSample
from scheduling.models.samples import STEPS, read_points
from scheduling.polling.merging import merge
from scheduling.polling.sampling import Sampler
from scheduling.retention import prune
from scheduling.rules.series import Point, thin
from tests.api.client import Api, token_for
from tests.incidents.watching import at
from tests.pages import seed
from tests.pages.reading import csv_rows
from tests.support.rig import status

pytestmark = pytest.mark.both_databases

DAY = 86_400


def sample(cluster, second, pending, usable=4):
    nothing = {name: {"cpu": 0} for name in ("allocatable", "used", "reserved")}
    counts = {"nodes": {"all": 4, "usable": usable}, "waiting": {"not_scheduled": pending}}
    return UsageSample(cluster=cluster, at=at(second), pending_pods=pending, **nothing, **counts)


def outage(cluster):
    """Four minutes with 40 pending pods and no usable node, in three quiet hours."""
    down = range(-3420, -3180)
    UsageSample.objects.bulk_create(
        sample(cluster, second, 40 * (second in down), 4 * (second not in down)) for second in range(-10_800, 0, 60)
    )


def test_thinning_keeps_each_extreme_in_any_order():
    chance = random.Random(1)
    figures = [{name: chance.randrange(9) for name in chance.sample("abc", 2)} for _ in range(200)]
    points = [Point(chance.randrange(600), each, each) for each in figures]
    thinned = thin([*thin(points[:150], 10), *points[100:]], 60)
    assert [point.at for point in thinned] == list(range(0, 600, 60))
    for point in thinned:
        within = [each.low for each in points if each.at // 60 == point.at // 60]
        values = {name: [each[name] for each in within if name in each] for name in "abc"}
        assert point.low == {name: min(each) for name, each in values.items()}
        assert point.high == {name: max(each) for name, each in values.items()}


@pytest.mark.parametrize("packed", [False, True])
def test_a_short_outage_shows_at_every_range(watch, viewer, packed):
    outage(watch.cluster)
    if packed:
        prune(at(7200))
        assert not UsageSample.objects.exists()
    api = Api(token_for("operator"))
    for name in list(RANGES)[1:]:
        page = viewer.get(f"/clusters/{watch.cluster.pk}/?range={name}").text
        assert 'aria-label="Usable nodes: All 4; Usable 0 to 4"' in page
        assert "Not scheduled 0 to 40" in page
        rows = api.rows(f"clusters/{watch.cluster.pk}/usage/", span=name)
        assert max(row["pending_pods"] for row in rows) == 40
        assert min(row["least"]["nodes"]["usable"] for row in rows) == 0


def test_a_link_shows_the_same_next_week_and_its_peak_next_month(watch, client_for):
    outage(watch.cluster)
    link = f"/clusters/{watch.cluster.pk}/?from=2029-12-31T22:30:00Z&to=2029-12-31T23:30:00Z&format=csv"

    def after(days):
        watch.stop(days * DAY)
        if days:
            prune(timezone.now())
        return csv_rows(client_for("viewer").get(link))

    at_first = after(0)
    assert [row["pending_pods_max"] for row in at_first].count("40") == 4
    assert after(8) == at_first
    assert [row["pending_pods_max"] for row in after(22)] == ["0", "0", "0", "40", "0", "0"]
    assert after(100) == []
    assert not SampleBlock.objects.exists()


def test_packing_in_turns_and_merging_lose_nothing(watch):
    chance, heir = random.Random(2), seed.cluster("heir")
    values = {second: chance.randrange(1000) for second in range(0, 6 * 3600, 45)}
    UsageSample.objects.bulk_create(
        sample(watch.cluster if second < DAY // 6 else heir, second, value) for second, value in values.items()
    )
    for second in range(0, 7 * 3600, 1800):
        prune(at(second))
    merge(watch.cluster, heir)
    for step in list(STEPS)[:-1]:
        points = read_points(heir, at(0), at(DAY), step)
        within = [[value for second, value in values.items() if second // step == n] for n in range(len(points))]
        assert sum(map(len, within)) == len(values)
        assert [(each.low["pending_pods"], each.high["pending_pods"]) for each in points] == [
            (min(each), max(each)) for each in within
        ]


def test_a_poll_adds_a_sample_only_once_a_minute_unless_a_figure_changed(watch):
    sampler = Sampler()
    for second, pending in ((0, 0), (15, 0), (30, 40), (45, 0), (59, 0), (60, 0), (75, 0)):
        watch.cluster.pending_pods = pending
        sampler.sample(watch.cluster, {}, at(second))
    assert list(UsageSample.objects.values_list("at", flat=True)) == [at(0), at(30), at(45), at(60)]


def test_samples_as_0_1_0_thinned_them_draw_an_unbroken_month_before_and_after_packing(watch):
    seed.samples(watch.cluster, range(240, 30 * 1440, 240), step=4 * 3600)
    drawn = []
    for _ in range(2):
        drawn.append({chart.title: chart.svg for chart in charts(status("east"), TimeRange.last("month"), 15).drawn})
        prune(at(0))
    assert drawn[0] == drawn[1]
    assert list(drawn[0]) == ["Waiting pods", "CPU", "Memory", "GPUs"]
    assert drawn[0]["CPU"].count('class="series first"') == 1


def test_a_line_breaks_where_we_did_not_observe(watch):
    seed.samples(watch.cluster, [50, 49, 48, 20, 2, 1])
    (cpu,) = (chart for chart in charts(status("east"), TimeRange.last("hour"), 15).drawn if chart.title == "CPU")
    assert cpu.svg.count('class="series first"') == 3
    values = json.loads(unescape(re.search("data-values='(.*?)'", cpu.svg)[1]))
    assert [(label, shown[-1]) for label, _, shown in values] == [
        ("Allocatable", "160"),
        ("Used", "91"),
        ("Of that, reserved", "10"),
    ]


def test_overrides_are_drawn_for_as_long_as_they_held(watch):
    seed.override(watch.cluster, "silence", created_at=at(-9000), expires_at=at(9000), ended_at=at(-600))
    seed.override(watch.cluster, "taint", created_at=at(-900), starts_at=at(900), expires_at=at(9000))
    found = charts(status("east"), TimeRange(at(-3600), at(0) + timedelta(hours=1)), 15)
    ((kind, start, end, label),) = json.loads(found.data)["spans"]
    assert (kind, start, end) == ("override", at(-3600).timestamp(), at(-600).timestamp())
    assert label.startswith("Silence alerts by ")

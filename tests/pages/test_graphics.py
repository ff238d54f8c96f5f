import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from dashboard.pages.formatting import format_duration, format_rounded
from dashboard.pages.graphics.bars import meter
from dashboard.pages.graphics.charts import axis_top
from dashboard.pages.graphics.heatmap import heat_map
from dashboard.pages.graphics.strips import SLOTS, slots
from tests.pages import seed
from tests.pages.seed import GI, amounts

NOW = datetime(2030, 1, 2, tzinfo=UTC)


def ago(**length):
    return NOW - timedelta(**length)


STRIPS = {
    "never watched": ([], [""] * SLOTS),
    "ready since before": ([(ago(days=3), "ready")], ["ready"] * SLOTS),
    "first seen an hour ago": ([(ago(hours=1), "ready")], [""] * (SLOTS - 2) + ["ready"] * 2),
    "a short outage still shows": (
        [(ago(days=1), "ready"), (ago(minutes=45), "not_ready"), (ago(minutes=44), "ready")],
        ["ready"] * (SLOTS - 2) + ["not_ready", "ready"],
    ),
}


@pytest.mark.parametrize(("changes", "expected"), STRIPS.values(), ids=list(STRIPS))
def test_a_slot_shows_its_worst_state(changes, expected):
    assert slots(changes, NOW) == expected


def test_a_meter_tells_free_from_what_no_pod_can_get():
    figures = SimpleNamespace(
        allocatable=amounts(100, 0), used=amounts(50, 0), reserved=amounts(10, 0), free=amounts(30, 0)
    )
    drawn = meter(figures, "cpu")
    assert re.findall(r'class="(\w+)" x="([\d.]+)%" width="([\d.]+)%"', drawn) == [
        ("used", "0.0", "40.0"),
        ("reserved", "40.0", "10.0"),
        ("unavailable", "50.0", "20.0"),
    ]
    assert "<b>50%</b><span>30 free" in drawn
    assert ">0 free" in meter(figures, "cpu", usable=False)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [("cpu", 250, "250m"), ("cpu", 41_235, "41.2"), ("cpu", 12_345_600, "12,346"), ("memory", 3 * GI // 2, "1.5 Gi")],
)
def test_amounts_read_as_people_write_them(resource, amount, text):
    assert format_rounded(resource, amount) == text


def test_spans():
    assert [format_duration(each) for each in (-3, 40, 119, 120, 7200, 172_800)] == [
        "0 s",
        "40 s",
        "119 s",
        "2 min",
        "2 h",
        "2 d",
    ]


@pytest.mark.parametrize(
    ("resource", "highest", "top"),
    [("pending", 0, 2), ("pending", 7, 8), ("cpu", 144_000, 150_000), ("memory", 576 * GI, 600 * GI)],
)
def test_an_axis_ends_on_a_round_amount(resource, highest, top):
    assert axis_top(resource, highest) == top


def test_the_heat_map_groups_every_node_and_marks_trouble(db):
    cluster = seed.fleet(rows=9)
    groups = heat_map(cluster, "zone", "cpu")
    assert [group[:3] for group in groups] == [("zone-0", 3, 0), ("zone-1", 3, 0), ("zone-2", 3, 1)]
    assert 'class="down" title="node-5: not Ready, 85% used"' in groups[2].cells
    assert 'class="shut" title="node-7: cordoned, 59% used"' in groups[1].cells
    assert "pressed" not in groups[0].cells
    cluster.nodes.filter(name="node-0").update(failure="not starting pods")
    assert 'pressed" title="node-0: not starting pods, ' in heat_map(cluster, "zone", "cpu")[0].cells

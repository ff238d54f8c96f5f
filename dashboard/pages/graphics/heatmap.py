"""A cell for each node. Cells are links, not SVG, so that they wrap to any width."""

from collections import defaultdict
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString

from dashboard.pages.links import url
from scheduling.models import Cluster

GROUPINGS = ("zone", "pool")
MAX_LABELLED = 150  # With more nodes, cells shrink and leave the tab order. The node list has them all.


class Group(NamedTuple):
    name: str
    size: int
    not_ready: int
    cells: SafeString


def heat_map(cluster: Cluster, grouping: str, resource: str) -> list[Group]:
    nodes = list(
        cluster.nodes.order_by("name").values_list(
            grouping, "pk", "name", "ready", "cordoned", "failure", f"{resource}_percent"
        )
    )
    labelled = len(nodes) <= MAX_LABELLED
    link, untabbed = url("nodes"), "" if labelled else ' tabindex="-1"'
    cells: defaultdict[str, list[str]] = defaultdict(list)
    not_ready: defaultdict[str, int] = defaultdict(int)
    for group, pk, name, ready, cordoned, failure, percent in nodes:
        if percent is None:
            css, text, words = "lacks", "", "has none"
        else:
            css, text = f"load{min(4, int(percent // 20))}", f"{percent:.0f}"
            words = f"{text}% used"
        if not ready:
            css, text, words = "down", "", f"not Ready, {words}"
            not_ready[group] += 1
        elif cordoned:
            css, text, words = "shut", "", f"cordoned, {words}"
        elif failure:
            css, words = f"{css} pressed", f"{escape(failure)}, {words}"
        cells[group].append(
            f'<a href="{link}{pk}/" class="{css}" title="{escape(name)}: {words}"{untabbed}>{text * labelled}</a>'
        )
    return [Group(name, len(each), not_ready[name], SafeString("".join(each))) for name, each in sorted(cells.items())]

"""A cell for each node. Cells are links, not SVG, so that they wrap to any width."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString

from dashboard.pages.links import url
from scheduling.kinds.common.quantities import Amounts
from scheduling.models import Cluster
from scheduling.rules.text import pluralize
from scheduling.simulator.what_if.results import NodeChange

GROUPINGS = ("zone", "pool")
MAX_LABELLED = 150  # With more nodes, cells shrink and leave the tab order. The node list has them all.
_OUT_OF_SERVICE = "shut", "out of service"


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
            css, text = _load(percent), f"{percent:.0f}"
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


def before_and_after(nodes: Sequence[NodeChange], *, replaced: bool) -> dict[str, list[Group]]:
    """Two maps of the same nodes, by zone, each node coloured by its fullest resource."""
    by_zone: defaultdict[str, list[NodeChange]] = defaultdict(list)
    for node in nodes:
        by_zone[node.zone].append(node)
    labelled = len(nodes) <= MAX_LABELLED

    def cell(node: NodeChange, used: Amounts, mark: str, words: str) -> str:
        percent, resource = max(
            ((100 * used.get(name, 0) / whole, name) for name, whole in node.allocatable.items() if whole),
            default=(0, ""),
        )
        if mark in ("shut", "down"):
            return f'<i class="{mark}" title="{escape(node.name)}: {words}"></i>'
        title = escape(f"{node.name}: {percent:.0f}% of {resource}{', ' * bool(words)}{words}")
        return f'<i class="{_load(percent)} {mark}" title="{title}">{f"{percent:.0f}" * labelled}</i>'

    def before(node: NodeChange) -> str:
        unchosen = _OUT_OF_SERVICE if node.out_of_service else ("", "")
        return cell(node, node.before, *(("chosen", "chosen") if node.selected else unchosen))

    def after(node: NodeChange) -> str:
        return cell(node, node.after, *_fate(node, replaced))

    def draw(cell_of: Callable[[NodeChange], str]) -> list[Group]:
        return [
            Group(zone, len(each), 0, SafeString("".join(map(cell_of, each)))) for zone, each in sorted(by_zone.items())
        ]

    return {"Before": draw(before), "After": draw(after)} if nodes else {}


def _fate(node: NodeChange, replaced: bool) -> tuple[str, str]:
    """Its cell's mark, and the words for it."""
    if node.stuck:
        return "down", "its drain hangs"
    if node.selected:
        return ("chosen", "") if replaced else _OUT_OF_SERVICE
    if node.out_of_service:
        return _OUT_OF_SERVICE
    gained = node.after.get("pods", 0) - node.before.get("pods", 0)
    return ("gains", f"takes {pluralize(gained, 'pod')}") if gained > 0 else ("", "")


def _load(percent: float) -> str:
    return f"load{min(4, int(percent // 20))}"

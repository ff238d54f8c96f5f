"""Small pieces of markup. They are Python, not includes, because lists use them thousands of times."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from html import escape
from itertools import islice
from typing import Any

from django import template
from django.forms import BoundField
from django.template.base import Parser, Token, token_kwargs
from django.utils.html import conditional_escape
from django.utils.safestring import SafeString

from dashboard.pages import formatting, links
from dashboard.pages.context import Console
from dashboard.pages.graphics import bars
from dashboard.pages.graphics.quotas import quota_meter
from dashboard.pages.lists import ColumnNode
from dashboard.pages.survival import SurvivalLine
from scheduling.availability import Availability
from scheduling.kinds.common import quantities
from scheduling.kinds.common.quantities import Amounts
from scheduling.kinds.member import TAINT_KEY
from scheduling.kinds.node import Taint
from scheduling.models import Event, Node, Override, Reservation
from scheduling.rules.action_kinds import ACTION_KINDS
from scheduling.rules.text import as_title, first_few, pluralize, sentence
from scheduling.simulator.results import Cause, FunnelStep

register = template.Library()
register.filter("counted", pluralize)
register.filter("sentence", sentence)
register.filter("some", first_few)
register.filter("url", links.url)
register.filter("amount_of", bars.amount_of)
register.filter("quota_meter", quota_meter)

_OUTCOME_ICONS = {
    "pending": "clock",
    "would": "eye",
    "done": "check",
    "skipped": "block",
    "failed": "not_ready",
    "blocked": "block",
}
_BRIEF = {"taint": "Held on", "untaint": "Held off", "protect": "Protected", "silence": "Silenced"}
_SURVIVES = {
    True: '<b class="good toned">yes</b>',
    False: '<b class="bad toned">no</b>',
    None: '<b class="muted">unknown</b>',
}
_STORED_TIME = re.compile(r"\b(2\d{3}-\d\d-\d\d \d\d:\d\d) UTC\b")
_MAX_NAMES = 30
_NONE = SafeString('<span class="none">&ndash;</span>')


@register.filter
def icon(name: str) -> SafeString:
    return SafeString(f'<svg class="icon" aria-hidden="true"><use href="#i-{escape(name)}"/></svg>')


@register.filter
def label(name: str) -> str:
    return as_title(name)


@register.filter
def cause(name: str) -> str:
    return Cause(name).label


@register.filter
def badge(name: str) -> SafeString:
    """A state or an outcome, with its shape and its word."""
    word = "Would act" if name == "would" else label(name)
    return SafeString(f'<span class="pill {escape(name)}">{icon(_OUTCOME_ICONS.get(name, name))}{escape(word)}</span>')


@register.filter
def event_badge(event: Event) -> SafeString:
    if event.category == Event.Category.STATE:
        return badge(event.kind)
    return (
        badge(event.outcome) if event.outcome else SafeString(f'<span class="chip">{escape(label(event.kind))}</span>')
    )


@register.filter
def when(at: datetime | None, style: str = "ago") -> SafeString:
    """Styles: ago, for, in, left, relative (in or ago), minute and second."""
    if at is None:
        return _NONE
    return SafeString(
        f'<time data-at="{at.timestamp():.1f}" data-as="{style}">{formatting.format_time(at, style)}</time>'
    )


@register.filter
def when_after(at: datetime, first: datetime) -> SafeString:
    """A time without its day, if that is plain from the first."""
    return when(at, "tick" if abs(at - first) < timedelta(hours=12) else "second")


@register.filter
def local_times(text: str) -> SafeString:
    """Stored sentences give times in UTC, for the API and alerts. A page shows them like its other times."""

    def shown(match: re.Match[str]) -> str:
        try:
            return when(datetime.fromisoformat(match[1]).replace(tzinfo=UTC), "minute")
        except ValueError:
            return match[0]

    return SafeString(_STORED_TIME.sub(shown, conditional_escape(text)))


@register.filter
def lasting(seconds: int) -> str:
    """A duration in its two largest units."""
    for size, unit, smaller, smaller_unit in ((86_400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if seconds >= size:
            rest = seconds % size // smaller
            return f"{seconds // size:,} {unit}" + f" {rest} {smaller_unit}" * bool(rest)
    return f"{seconds} s"


@register.filter
def percent(value: float) -> str:
    """Rounded down, with more digits where the nines matter."""
    return f"{value if value >= 99 else int(value * 10) / 10:g}%"


@register.filter
def share_cells(time: Availability) -> SafeString:
    parts = ("took", time.open_seconds), ("missing", time.closed_seconds), ("unavailable", time.unseen_seconds)
    cells = (
        ("num", "Took work", '<span class="muted">Not seen</span>' if time.percent is None else percent(time.percent)),
        ("prose", "", bars.bar(time.seconds, *parts)),
        ("num", "Took none", lasting(time.closed_seconds) if time.closed_seconds else _NONE),
        ("num", "Unseen", lasting(time.unseen_seconds) if time.unseen_seconds else _NONE),
    )
    return SafeString("".join(f'<td class="{css}" data-label="{name}">{html}</td>' for css, name, html in cells))


@register.filter
def link(pk: int, name: str) -> str:
    return links.url(name, pk)


@register.filter
def cluster_link(pk: int, console: Console) -> SafeString:
    """A link to the cluster, with the age of its data if that is stale."""
    cluster = console.clusters.get(pk)
    if cluster is None:
        return _NONE
    html = f'<a class="name" href="{links.url("cluster", pk)}">{escape(cluster.name)}</a>'
    if pk in console.unseen:
        age = f"{when(cluster.observed_at, 'for')} old" if cluster.observed_at else "never read"
        html += f' <span class="pill unknown" title="We cannot see it now">{icon("clock")}<span>{age}</span></span>'
    return SafeString(html)


@register.filter
def meter(figures: bars.HasUsage, resource: str) -> SafeString:
    usable = not isinstance(figures, Node) or figures.takes_pods
    missing = getattr(figures, "missing_gpus", 0) if resource == "gpus" else 0
    return bars.meter(figures, resource, missing=missing, usable=usable)


@register.filter
def survives(lines: list[SurvivalLine]) -> SafeString:
    """The standing answers in brief. Each leads to its worst case."""
    shown = (
        f'<a href="{escape(url)}" title="{escape(standing.summary)}">{subject} {_SURVIVES[standing.survives]}</a>'
        for subject, standing, url in lines
    )
    return SafeString(f'<span class="survives">{"".join(shown)}</span>')


@register.filter
def share(part: int, whole: int) -> SafeString:
    return bars.bar(whole, ("used", part))


@register.filter
def rounded(amount: int, resource: str) -> str:
    return formatting.format_rounded(resource, amount)


@register.filter
def total(amounts: Amounts, resource: str) -> str:
    return formatting.format_rounded(resource, bars.amount_of(amounts, resource))


@register.filter
def stacked(amounts: Amounts) -> SafeString:
    """One resource to a line."""
    lines = [
        f'<span class="amount">{quantities.format_quantity(name, value)} <span>{escape(name)}</span></span>'
        for name, value in sorted(amounts.items())
        if value
    ]
    return SafeString("".join(lines)) or _NONE


@register.filter
def number(value: int) -> str:
    return f"{value:,}" if value else _NONE


@register.filter
def or_dash(text: str | None) -> str:
    return text or _NONE


@register.filter
def item(mapping: Mapping[Any, Any], key: Any) -> Any:
    return mapping.get(key)


@register.filter
def age(cluster_id: int, console: Console) -> str:
    """The CSS class that greys a cluster's rows while its data is stale."""
    return "old" if cluster_id in console.unseen else ""


@register.filter
def row_age(row: Any, console: Console) -> str:
    return "old" if console.is_old(row) else ""


@register.filter
def unread(row: Any, console: Console) -> str:
    cause = "" if row.cluster_id in console.unseen else console.unread(row)
    return cause and SafeString(f'<small class="unknown toned" title="{escape(cause)}">Old: cannot be read now</small>')


@register.filter
def brief(override: Override) -> str:
    return _BRIEF[override.kind]


@register.filter
def action_label(action: Event) -> str:
    """An action in two or three words."""
    kind = ACTION_KINDS.get(action.kind)  # During an upgrade, a newer process may store one that we do not know.
    did, do = (kind.past, kind.verb) if kind else (f"Did {action.kind}", action.kind)
    others = {"would": f"Would {do}", "skipped": f"Did not {do}", "failed": f"Failed to {do}"}
    return did if action.outcome == "done" else others.get(action.outcome, f"Asked to {do}")


@register.filter
def hub_taint(taint: Taint) -> SafeString:
    whole = escape(str(taint))
    if taint.key == TAINT_KEY:
        return SafeString(f'<span class="chip bad" title="{whole}">Our taint: {escape(taint.effect)}</span>')
    breakable = whole.replace(":", ":<wbr>").replace("/", "/<wbr>")
    return SafeString(f'<span class="chip" title="A taint on the hub that is not ours">{breakable}</span>')


@register.filter
def described(requests: Amounts) -> str:
    """Format a pod's requests, without the one pod slot that every pod takes."""
    return quantities.format_amounts({name: amount for name, amount in requests.items() if name != "pods"})


@register.filter
def node_status(node: Node) -> SafeString:
    troubles = ["Cordoned"] * node.cordoned + (node.pressures or ["Not usable"] * bool(node.ready and node.failure))
    pills = [f'<span class="pill warn">{icon("degraded")}{escape(trouble)}</span>' for trouble in troubles]
    return SafeString(" ".join([badge("ready" if node.ready else "not_ready"), *pills]))


@register.filter
def number_cells(cells: list[str]) -> SafeString:
    return SafeString("".join(f'<td class="num">{escape(cell)}</td>' for cell in cells))


@register.filter
def owners(reservation: Reservation) -> SafeString:
    """List a reservation's pods, first those that only we or only Koordinator count."""
    ours, theirs = set(reservation.owners), set(reservation.reported_owners)
    lines = [
        *(f"{name} (only Koordinator counts it)" for name in sorted(theirs - ours)),
        *(f"{name} (only we count it)" for name in sorted(ours - theirs)),
        *sorted(ours & theirs),
    ]
    shown = "".join(f"<small>{escape(line)}</small>" for line in lines[:_MAX_NAMES])
    return SafeString(shown + _more(len(lines)))


@register.filter
def placements(replicas_by_node: Mapping[str, int]) -> SafeString:
    first = islice(replicas_by_node.items(), _MAX_NAMES)
    shown = "".join(f'<span class="chip">{count} on {escape(node)}</span>' for node, count in first)
    return SafeString(shown + _more(len(replicas_by_node)))


def _more(count: int) -> str:
    return f"<small>and {count - _MAX_NAMES:,} more</small>" if count > _MAX_NAMES else ""


@register.filter
def funnel_bar(step: FunnelStep, whole: int) -> SafeString:
    return bars.bar(whole, ("used", step.left), ("unavailable", step.removed))


@register.simple_tag(takes_context=True)
def tab(context: template.RequestContext, name: str, title: str) -> SafeString:
    current = ' aria-current="page"' * (context.request.path == links.url(name))
    return SafeString(f'<a href="{links.url(name)}"{current}>{escape(title)}</a>')


@register.tag
def column(parser: Parser, token: Token) -> ColumnNode:
    """Its arguments are constants, since a list's view reads them before it has any row."""
    _, label, *bits = token.split_contents()
    constants = template.Context()
    options = {name: value.resolve(constants) for name, value in token_kwargs(bits, parser).items()}
    if bits:
        raise template.TemplateSyntaxError(f"A column's options are written as name=value, unlike {bits[0]}.")
    cell = parser.parse(("endcolumn",))
    parser.delete_first_token()
    return ColumnNode(cell, parser.compile_filter(label).resolve(constants), **options)


@register.filter
def initial_value(field: BoundField) -> str:
    """The value that the person first saw, also in a form that has come back with an error."""
    return (field.form.data.get(field.html_initial_name) if field.form.is_bound else field.initial) or ""

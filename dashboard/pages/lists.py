"""How every list works: filters and sorting in the URL, paging, a count and CSV.

A new list is a `ListPage`, a template that extends list.html, and a line in urls.py. Its columns are stated once, and
give the headers, the sorting and the cells: as `columns` if the cells are plain, and otherwise as `{% column %}` tags
in the template's `rows` block.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import render
from django.template import Context, Engine, Node, NodeList, Template
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from dashboard.filters import ListFilter, TimedFilter, stale_clusters
from dashboard.pages.context import Console, console_of
from dashboard.pages.export import Getter, csv_response
from dashboard.pages.time_picker import time_picker
from dashboard.parameters import BadParameter, bad_parameters
from dashboard.services.time_range import PARAMETERS

PAGE_SIZE = 50
_MAX_COUNTED = 1000  # Of a list that grows with time, from the page that is shown.
YES_OR_NO = (("true", "Yes"), ("false", "No"))
_UNLABELLED = ("lead-cell", "prose", "buttons")  # Cells of these classes need no label on a narrow screen.


@dataclass(frozen=True, slots=True)
class Column:
    label: str
    sort: str = ""  # A field or annotation of the rows.
    numeric: bool = False  # Sorts with the largest first.
    css: str = ""
    cell: str = ""  # Template code that shows `row`. By default, the field that it sorts by.
    prose: bool = False  # Sentences, which get the width.

    def cell_source(self, *, first: bool) -> str:
        """On a narrow screen each cell shows its label, except the row's name and sentences."""
        if first or self.prose:
            attributes = f'class="{"lead-cell" if first else "prose"}"'
        else:
            attributes = f'class="{self.css}" ' * bool(self.css) + f'data-label="{escape(self.label)}"'
        return f"<td {attributes}>{self.cell or '{{ row.' + self.sort + '|or_dash }}'}</td>"


def number_column(label: str, name: str) -> Column:
    return Column(label, name, numeric=True, css="num", cell=f"{{{{ row.{name}|number }}}}")


CLUSTER = Column("Cluster", "cluster__name", cell="{{ row.cluster_id|cluster_link:console }}{{ row|unread:console }}")


class ColumnNode(Node):
    """`{% column "Who" sort="actor" %}...{% endcolumn %}` declares a column, and draws its cell.

    `css` is the cell's class. A narrow screen has no headers, and shows `narrow_label` in the cell instead.
    """

    def __init__(
        self,
        nodelist: NodeList,
        label: str,
        *,
        sort: str = "",
        css: str = "",
        numeric: bool = False,
        narrow_label: str = "",
    ) -> None:
        self.nodelist = nodelist
        self.column = Column(label, sort, numeric or css == "num", css="num" if css == "num" else "")
        shown = narrow_label or ("" if css in _UNLABELLED else label)
        attributes = f' class="{css}"' * bool(css) + f' data-label="{escape(shown)}"' * bool(shown)
        self._start = f"<td{attributes}>"

    def render(self, context: Context) -> str:
        return f"{self._start}{self.nodelist.render(context)}</td>"


class ListRows(NamedTuple):
    """The argument of a list page's `extra`."""

    rows: list[Any]  # Of this page.
    matching: QuerySet[Any]  # Of all pages.
    console: Console


@dataclass(frozen=True)
class ListPage:
    name: str  # Of its template in lists/, and of its CSV file.
    noun: str
    rows: Callable[[], QuerySet[Any]]
    filters: type[ListFilter]
    menus: Sequence[str]  # The filters that get a menu. Any other in the URL shows as a chip.
    csv: Mapping[str, Getter]
    columns: Sequence[Column] = ()  # Empty if the template has `{% column %}` tags.
    extra: Callable[[ListRows], dict[str, Any]] = lambda shown: {}  # More context, in a fixed number of queries.
    defaults: Mapping[str, str] = field(default_factory=dict)
    order: Callable[[QuerySet[Any], Console], QuerySet[Any]] = lambda rows, console: rows  # Unless a column is chosen.

    @property
    def template_name(self) -> str:
        return f"lists/{self.name}.html"

    def all_columns(self) -> Sequence[Column]:
        nodes = Engine.get_default().get_template(self.template_name).nodelist.get_nodes_by_type(ColumnNode)
        return self.columns or [node.column for node in nodes if isinstance(node, ColumnNode)]

    @cached_property
    def row_template(self) -> Template:
        cells = (column.cell_source(first=index == 0) for index, column in enumerate(self.columns))
        return Template("{% load console %}" + "\n".join(cells))


class Menu(NamedTuple):
    name: str
    label: str
    options: list[tuple[str, str]]
    value: str

    def options_html(self) -> SafeString:
        return SafeString(
            "".join(
                f'<option value="{escape(value)}"{" selected" * (value == self.value)}>{escape(label)}</option>'
                for value, label in self.options
            )
        )


def list_view(listing: ListPage) -> Callable[[HttpRequest], HttpResponseBase]:
    @require_safe
    def view(request: HttpRequest) -> HttpResponseBase:
        console = console_of(request)
        query = request.GET.copy()
        for name, value in listing.defaults.items():
            query.setdefault(name, value)
        filters = listing.filters(query, listing.rows())
        errors = filter_errors(filters, query)
        sort, columns = query.get("sort", ""), listing.all_columns()
        sorts = [column.sort for column in columns if column.sort]
        if sort and sort.removeprefix("-") not in sorts:
            errors.append(f"Sort: choose one of {', '.join(sorts)}.")
        matching = filters.queryset.none() if errors else _sorted(listing.order(filters.qs, console), sort)
        if query.get("format") == "csv" and not errors:
            return csv_response(listing.name, listing.csv, matching, console)

        if isinstance(filters, TimedFilter) and not errors:
            page, rows, more = _long_page(filters, matching, query)
        else:
            page, more = Paginator(matching, PAGE_SIZE).get_page(query.get("page")), False
            rows = list(page)
        context = {
            "listing": listing,
            "page": page,
            "rows": rows,
            "errors": errors,
            "stale": None if errors else stale_clusters(matching.model, query, console.policy),
            "more": more,
            **toolbar(request, filters, listing.menus, listing.defaults),
            "headers": [_header(column, request.GET) for column in columns],
            **listing.extra(ListRows(rows, matching, console)),
        }
        return render(request, listing.template_name, context, status=400 if errors else 200)

    view.listing = listing  # type: ignore[attr-defined]
    return view


def filter_errors(filters: ListFilter, query: QueryDict) -> list[str]:
    errors = [f"{filters.form[name].label}: {' '.join(said)}" for name, said in filters.errors.items()]
    return [*errors, *_invalid_booleans(filters), *_parameter_errors(query, type(filters))]


def toolbar(
    request: HttpRequest, filters: ListFilter, names: Sequence[str], defaults: Collection[str] = ()
) -> dict[str, Any]:
    """The context of parts/filters.html, with a menu for each name."""
    menus = list(_menus(names, defaults, filters, console_of(request)))
    context = {
        "menus": menus,
        "takes_labels": "label" in filters.filters,
        "chips": list(_chips(request.GET, filters, menus)),
        "narrowed": any(request.GET.get(name) for name in filters.filters if name not in defaults),
    }
    if isinstance(filters, TimedFilter):
        context["picker"] = time_picker(request.GET, filters.time_range)
        context["window"] = {name: request.GET[name] for name in PARAMETERS if request.GET.get(name)}
    return context


def _long_page(filters: TimedFilter, matching: QuerySet[Any], query: QueryDict) -> tuple[Page[Any], list[Any], bool]:
    """A page, its rows, and whether there are more than were counted. Counting a year would be slow."""
    number = query.get("page", "")
    wanted = PAGE_SIZE * (max(1, int(number)) if number.isdecimal() and len(number) < 10 else 1)
    searching = query.get("q") and not query.get("sort") and wanted <= _MAX_COUNTED
    quick = filters.newest(wanted + 1) if searching else None
    most = wanted if quick is not None else wanted + _MAX_COUNTED - PAGE_SIZE
    ids = list((matching if quick is None else quick).values_list("pk", flat=True)[: most + 1])
    page = Paginator(ids, PAGE_SIZE).get_page(number)
    found = filters.queryset.order_by().in_bulk(page.object_list)
    return page, [found[pk] for pk in page if pk in found], len(ids) > most


def _sorted(rows: QuerySet[Any], sort: str) -> QuerySet[Any]:
    if not sort:
        return rows
    key = F(sort.removeprefix("-"))
    return rows.order_by(key.desc(nulls_last=True) if sort.startswith("-") else key.asc(nulls_last=True), "pk")


def _is_boolean(filters: ListFilter, name: str) -> bool:
    return filters.form[name].widget_type == "nullbooleanselect"


def _invalid_booleans(filters: ListFilter) -> list[str]:
    """An error for each mistyped true or false, which Django would read as no filter at all."""
    given = [filters.form[name] for name in filters.filters if filters.data.get(name) and _is_boolean(filters, name)]
    return [f"{each.label}: write true or false." for each in given if each.value() is None]


def _parameter_errors(query: QueryDict, filters: type[ListFilter]) -> list[str]:
    known = filters.parameters() | dict.fromkeys(("sort", "page", "format"), False)
    messages = {
        BadParameter.UNKNOWN: f"there is no such filter. This list takes {', '.join(sorted(known))}.",
        BadParameter.REPEATED: "give it only once.",
    }
    errors = {name: messages[why] for name, why in bad_parameters(query, known, allow_blank=True).items()}
    if query.get("format", "csv") != "csv":
        errors.setdefault("format", "write csv, or leave it out.")
    return [f"{name}: {message}" for name, message in errors.items()]


def _menus(names: Sequence[str], defaults: Collection[str], filters: ListFilter, console: Console) -> Iterator[Menu]:
    by_group = ["group"] if "group" in filters.filters and console.policy.groups else []
    for name in dict.fromkeys([*by_group, *names]):
        bound = filters.form[name]
        if name == "group":
            options = [(group, group) for group in console.policy.groups]
        elif name == "cluster":
            options = [(cluster.name, cluster.name) for cluster in console.clusters.values()]
        elif _is_boolean(filters, name):
            options = [(value, f"{bound.label}: {word.lower()}") for value, word in YES_OR_NO]
        else:
            options = [(value, label) for value, label in bound.field.choices if value]
        values = [value for value in filters.data.getlist(name) if value]
        chosen = values[0] if len(values) == 1 and values[0] in dict(options) else ""
        anything = [] if name in defaults else [("", f"{bound.label}: any")]
        yield Menu(name, bound.label, anything + options, chosen)


def _chips(query: QueryDict, filters: ListFilter, menus: list[Menu]) -> Iterator[dict[str, str]]:
    """The filters in the URL that no control shows, each with a link that drops it."""
    shown = {"q", *PARAMETERS, *(menu.name for menu in menus if menu.value)}
    for name in filters.filters:
        values = [] if name in shown else query.getlist(name)
        for value in filter(None, values):
            without = _with(query, name, [other for other in values if other != value])
            yield {"name": name, "label": filters.form[name].label, "value": value, "without": without}


def _header(column: Column, query: QueryDict) -> dict[str, Any]:
    order = {column.sort: "ascending", f"-{column.sort}": "descending"}.get(query.get("sort") or "unsorted", "")
    descend = order == "ascending" if order else column.numeric
    link = _with(query, "sort", [f"{'-' * descend}{column.sort}"]) if column.sort else ""
    return {"label": column.label, "css": column.css, "order": order, "link": link}


def _with(query: QueryDict, name: str, values: list[str]) -> str:
    changed = query.copy()
    changed.setlist(name, values)
    changed.pop("page", None)
    return f"?{changed.urlencode()}"

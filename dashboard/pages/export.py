"""A list as CSV: plain values, and nothing that a spreadsheet would run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from io import StringIO
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from defusedcsv import csv
from django.db.models import QuerySet
from django.http import StreamingHttpResponse

from dashboard.pages.context import Console
from scheduling.rules.usage_fields import headline

Getter = str | Callable[[Any], Any]  # An attribute's dotted name, or a function of the row.

OLD_DATA = {"old_data": "old_data"}  # Adds the column that says whether we can see the row's cluster now.
_UNITS = {"cpu": "cpu_millicores", "memory": "memory_bytes", "gpus": "gpus"}
_CHUNK = 500


def fields(*names: str) -> dict[str, Getter]:
    return {name: name for name in names}


def amounts(*names: str) -> dict[str, Getter]:
    def getter(name: str, resource: str) -> Getter:
        return lambda row: headline(getattr(row, name))[resource]

    return {f"{name}_{unit}": getter(name, resource) for name in names for resource, unit in _UNITS.items()}


def csv_response(
    name: str, columns: Mapping[str, Getter], rows: QuerySet[Any], console: Console
) -> StreamingHttpResponse:
    getters = [attrgetter(getter) if isinstance(getter, str) else getter for getter in columns.values()]

    def records() -> Iterator[list[Any]]:
        for row in _read_in_chunks(rows):
            if OLD_DATA.keys() <= columns.keys():
                row.old_data = console.is_old(row)
            yield [get(row) for get in getters]

    return csv_table(name, columns, records())


def csv_table(name: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> StreamingHttpResponse:
    records = ([_cell(value) for value in row] for row in chain([header], rows))
    headers = {"Content-Disposition": f'attachment; filename="schedwatch-{name}.csv"'}
    return StreamingHttpResponse(_chunks(records), content_type="text/csv; charset=utf-8", headers=headers)


def _read_in_chunks(rows: QuerySet[Any]) -> Iterator[Any]:
    """Not `iterator()`, which without a server-side cursor holds every row in memory. One that is gone is left out."""
    keys = iter(rows.values_list("pk", flat=True))
    while chunk := list(islice(keys, _CHUNK)):
        found = rows.order_by().in_bulk(chunk)
        yield from (found[key] for key in chunk if key in found)


def _chunks(records: Iterator[list[Any]]) -> Iterator[str]:
    while chunk := list(islice(records, _CHUNK)):
        text = StringIO()
        csv.writer(text).writerows(chunk)
        yield text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    # defusedcsv misses a formula that follows white space.
    return ("; ".join(value) if isinstance(value, list) else str(value)).strip()

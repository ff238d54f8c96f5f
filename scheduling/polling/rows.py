"""Keeps one table in step with what a poll found, writing only the rows that changed."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar

import msgspec
from django.db import connection
from django.db.models import Model

T = TypeVar("T")
Key = tuple[Hashable, ...]

_BATCH = 500


class Rows(Generic[T]):
    def __init__(
        self, model: type[Model], scope: dict[str, Any], key: tuple[str, ...], fields: Callable[[T], dict[str, Any]]
    ) -> None:
        """`scope` picks the rows that are ours; with `key` it makes the table's unique constraint."""
        self._model = model
        self._scope = scope
        self._rows = model._default_manager.filter(**scope).order_by()
        self._key = key
        self._fields = fields
        self._stored: Mapping[Key, T | None] | None = None

    def sync(self, items: Mapping[Key, T]) -> None:
        """Fields that `fields` leaves out, such as a finding's `since`, keep their values."""
        rows = self._rows
        if self._stored is None:
            self._stored = dict.fromkeys(rows.values_list(*self._key))
        stored = self._stored

        if gone := stored.keys() - items.keys():
            ids = [row[0] for row in rows.values_list("pk", *self._key) if row[1:] in gone]
            for start in range(0, len(ids), _BATCH):
                rows.filter(pk__in=ids[start : start + _BATCH]).delete()
        changed = [item for key, item in items.items() if (old := stored.get(key)) is not item and old != item]
        for start in range(0, len(changed), _BATCH):
            self._upsert([self._fields(item) for item in changed[start : start + _BATCH]])
        self._stored = items

    def _upsert(self, rows: list[dict[str, Any]]) -> None:
        """`bulk_create` with `update_conflicts`, without the model instances that were most of a poll's cost."""
        meta, quoted = self._model._meta, connection.ops.quote_name
        fields = {field.attname: field for field in meta.concrete_fields if not field.primary_key}
        given = rows[0].keys()
        common = self._scope | {name: fields[name].get_default() for name in fields.keys() - given - self._scope.keys()}
        names = [*common, *given]
        columns = {name: quoted(str(fields[name].column)) for name in names}
        unique = ", ".join(columns[name] for name in (*self._scope, *self._key))
        updates = ", ".join(f"{columns[name]} = EXCLUDED.{columns[name]}" for name in given if name not in self._key)
        sql = (
            f"INSERT INTO {quoted(meta.db_table)} ({', '.join(columns.values())}) "
            f"VALUES ({', '.join(['%s'] * len(names))}) ON CONFLICT ({unique}) DO UPDATE SET {updates}"
        )
        adapters = {"JSONField": _json, "DateTimeField": connection.ops.adapt_datetimefield_value}
        adapted = [(name, adapters.get(fields[name].get_internal_type())) for name in names]
        values = [
            [adapt(row[name]) if adapt else row[name] for name, adapt in adapted] for row in map(common.__or__, rows)
        ]
        with connection.cursor() as cursor:
            cursor.executemany(sql, values)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()

"""A faster way out for rows that are asked for by the thousand."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any

from django.utils import timezone
from rest_framework import serializers

Step = Callable[[Any], Any]
_AS_THEY_ARE = {serializers.BooleanField, serializers.CharField, serializers.ChoiceField, serializers.IntegerField}


def _reader(field: Any) -> Step:
    """A dotted source may lead through a dictionary or to a default, which only the field knows how to read."""
    return attrgetter(field.source) if len(field.source_attrs) == 1 else field.get_attribute


class FlatSerializer(serializers.ModelSerializer[Any]):
    """Gives what its base gives, if no field's source is a method, or is missing without a default."""

    @cached_property
    def _steps(self) -> list[tuple[str, Step, Step | None]]:
        readable: list[tuple[str, Any]] = [(name, field) for name, field in self.fields.items() if not field.write_only]
        for _, field in readable:
            if isinstance(field, serializers.DateTimeField):
                field.timezone = timezone.get_current_timezone()  # Or it is looked up for each value.
        return [
            (name, _reader(field), None if type(field) in _AS_THEY_ARE else field.to_representation)
            for name, field in readable
        ]

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown = {}
        for name, read, convert in self._steps:
            value = read(instance)
            shown[name] = convert(value) if convert and value is not None else value
        return shown

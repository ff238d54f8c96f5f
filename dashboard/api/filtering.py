"""Makes the pages' filter sets strict for the API, since a program cannot see that a value was ignored."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from django_filters.utils import translate_validation

from dashboard.api.bodies import choose_from

_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class _Boolean(forms.Field):
    def to_python(self, value: str | None) -> bool | None:
        if value is not None and value.lower() not in _TRUTH:
            raise forms.ValidationError("Give true or false.")
        return None if value is None else _TRUTH[value.lower()]


class StrictFilters(DjangoFilterBackend):
    def get_filterset(self, *args: Any) -> Any:
        filterset = super().get_filterset(*args)
        fields = filterset.form.fields if filterset else {}
        for name, field in fields.items():
            if isinstance(field, forms.NullBooleanField):
                fields[name] = _Boolean(required=False)
            elif isinstance(field, forms.ChoiceField):
                values = (value for value, _ in field.widget.choices if value)
                field.error_messages["invalid_choice"] = choose_from(values)
            elif isinstance(field, forms.CharField):
                field.strip = False  # A cluster's name may end in a space.
        return filterset


def valid_filters(view: Any, rows: QuerySet[Any]) -> Any:
    """For a view that needs more of its filter set than the rows."""
    filterset = StrictFilters().get_filterset(view.request, rows, view)
    if not filterset.is_valid():
        raise translate_validation(filterset.errors)
    return filterset

"""What every list can be narrowed by: a search, a cluster, groups and labels."""

from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import IContains
from django.http import QueryDict
from drf_spectacular.utils import extend_schema_field

from dashboard.services.choosing import check_groups, labelled, read_selectors
from scheduling.models import (
    Cluster,
)


class _Texts(forms.Field):
    """A parameter that may be repeated."""

    widget = forms.MultipleHiddenInput

    def to_python(self, values: list[str] | None) -> list[str]:
        return [value for value in values or () if value]


@extend_schema_field(str)
class GroupFilter(filters.MultipleChoiceFilter):
    """Any of the groups. `field_name` leads to the cluster's id."""

    field_class = _Texts

    def __init__(self, field_name: str = "cluster") -> None:
        meaning = "Only clusters of this group. Repeat it for any of several."
        super().__init__(field_name, label="Group", help_text=meaning, validators=[check_groups])

    def filter(self, rows: QuerySet[Any], names: list[str]) -> QuerySet[Any]:
        ids = Cluster.objects.filter(group__in=names).values("pk")
        return rows.filter(**{f"{self.field_name}__in": ids}) if names else rows


@extend_schema_field(str)
class LabelFilter(filters.MultipleChoiceFilter):
    """All of the selectors. `field_name` leads to the cluster's id."""

    field_class = _Texts

    def __init__(self, field_name: str = "cluster") -> None:
        meaning = "Only clusters whose labels match this selector, such as `env=prod,region in (eu,uk)`."
        super().__init__(field_name, label="Label", help_text=meaning, validators=[read_selectors])

    def filter(self, rows: QuerySet[Any], texts: list[str]) -> QuerySet[Any]:
        return rows.filter(**{f"{self.field_name}__in": labelled(read_selectors(texts))}) if texts else rows


class ListFilter(filters.FilterSet):
    """Every list can be searched, and narrowed to one cluster by name or to some by group and label."""

    searched: tuple[str, ...] = ("name",)

    q = filters.CharFilter(method="search", label="Search", max_length=300)
    cluster = filters.CharFilter(field_name="cluster__name", label="Cluster")
    group: filters.Filter | None = GroupFilter()
    label: filters.Filter | None = LabelFilter()

    @classmethod
    def parameters(cls) -> dict[str, bool]:
        """Map each query parameter to whether it may be repeated."""
        return {name: isinstance(each, filters.MultipleChoiceFilter) for name, each in cls.base_filters.items()}

    def search(self, rows: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return rows.filter(self.contains(text))

    def contains(self, text: str) -> Q:
        # One match on the joined fields takes PostgreSQL about half as long as one on each.
        parts = [part for field in self.searched for part in (field, Value("\n"))]
        return Q(IContains(Concat(*parts, output_field=TextField()), text))


class _Choice(filters.FilterSet):
    group = GroupFilter("pk")
    label = LabelFilter("pk")


def chosen_by(query: QueryDict) -> QuerySet[Cluster]:
    """The clusters that a list's `group` and `label` parameters choose."""
    return _Choice(query, Cluster.objects.all()).qs if "group" in query or "label" in query else Cluster.objects.all()

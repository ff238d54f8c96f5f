"""When an object was last written, by the API server's clock. Only the few kinds that need it parse this."""

from datetime import datetime

from scheduling.kinds.common.meta import Metadata, Time
from scheduling.kinds.common.podspec import Shape


class _Entry(Shape, frozen=True):
    time: Time | None = None
    fields_v1: dict[str, Shape] = {}


class ManagedMetadata(Metadata, frozen=True):
    managed_fields: tuple[_Entry, ...] = ()

    def written(self, field: str) -> datetime:
        """The last write by a manager of this top-level field. The server may not date a write that only removes."""
        times = [each.time for each in self.managed_fields if each.time and f"f:{field}" in each.fields_v1]
        return max([self.creation_timestamp, *times])

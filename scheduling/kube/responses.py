"""The envelopes in which an API server sends objects: list pages, watch events and failures."""

from msgspec import Raw, field

from scheduling.kinds.common.podspec import Shape


class ListMetadata(Shape, frozen=True):
    resource_version: str
    next_page: str = field(default="", name="continue")


class Page(Shape, frozen=True):
    metadata: ListMetadata
    items: list[Raw] | None  # Each is decoded on its own, so that one bad object cannot fail the page.


class WatchEvent(Shape, frozen=True):
    type: str
    object: Raw


class Failure(Shape, frozen=True):
    code: int = 0
    reason: str = ""
    message: str = ""

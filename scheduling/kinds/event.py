"""Event. They are many, so only a few reasons are read, and only while something is stuck."""

from datetime import datetime
from sys import intern
from typing import Literal

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.messages import CreateCause, WebhookCall, create_error, is_about_image, kubelet_error
from scheduling.kinds.common.meta import Cached, Identity, Object, Time
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.controller import CONTROLLER_KINDS

StartCause = Literal["sandbox", "mount", "image"]

_START_CAUSES: dict[str, StartCause] = {
    "FailedCreatePodSandBox": "sandbox",
    "FailedCreatePodContainer": "sandbox",  # The pod's cgroup, which comes before its sandbox.
    "FailedMount": "mount",
    "FailedAttachVolume": "mount",
    "FailedMapVolume": "mount",
    "Failed": "image",
}


class _Series(Shape, frozen=True):
    last_observed_time: Time | None = None


class EventSchema(Object, frozen=True):
    involved_object: Identity = Identity()
    reason: str = ""
    message: str = ""
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    series: _Series | None = None

    @property
    def first_seen(self) -> datetime:
        return self.first_timestamp or self.metadata.creation_timestamp

    @property
    def last_seen(self) -> datetime:
        return (self.series and self.series.last_observed_time) or self.last_timestamp or self.first_seen


class Failure(Cached, frozen=True, kw_only=True):
    uid: str  # Of the controller or pod that it is about.
    namespace: str
    first_seen: datetime
    last_seen: datetime
    message: str = ""  # Only what is safe to store.


class CreateFailure(Failure, frozen=True, kw_only=True):
    """The API server refused a controller's pod."""

    cause: CreateCause
    webhook: str = ""
    call: WebhookCall = ""

    @property
    def stuck(self) -> bool:
        """Whether it waits for a webhook to work again."""
        return self.call in ("unreachable", "failed")


class StartFailure(Failure, frozen=True, kw_only=True):
    """A bound pod could not be started."""

    cause: StartCause


def _decode_create_failure(item: EventSchema) -> CreateFailure | None:
    if item.reason != "FailedCreate":
        return None
    error = create_error(item.message)
    return CreateFailure(
        uid=item.involved_object.uid,
        namespace=intern(item.metadata.namespace),
        first_seen=item.first_seen,
        last_seen=item.last_seen,
        message=intern(error.message),
        cause=error.cause,
        webhook=error.webhook,
        call=error.call,
    )


def _decode_start_failure(item: EventSchema) -> StartFailure | None:
    cause = _START_CAUSES.get(item.reason)
    if cause is None or (cause == "image" and not is_about_image(item.message)):
        return None
    return StartFailure(
        uid=item.involved_object.uid,
        namespace=intern(item.metadata.namespace),
        first_seen=item.first_seen,
        last_seen=item.last_seen,
        message=intern(kubelet_error(item.message)),
        cause=cause,
    )


CREATE_FAILURES: Kind[CreateFailure] = Kind(
    name="create_failures",
    plural="events",
    schema=EventSchema,
    decode=_decode_create_failure,
    discovered=False,
    field_selector="reason=FailedCreate",
    explains=tuple(kind.name for kind in CONTROLLER_KINDS),
)
# A field selector has no "or", so this one names the frequent warnings that are not needed.
START_FAILURES: Kind[StartFailure] = Kind(
    name="start_failures",
    plural="events",
    schema=EventSchema,
    decode=_decode_start_failure,
    discovered=False,
    field_selector="type=Warning,involvedObject.kind=Pod,reason!=FailedScheduling,reason!=Unhealthy,reason!=BackOff",
    explains=("pods",),
)

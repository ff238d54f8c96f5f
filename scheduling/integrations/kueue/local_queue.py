"""LocalQueue: a namespace's way into a ClusterQueue."""

from scheduling.integrations.kueue.api import kueue_kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.podspec import Shape


class _Spec(Shape, frozen=True):
    cluster_queue: str = ""
    stop_policy: str = "None"


class LocalQueueSchema(Object, frozen=True):
    spec: _Spec = _Spec()


class LocalQueue(Cached, frozen=True, kw_only=True):
    cluster_queue: str
    stopped: bool


def _decode(item: LocalQueueSchema) -> LocalQueue:
    return LocalQueue(cluster_queue=item.spec.cluster_queue, stopped=item.spec.stop_policy != "None")


LOCAL_QUEUES = kueue_kind("local_queues", "localqueues", LocalQueueSchema, _decode)

from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlencode

from django.urls import reverse

from scheduling.kinds.node import ZONE
from scheduling.models import Cluster


@lru_cache(maxsize=8192)
def url(name: str, *args: int | str) -> str:
    """A cached `reverse`, since a list calls it several times for each row."""
    return reverse(name, args=args)


def delete_url(cluster_id: int, kind: str, namespace: str, name: str, uid: str) -> str:
    """The URL of the delete dialog. It includes the uid, so it targets the object that the user saw."""
    return f"{url('delete', cluster_id)}?{urlencode({'kind': kind, 'namespace': namespace, 'name': name, 'uid': uid})}"


def what_if_url(cluster: str, action: str, **asked: str) -> str:
    """With an empty selector, the page only offers questions about the cluster."""
    given = {name: value for name, value in asked.items() if value}
    return f"{url('what_if')}?{urlencode({'cluster': cluster, 'action': action, **given}, safe='/*')}"


def group_what_if_urls(cluster: Cluster, grouping: str, zones: Iterable[str] | None = None) -> dict[str, str]:
    """By name, the loss of each zone or the drain of each pool. Giving the zones spares a pass over the nodes."""
    if grouping == "pool":
        pools = cluster.pools.exclude(selector="").values_list("name", "selector")
        return {name: what_if_url(cluster.name, "drain", selector=selector) for name, selector in pools}
    if zones is None:
        zones = cluster.nodes.order_by("zone").values_list("zone", flat=True).distinct()
    return {zone: what_if_url(cluster.name, "lose", selector=f"{ZONE}={zone}") for zone in zones if zone}

"""The pools that are nearly full, or soon will be."""

from collections.abc import Sequence
from datetime import datetime
from urllib.parse import urlencode

from scheduling.models import Policy, Pool
from scheduling.rules.alerts import AlertCondition, AlertKind, ClusterHealth
from scheduling.rules.readiness import State


def short_pools(fleet: Sequence[ClusterHealth], now: datetime) -> list[AlertCondition]:
    """A cluster that is down has an alert of its own, and one that we cannot see has only old figures."""
    clusters = {each.id: each for each in fleet if each.state in (State.READY, State.DEGRADED)}
    pools = Pool.objects.filter(warning__gt="", cluster__observed_at__gte=Policy.current().fresh_since(now))
    return [
        AlertCondition(
            kind=AlertKind.HEADROOM,
            cluster_id=cluster_id,
            name=cluster.name,
            reason=f"{f'Pool {name}' if name else 'Nodes in no pool'}: {warning}",
            path=f"/capacity/pools/?{urlencode({'cluster': cluster.name})}",
            subject=name,
            silence=cluster.silence,
            code=code,
        )
        for cluster_id, name, code, warning in pools.values_list("cluster", "name", "warning_code", "warning")
        if (cluster := clusters.get(cluster_id))
    ]

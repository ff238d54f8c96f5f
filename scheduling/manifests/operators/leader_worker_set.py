"""LeaderWorkerSet: each replica is a group of one leader and `size` - 1 workers."""

from scheduling.kinds.common.podspec import Requirement
from scheduling.manifests.documents import count
from scheduling.manifests.operators.base import Reading, Role
from scheduling.rules.selectors import equalities

_PREFIX = "leaderworkerset.sigs.k8s.io"
_INDEX = f"{_PREFIX}/worker-index"


def read(reading: Reading) -> None:
    spec, group = reading.spec, reading.spec["leaderWorkerTemplate"]
    reading.understands(spec, "replicas leaderWorkerTemplate rolloutStrategy startupPolicy networkConfig")
    reading.understands(
        group, "leaderTemplate workerTemplate size restartPolicy subGroupPolicy persistentVolumeClaimRetentionPolicy"
    )
    annotations = reading.field["metadata"]["annotations"]
    if annotations[f"{_PREFIX}/exclusive-topology"] or annotations[f"{_PREFIX}/subgroup-exclusive-topology"]:
        reading.doubt("wants a topology domain for each group, which we do not check")
    groups, size = count(spec["replicas"], 1), count(group["size"], 1)
    groups = groups and max(groups, reading.min_replicas)
    if not size:
        raise group["size"].error("this must be at least 1.")
    # Without a surge, a group whose env values have changed takes the room that it had.
    reading.minds_env_values = spec["rolloutStrategy"]["rollingUpdateConfiguration"]["maxSurge"].value not in (None, 0)
    reading.creates("services", groups if spec["networkConfig"]["subdomainPolicy"].value == "UniquePerReplica" else 1)
    reading.creates("statefulsets.apps", 1 + (groups if size > 1 else 0))
    claims = tuple(each["metadata"]["name"].read(str, "") for each in group["volumeClaimTemplates"])
    labels, worker = {f"{_PREFIX}/name": reading.name}, group["workerTemplate"]
    leader = group["leaderTemplate"] or worker
    reading.add(Role("leader", leader, groups, labels | {_INDEX: "0"}, "StatefulSet", claims=claims))
    selector = (*equalities(labels), Requirement(_INDEX, "NotIn", ("0",)))
    reading.add(Role("worker", worker, groups * (size - 1), labels, "StatefulSet", selector, claims=claims))

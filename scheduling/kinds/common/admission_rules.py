"""The rules by which webhooks and admission policies choose requests, cut down to those on the way to a pod."""

from collections.abc import Iterable

from scheduling.kinds.common.podspec import Shape

# By our name for each resource: its group, version and plural.
_RESOURCES = {
    **{
        plural: (group, version, plural)
        for group, version, plurals in (
            ("", "v1", "pods persistentvolumeclaims replicationcontrollers"),
            ("apps", "v1", "deployments replicasets statefulsets daemonsets"),
            ("batch", "v1", "jobs cronjobs"),
            ("argoproj.io", "v1alpha1", "rollouts"),
            ("jobset.x-k8s.io", "v1alpha2", "jobsets"),
            ("leaderworkerset.x-k8s.io", "v1", "leaderworkersets"),
            ("ray.io", "v1", "rayclusters rayjobs rayservices"),
            ("kubeflow.org", "v1", "pytorchjobs"),
            ("kubeflow.org", "v2beta1", "mpijobs"),
        )
        for plural in plurals.split()
    },
    "volcanojobs": ("batch.volcano.sh", "v1alpha1", "jobs"),
}
ALL_RESOURCES = tuple(_RESOURCES)


class Rule(Shape, frozen=True):
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    scope: str = "*"

    def covers(self, resource: str) -> bool:
        # Applying a workload that exists updates it. Its pods and claims are only ever created.
        operations = {"CREATE", "*"} if resource in ("pods", "persistentvolumeclaims") else {"CREATE", "UPDATE", "*"}
        group, version, plural = _RESOURCES[resource]
        return bool(
            {group, "*"} & set(self.api_groups)
            and {version, "*"} & set(self.api_versions)
            and operations & set(self.operations)
            and {plural, f"{plural}/*", "*", "*/*"} & set(self.resources)
            and self.scope != "Cluster"
        )


def covered_resources(rules: Iterable[Rule]) -> tuple[str, ...]:
    rules = list(rules)
    return tuple(resource for resource in ALL_RESOURCES if any(rule.covers(resource) for rule in rules))

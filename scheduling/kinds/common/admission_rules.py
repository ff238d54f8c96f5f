"""The rules by which webhooks and admission policies choose requests, cut down to those on the way to a pod."""

from collections.abc import Iterable

from scheduling.kinds.common.podspec import Shape

_GROUPS = {
    **dict.fromkeys(("pods", "persistentvolumeclaims", "replicationcontrollers"), ""),
    **dict.fromkeys(("deployments", "replicasets", "statefulsets", "daemonsets"), "apps"),
    **dict.fromkeys(("jobs", "cronjobs"), "batch"),
}
ALL_RESOURCES = tuple(_GROUPS)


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
        return bool(
            {_GROUPS[resource], "*"} & set(self.api_groups)
            and {"v1", "*"} & set(self.api_versions)
            and operations & set(self.operations)
            and {resource, f"{resource}/*", "*", "*/*"} & set(self.resources)
            and self.scope != "Cluster"
        )


def covered_resources(rules: Iterable[Rule]) -> tuple[str, ...]:
    rules = list(rules)
    return tuple(resource for resource in ALL_RESOURCES if any(rule.covers(resource) for rule in rules))

"""Deployment. Its ReplicaSets have the templates and the counts of pods."""

from msgspec import field

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object
from scheduling.kinds.common.revision import RevisionSchema, immutable_digests


class _Spec(RevisionSchema, frozen=True):
    replicas: int = 1
    paused: bool = False


class DeploymentSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)


class Deployment(Cached, frozen=True, kw_only=True):
    namespace: str
    name: str
    replicas: int = 1
    paused: bool = False
    deleting: bool = False
    immutable: tuple[int, ...] = ()  # As in a `Revision`.


def _decode(item: DeploymentSchema) -> Deployment:
    return Deployment(
        namespace=item.metadata.namespace,
        name=item.metadata.name,
        replicas=item.spec.replicas,
        paused=item.spec.paused,
        deleting=item.metadata.deletion_timestamp is not None,
        immutable=immutable_digests("Deployment", item.spec),
    )


DEPLOYMENTS = Kind(
    name="deployments",
    group="apps",
    plural="deployments",
    schema=DeploymentSchema,
    decode=_decode,
    discovered=False,
    purpose="Rollouts in fit",
    only_for_simulation=True,
)

"""The custom resources from which operators make pods. Fit asks whether one exists, has ended or would change."""

from collections.abc import Iterable, Iterator
from functools import partial
from sys import intern

import msgspec
from msgspec import Raw

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object, Status
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.revision import Revision, RevisionSchema, read_revision
from scheduling.kinds.controller import Controller

_ENDINGS = {
    **dict.fromkeys(("Complete", "Completed", "Succeeded"), "completed"),
    **dict.fromkeys(("Failed", "ValidationFailed"), "failed"),
    **dict.fromkeys(("Aborted", "Terminated"), "been stopped"),
}

_decode_mapping = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_list = msgspec.json.Decoder(list[Raw]).decode


class _State(Shape, frozen=True):
    phase: str = ""


class _Status(Status, frozen=True):
    state: _State | str = ""  # Volcano's Job has a phase here, and a RayCluster a word that does not matter.
    job_deployment_status: str = ""  # Of a RayJob.


class _Policy(Shape, frozen=True):
    action: str = ""
    event: str = ""
    events: tuple[str, ...] = ()


class _Policies(Shape, frozen=True):
    """Of Volcano's Job, or of one of its tasks."""

    policies: tuple[_Policy, ...] | None = None
    tasks: "tuple[_Policies, ...] | None" = None

    @property
    def end_on_a_lost_pod(self) -> bool:
        ending = (each for each in self.policies or () if each.action in ("AbortJob", "TerminateJob", "CompleteJob"))
        own = any({each.event, *each.events} & {"*", "PodEvicted", "PodFailed"} for each in ending)
        return own or any(task.end_on_a_lost_pod for task in self.tasks or ())


class OperatedSchema(Object, frozen=True):
    spec: Raw = Raw(b"{}")
    status: _Status = _Status()


def templates_revision(spec: Raw) -> Revision:
    """One revision for all the pod templates in a custom resource's spec."""
    revisions = [read_revision("ReplicaSet", RevisionSchema(template=each))[0] for each in _templates(spec)]
    return Revision(
        template=_joined(each.template for each in revisions),
        env=_joined(each.env for each in revisions),
        env_key_id=max((each.env_key_id for each in revisions), default=0),
    )


def _joined(digests: Iterable[int]) -> int:
    return sum(number * digest for number, digest in enumerate(digests, 1)) % 2**48


def _templates(raw: Raw) -> Iterator[Raw]:
    if _opens_with(raw, b"["):
        for item in _decode_list(raw):
            yield from _templates(item)
    elif _opens_with(raw, b"{"):
        fields = _decode_mapping(raw)
        spec = _decode_mapping(fields["spec"]) if "spec" in fields and _opens_with(fields["spec"], b"{") else {}
        if "containers" in spec:
            spec.pop("restartPolicy", None)  # An operator's webhook may fill it in.
            yield Raw(msgspec.json.encode({"metadata": fields.get("metadata"), "spec": spec}))
        else:
            for key in sorted(fields):
                yield from _templates(fields[key])


def _opens_with(raw: Raw, bracket: bytes) -> bool:
    return memoryview(raw)[:1] == bracket


def _decode(kind: str, item: OperatedSchema) -> Controller | None:
    metadata, status = item.metadata, item.status
    if metadata.deletion_timestamp:
        return None
    words = [status.job_deployment_status, status.state.phase if isinstance(status.state, _State) else ""]
    words += [each.type for each in status.conditions if each.status == "True"]
    return Controller(
        kind=kind,
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        missing=0,
        revision=templates_revision(item.spec),
        retries=0 if msgspec.json.decode(item.spec, type=_Policies).end_on_a_lost_pod else None,
        ending=next((_ENDINGS[word] for word in words if word in _ENDINGS), ""),
    )


def operated_kind(kind: str, api_version: str, plural: str) -> Kind[Controller]:
    group, version = api_version.split("/")
    return Kind(
        name=f"{kind.lower()}s",
        group=group,
        versions=(version,),
        plural=plural,
        schema=OperatedSchema,
        decode=partial(_decode, kind),
        purpose=f"Existing {kind}s in fit",
        only_for_simulation=True,
    )

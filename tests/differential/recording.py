"""Keeps a case's cluster and its real outcome, so that it can be asked again without a control plane."""

import gzip
import re
from collections import defaultdict

import msgspec

from scheduling.installed import WATCHED_KINDS
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.rules.usage import compute_usage

_OWNER = re.compile(r"c(\d+)-")
_NOT_RECORDED = {"events", "secrets", "configmaps", "componentstatuses", "leases"}
_GROUPS = (
    "apps",
    "batch",
    "policy",
    *(f"{n}.k8s.io" for n in ("storage", "scheduling", "node", "admissionregistration", "resource")),
)


class Recording(msgspec.Struct, kw_only=True):
    seed: int
    version: str
    real: dict
    objects: dict[str, list[msgspec.Raw]]  # By plural, as the API server listed them when the question was asked.

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.seed}.json.gz").write_bytes(gzip.compress(msgspec.json.encode(self), 3))

    @classmethod
    def load(cls, path):
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=cls)

    def own_objects(self):
        """Each with its plural. Those that all cases share are left out."""
        decoded = ((plural, msgspec.json.decode(raw)) for plural, items in self.objects.items() for raw in items)
        return [(plural, item) for plural, item in decoded if _owner(item) is not None]

    def cluster_usage(self):
        decoded = {}
        for kind in WATCHED_KINDS:
            pairs = map(kind.read, self.objects.get(kind.plural, ()) if kind.group in ("", *_GROUPS) else ())
            decoded[kind.name] = {identity.key: item for identity, item in pairs if item is not None}
        return compute_usage(Snapshot(version=self.version, **decoded))


def objects_by_seed(api, seeds):
    """Also of kinds that the product does not read today."""
    objects = {seed: defaultdict(list) for seed in seeds}
    for root in filter(api.answers, ("/api/v1", *(f"/apis/{group}/v1" for group in _GROUPS))):
        for plural in {each["name"] for each in api.get(root)["resources"] if "list" in each["verbs"]} - _NOT_RECORDED:
            for item in api.items(f"{root}/{plural}"):
                if plural != "namespaces":  # Theirs say since when a Pod Security level is enforced.
                    item["metadata"].pop("managedFields", None)
                for seed in seeds if (owner := _owner(item)) is None else [owner]:
                    objects[seed][plural].append(msgspec.Raw(msgspec.json.encode(item)))
    return objects


def _owner(item):
    found = _OWNER.match(item["metadata"].get("namespace") or item["metadata"]["name"])
    return int(found[1]) if found else None

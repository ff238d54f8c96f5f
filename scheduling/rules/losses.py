"""What we remember of lost zones and lost GPUs. Deleting the dead nodes brings nothing back."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from scheduling.kinds.common.quantities import Amounts, gpus
from scheduling.kinds.persistent_volume import VOLUMES
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import Pod
from scheduling.rules import orphans
from scheduling.rules.devices import GpuInventory
from scheduling.rules.usage import ClusterUsage

LOSS_NOTE = "losses"  # The key of a cluster's `LossMemory` among the notes of its timers.
GPUS = "gpus"
EXPIRES_AFTER = timedelta(days=1)
_NOTICED_WITHIN = timedelta(minutes=15)  # Pods may be refused for this long before we call it a loss.


class Outcome(StrEnum):
    RETURNED = "returned"
    DISMISSED = "dismissed"
    EXPIRED = "expired"


class Ending(Struct, frozen=True):
    outcome: Outcome
    message: str


class Loss(Struct, frozen=True):
    zone: str  # Empty for the loss of every GPU.
    since: datetime
    nodes: str  # Those that failed, in words.
    checked_at: datetime
    gpus: int = 0
    unwanted_for: timedelta = timedelta(0)  # Observed time since a pod last waited for it.
    ending: Ending | None = None
    muted: bool = False  # It has ended although its nodes are still down, so they must not begin another.

    @property
    def what(self) -> str:
        return f"zone {self.zone}" if self.zone else "the GPUs"

    def ended(self, outcome: Outcome, message: str) -> "Loss":
        return replace(self, ending=Ending(outcome, message), muted=outcome is not Outcome.RETURNED)


class LossMemory(Struct, frozen=True):
    losses: dict[str, Loss] = {}  # By `loss_key`. One that has ended stays, for its alert's recovery message.
    inventory: GpuInventory = GpuInventory()

    @property
    def open(self) -> dict[str, Loss]:
        return {key: loss for key, loss in self.losses.items() if loss.ending is None}

    @property
    def dismissable(self) -> dict[str, str]:
        """What an operator can dismiss, each in words."""
        found = {key: loss.what for key, loss in self.open.items()}
        return found | ({GPUS: "the GPUs"} if self.inventory.missing else {})

    def missing_gpus(self, allocatable: Amounts) -> int:
        """Those that are no longer in the cluster's `allocatable`. A node that is not Ready keeps its own there."""
        lost = self.open.get(GPUS)
        on_nodes = sum(each.missing for each in self.inventory.missing.values())
        return max(on_nodes, lost.gpus - gpus(allocatable) if lost else 0)

    def dismiss(self, key: str, actor: str, reason: str) -> "LossMemory":
        losses = dict(self.losses)
        if loss := self.open.get(key):
            message = f"{actor} dismissed the loss of {loss.what}, which had not come back. {reason}"
            losses[key] = loss.ended(Outcome.DISMISSED, message.strip())
        return LossMemory(losses, GpuInventory(shared=self.inventory.shared) if key == GPUS else self.inventory)


def loss_key(zone: str) -> str:
    return f"zone/{zone}" if zone else GPUS


def carry_on(loss: Loss, *, returned: bool, wanted: bool, now: datetime, after_gap: bool) -> Loss:
    """An open loss, one poll later."""
    if returned:
        where = f"Zone {loss.zone} has a working node" if loss.zone else "A working node offers GPUs"
        return loss.ended(Outcome.RETURNED, f"{where} again.")
    observed = timedelta(0) if after_gap else max(now - loss.checked_at, timedelta(0))
    loss = replace(loss, checked_at=now, unwanted_for=timedelta(0) if wanted else loss.unwanted_for + observed)
    if loss.unwanted_for < EXPIRES_AFTER:
        return loss
    return loss.ended(Outcome.EXPIRED, f"No pod has waited for {loss.what} for a day. Nothing has come back.")


def pods_waiting_for(loss: Loss, cluster_usage: ClusterUsage) -> list[Pod]:
    def waits(pod: Pod) -> bool:
        if not loss.zone:
            return gpus(pod.requests) > 0
        if zones := set(_zones_named(pod, cluster_usage)):
            return loss.zone in zones
        # Any other pod might have had room there, unless it could not be scheduled before the loss either.
        return (pod.refused_at or pod.created) >= loss.since - _NOTICED_WITHIN

    return [pod for pod in cluster_usage.unbound if pod.unschedulable and waits(pod)]


def _zones_named(pod: Pod, cluster_usage: ClusterUsage) -> Iterator[str]:
    """By the pod or by its volumes. CSI drivers have zone labels of their own, such as `topology.gke.io/zone`."""
    yield from (value for key, value in (pod.spec.node_selector or {}).items() if key.endswith("/zone"))
    affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    selectors = [affinity.required if affinity else None]
    claims, volumes = cluster_usage.snapshot.of(CLAIMS) or {}, cluster_usage.snapshot.of(VOLUMES) or {}
    for name in orphans.claim_names(pod):
        if (claim := claims.get(f"{pod.namespace}/{name}")) and claim.volume in volumes:
            selectors.append(volumes[claim.volume].node_affinity)
    for term in (term for selector in selectors if selector for term in selector.node_selector_terms):
        for each in term.match_expressions:
            if each.operator == "In" and each.key.endswith("/zone"):
                yield from each.values

from scheduling.models.alerts import Alert, AlertMemory, Channel, Delivery, Route
from scheduling.models.clusters import Cluster, Member, Mode, NotOwner
from scheduling.models.findings import Finding
from scheduling.models.history import SYSTEM_ACTOR, Action, Change, Event, Outcome, StateChange
from scheduling.models.incidents import GateChange, GateRound, Incident
from scheduling.models.overrides import Override
from scheduling.models.pending import PendingGroup
from scheduling.models.policy import Policy, Thresholds
from scheduling.models.policy_diffs import PolicyDiff
from scheduling.models.queues import Queue
from scheduling.models.reservations import Reservation
from scheduling.models.resilience import Pool, Survival
from scheduling.models.samples import SampleBlock, UsageSample
from scheduling.models.search import SearchDigest
from scheduling.models.usage import NamespaceUsage, Node
from scheduling.models.windows import Window
from scheduling.models.workers import PeriodicTask, Worker

__all__ = [
    "SYSTEM_ACTOR",
    "Action",
    "Alert",
    "AlertMemory",
    "Change",
    "Channel",
    "Cluster",
    "Delivery",
    "Event",
    "Finding",
    "GateChange",
    "GateRound",
    "Incident",
    "Member",
    "Mode",
    "NamespaceUsage",
    "Node",
    "NotOwner",
    "Outcome",
    "Override",
    "PendingGroup",
    "PeriodicTask",
    "Policy",
    "PolicyDiff",
    "Pool",
    "Queue",
    "Reservation",
    "Route",
    "SampleBlock",
    "SearchDigest",
    "StateChange",
    "Survival",
    "Thresholds",
    "UsageSample",
    "Window",
    "Worker",
]

"""The add-ons and hubs that Schedwatch knows. This list is the only way in which the core reaches them."""

from scheduling.integrations.base import Integration
from scheduling.integrations.cluster_autoscaler import CLUSTER_AUTOSCALER
from scheduling.integrations.dra import DRA
from scheduling.integrations.hubs import HUBS
from scheduling.integrations.karpenter import KARPENTER
from scheduling.integrations.koordinator import KOORDINATOR
from scheduling.integrations.kueue import KUEUE
from scheduling.integrations.volcano import VOLCANO

INTEGRATIONS: tuple[Integration, ...] = (KOORDINATOR, KARPENTER, CLUSTER_AUTOSCALER, KUEUE, VOLCANO, DRA, *HUBS)
QUEUE_SYSTEMS = {each.name: each.queueing for each in INTEGRATIONS if each.queueing}
AUTOSCALERS = tuple(each.autoscaler for each in INTEGRATIONS if each.autoscaler)

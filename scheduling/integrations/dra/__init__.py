"""Dynamic Resource Allocation: drivers publish devices, and pods claim them."""

from scheduling.integrations.base import Integration
from scheduling.integrations.dra.applying import APPLIED
from scheduling.integrations.dra.dynamic_resources import DynamicResources
from scheduling.integrations.dra.gpus import published_gpus
from scheduling.integrations.dra.kinds.device_class import DEVICE_CLASSES
from scheduling.integrations.dra.kinds.device_taint_rule import DEVICE_TAINT_RULES
from scheduling.integrations.dra.kinds.resource_claim import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from scheduling.integrations.dra.kinds.resource_slice import RESOURCE_SLICES

DRA = Integration(
    name="dra",
    # Every recent server has these. As the first is only for simulations, no cluster lists DRA as detected.
    kinds=(DEVICE_CLASSES, RESOURCE_SLICES, RESOURCE_CLAIMS, CLAIM_TEMPLATES, DEVICE_TAINT_RULES),
    applied=APPLIED,
    filters=(DynamicResources,),
    gpus=published_gpus,
)

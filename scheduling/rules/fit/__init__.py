"""Would this pod be scheduled, and if not, why? One implementation of the scheduler's filters answers it all."""

from scheduling.rules.fit.documents import ManifestError
from scheduling.rules.fit.manifest import read_workloads, simple_manifest
from scheduling.rules.fit.pending import explain_pending
from scheduling.rules.fit.placement import fit
from scheduling.rules.fit.ranking import ranked
from scheduling.rules.fit.results import (
    Blockage,
    Cause,
    ClusterFit,
    Fit,
    FunnelStep,
    LargestPod,
    NearMiss,
    PendingGroup,
    Refusing,
    Stranded,
    StrandedGpus,
    Suggestion,
    WorkloadFit,
)
from scheduling.rules.fit.stranding import stranded
from scheduling.rules.fit.workload import Workload

__all__ = [
    "Blockage",
    "Cause",
    "ClusterFit",
    "Fit",
    "FunnelStep",
    "LargestPod",
    "ManifestError",
    "NearMiss",
    "PendingGroup",
    "Refusing",
    "Stranded",
    "StrandedGpus",
    "Suggestion",
    "Workload",
    "WorkloadFit",
    "explain_pending",
    "fit",
    "ranked",
    "read_workloads",
    "simple_manifest",
    "stranded",
]

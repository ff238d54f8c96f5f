"""Rehearsing a drain, an upgrade or a loss on the workers' copies of the clusters. Nothing is changed in any."""

from collections.abc import Sequence

from django.core.exceptions import ValidationError

from dashboard.services.fit import Simulation, chosen_clusters
from scheduling.models import Cluster
from scheduling.simulator.what_if.question import Question
from scheduling.simulator.what_if.results import WhatIf
from scheduling.tasks import ask_what_if


def what_if_nodes(ask: Simulation, cluster: Cluster, question: Question) -> WhatIf:
    """Raises `QuestionError` if the selector matches no node."""
    return ask_what_if(_with_status(cluster), question, [], ask.user, ask.deadline)


def what_if_cluster(ask: Simulation, cluster: Cluster, move_to: Sequence[str]) -> WhatIf:
    """`move_to` has names or patterns. The cluster itself, and hubs without nodes, are passed over."""
    source = _with_status(cluster)
    chosen = chosen_clusters(move_to, "move_to") - {source.pk}
    targets = [each for each in Cluster.objects.counted().with_status() if each.pk in chosen and not each.is_only_a_hub]
    if not targets:
        raise ValidationError({"move_to": f"This matches no cluster that could take work from {cluster}."})
    return ask_what_if(source, None, targets, ask.user, ask.deadline)


def _with_status(cluster: Cluster) -> Cluster:
    """A second context stands for the cluster that it leads to."""
    return Cluster.objects.with_status().get(pk=cluster.duplicate_of_id or cluster.pk)

"""Every page's address, taken from the URLconf so that a new one cannot be forgotten."""

from django.urls import reverse
from django.utils import timezone

from dashboard.pages.links import delete_url
from dashboard.pages.urls import urlpatterns
from scheduling.models import Action, Cluster

NAMES = [pattern.name for pattern in urlpatterns]
LISTS = [pattern.name for pattern in urlpatterns if hasattr(pattern.callback, "listing")]


def addresses(cluster):
    """For a cluster from `seed.fleet`."""
    Cluster.objects.update(reread_asked_at=timezone.now())
    action, override, group = (
        Action.objects.filter(cluster=cluster).first(),
        cluster.overrides.first(),
        cluster.pending_groups.first(),
    )
    arguments = {
        **dict.fromkeys(
            ("cluster", "delete", "dismiss", "forget", "recalculate", "recalculate_outcome", "change_labels"),
            (cluster.pk,),
        ),
        **dict.fromkeys(("event", "action_outcome"), (action.pk,)),
        **dict.fromkeys(("end_override", "override_outcome"), (override.pk,)),
        **dict.fromkeys(("pending_group", "elsewhere"), (group.pk,)),
        "alert_outcome": (cluster.alerts.first().pk,),
        "incident": (cluster.incidents.first().pk,),
        "node": (cluster.nodes.first().pk,),
        "override": (cluster.pk, "taint"),
        **dict.fromkeys(("change_link", "link_outcome", "lift_taint"), (cluster.memberships.first().pk,)),
    }
    urls = {name: reverse(name, args=arguments.get(name)) for name in NAMES}
    finding = cluster.findings.first()
    urls["delete"] = delete_url(cluster.pk, "delete_pod", finding.namespace, finding.name, finding.uid)
    urls["change_modes"] += f"?id={cluster.pk}"
    return urls

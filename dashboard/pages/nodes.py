"""Nodes, and the pods that make up their usage."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from dashboard import filters
from dashboard.pages.context import console_of
from dashboard.pages.export import OLD_DATA, amounts, fields
from dashboard.pages.formatting import RESOURCES
from dashboard.pages.links import what_if_url
from dashboard.pages.lists import CLUSTER, Column, ListPage, number_column
from scheduling.kinds.common.quantities import Amounts, format_quantity, total
from scheduling.kinds.node import HOSTNAME
from scheduling.models import Node, Reservation

NODES = ListPage(
    name="nodes",
    noun="node",
    rows=filters.nodes,
    filters=filters.NodeFilter,
    menus=("cluster", "ready", "cordoned"),
    columns=(
        Column("Node", "name", cell="""<a class="name" href="{{ row.pk|link:'node' }}">{{ row.name }}</a>"""),
        CLUSTER,
        Column("Status", "ready", cell="{{ row|node_status }}"),
        Column("Zone", "zone"),
        Column("Pool", "pool"),
        *(
            Column(label, f"{resource}_percent", numeric=True, cell=f"{{{{ row|meter:'{resource}' }}}}")
            for resource, label in RESOURCES.items()
        ),
        number_column("Pods", "pod_count"),
    ),
    csv={
        **fields("cluster", "name", "ready", "cordoned", "pressures", "zone", "pool", "taints", "pod_count"),
        **amounts("allocatable", "used", "reserved", "free"),
        **OLD_DATA,
    },
)


def _what_if_urls(node: Node, cluster: str) -> dict[str, str]:
    """Only a label can select a node."""
    titles = {"drain": "What if it is drained?", "lose": "What if it fails?"} if node.hostname else {}
    selector = f"{HOSTNAME}={node.hostname}"
    return {title: what_if_url(cluster, action, selector=selector) for action, title in titles.items()}


@require_safe
def node_page(request: HttpRequest, pk: int) -> HttpResponse:
    node = get_object_or_404(Node, pk=pk)
    reservations = list(Reservation.objects.filter(cluster=node.cluster_id, node=node.name))
    names = ["cpu", "memory", *sorted(name for name, value in node.used.items() if value and name not in RESOURCES)]

    def cells(values: Amounts) -> list[str]:
        return [format_quantity(name, values.get(name, 0)) for name in names]

    sort = request.GET.get("sort") if request.GET.get("sort") in ("name", *names) else "cpu"
    pods = sorted(node.pods, key=lambda pod: (-pod["requests"].get(sort, 0), pod["namespace"], pod["name"]))
    closed = "cordoned" if node.cordoned else "not usable"
    free = [("Free", cells(node.free))]
    if not node.takes_pods:
        free = [("Not requested", cells(node.free)), (f"Free, as it is {closed}", cells({}))]
    context = {
        "node": node,
        "what_if_urls": _what_if_urls(node, console_of(request).clusters[node.cluster_id].name),
        "reservations": reservations,
        "resources": RESOURCES,
        "names": names,
        "sort": sort,
        "pods": [(pod, cells(pod["requests"])) for pod in pods],
        "holding": [(each, cells(each.remaining)) for each in reservations if each.phase == "Available"],
        "sums": [
            ("Requested by pods", cells(total(pod["requests"] for pod in pods))),
            ("+ Reserved and unclaimed", cells(node.reserved)),
            ("= Used", cells(node.used)),
            ("Allocatable", cells(node.allocatable)),
            *free,
        ],
    }
    return render(request, "node.html", context)

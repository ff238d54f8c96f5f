from msgspec.structs import replace

from scheduling.kinds.pod import Owner
from tests.fit.builders import cpu, pod


def web_pods(*nodes):
    """A ReplicaSet's pods of 2 cpu, one for each name. They share their spec, as in a cache."""
    first = pod("web", on=nodes[0], app="web", fields={"owner": Owner(kind="ReplicaSet", name="web")}, **cpu("2"))
    return [replace(first, name=f"web-{number}", node=name) for number, name in enumerate(nodes)]

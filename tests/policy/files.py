"""The manual's example, and short ways to apply a file and to look at the result."""

import re
from pathlib import Path

from dashboard.services.policy_file.applying import diff_policy, store_policy
from scheduling.models import Cluster, Member

MANUAL = (Path(__file__).parents[2] / "docs/policy.md").read_text()
EXAMPLE = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[0]
PROD = "groups: [{name: prod, match: {labels: {env: prod}}, modes: {taint_mode: enforce, cleanup_mode: enforce}}]"
OBSERVING, ENFORCING = ("observe", "observe"), ("enforce", "enforce")


def apply(text, **options):
    return store_policy(text.encode(), actor="admin", **options)


def diff(text):
    return diff_policy(text.encode())


def modes(name):
    return Cluster.objects.values_list("taint_mode", "cleanup_mode").get(name=name)


def groups():
    return dict(Cluster.objects.values_list("name", "group"))


def relabel(name, **labels):
    assert Member.objects.filter(cluster__name=name).update(labels=labels)

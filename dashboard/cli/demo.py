"""What `schedwatch up --demo` adds: its own data folder, its own clusters, and timers short enough to watch."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from dashboard.cli import UsageError
from dashboard.folders import data_dir
from scheduling.kube.config.kubeconfig import Catalog

POLICY = b"""
defaults:
  poll_seconds: 2
  taint_after_seconds: 15
  untaint_after_seconds: 8
  cleanup_after_seconds: 15
  stalled_after_seconds: 15
  paused: false
groups:
- name: prod
  match: {labels: {env: prod}}
  policy: {taint_after_seconds: 10}
  modes: {taint_mode: enforce, cleanup_mode: enforce}
- name: research
  match: {labels: {env: research}}
  policy: {waiting_after_seconds: 3600}
  modes: {taint_mode: enforce, cleanup_mode: manual}
- name: hubs
  match: {names: [central]}
windows:
- {name: hub-patching, group: hubs, cron: "0 2 * * SAT", timezone: Europe/Berlin, minutes: 120, overrides: [silence]}
"""


def use_own_folder() -> None:
    """Call before the settings load. The demo must never reach a real database, broker or pager."""
    os.environ["SCHEDWATCH_DATA_DIR"] = str(data_dir() / "demo")
    for name in ("DATABASE_URL", "REDIS_URL", "ALERT_URLS", "NOTICE_URLS"):
        os.environ.pop(f"SCHEDWATCH_{name}", None)
    for name in [name for name in os.environ if name.startswith("SCHEDWATCH_CHANNEL_")]:
        del os.environ[name]


@contextmanager
def fleet() -> Iterator[Catalog]:
    from dashboard.demo.errors import LabError
    from dashboard.demo.fleet import DemoFleet

    print("Starting the demo fleet: a hub and three members, each a real Kubernetes control plane.", flush=True)
    try:
        with DemoFleet(data_dir()) as demo:
            _reset_cluster_data()
            yield Catalog([str(demo.kubeconfig)])
    except LabError as error:
        raise UsageError(str(error)) from error


def how_to_reach(catalog: Catalog) -> str:
    """Without these, another command would use the real data folder and the user's own clusters."""
    (kubeconfig,) = {context.source for context in catalog.read().contexts.values()}
    return (
        "Other commands reach the demo like this:\n\n"
        f"    schedwatch report --kubeconfig {shlex.quote(kubeconfig)}\n"
        f"    SCHEDWATCH_DATA_DIR={shlex.quote(str(data_dir()))} schedwatch signin-link\n"
    )


def _reset_cluster_data() -> None:
    """Delete the last run's data, since each run has new clusters. Users and their tokens stay."""
    from dashboard.services.policy_file.applying import store_policy
    from scheduling.models import SYSTEM_ACTOR, Cluster, Event, Override, Policy

    for model in (Event, Override, Cluster, Policy):
        model.objects.all().delete()
    store_policy(POLICY, actor=SYSTEM_ACTOR, reason="The demo has started.")

"""Keeps this version's database and public names, to test later versions on: `python -m tests.upgrades.record`."""

import signal
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from dashboard.demo.processes import Child, free_port
from tests.support.product import SCHEDWATCH, Api, environment, run_python, schedwatch
from tests.support.waiting import eventually
from tests.upgrades import interface

# Each list of the API, with the table behind it.
TABLES = {
    "clusters": "scheduling_cluster",
    "nodes": "scheduling_node",
    "namespaces": "scheduling_namespaceusage",
    "reservations": "scheduling_reservation",
    "findings": "scheduling_open_finding",
    "pending": "scheduling_pending",
    "actions": "scheduling_action",
    "history": "scheduling_event",
    "overrides": "scheduling_override",
    "members": "scheduling_member",
    "alerts": "scheduling_alert",
    "users": "accounts_user",
    "incidents": "scheduling_incident",
    "pools": "scheduling_pool",
    "queues": "scheduling_queue",
}
# What the demo has no channel or no time for. Nothing is sent, since no worker runs.
FILL_THE_REST = """
from datetime import timedelta
from django.apps import apps
from django.utils import timezone
from dashboard.services.alerts import send_test
from scheduling import alerts, packing, search
from scheduling.models import Event, Route, UsageSample
from scheduling.models.search import BLOCK

now = timezone.now()
alerts.register_channels()
Route.objects.create(group="prod", kinds=["not_ready"], channels=["pager"])
send_test(actor="admin")
last = UsageSample.objects.last()
packing.pack_samples(now + timedelta(hours=2))
last.save()
Event.objects.create(pk=2 * BLOCK, category="change", kind="alert_test", summary="Sent a test to every alert channel.")
search.update_digests(now - timedelta(days=1))
for label in ("scheduling", "accounts"):
    print(*(model.__name__ for model in apps.get_app_config(label).get_models() if not model.objects.exists()))
"""


def record(folder):
    port, demo = free_port(), environment(folder / "demo")
    with Child([SCHEDWATCH, "up", "--demo", "--port", str(port)], log=folder / "log", env=environment(folder)) as up:
        up.wait_until(lambda: "Press Ctrl-C" in up.output())
        tokens = {
            role: schedwatch("token", role, "--role", role, env=demo).stdout.strip() for role in ("admin", "operator")
        }
        api = Api(f"http://127.0.0.1:{port}", tokens)
        api.await_cluster("gpu-lab", state="ready")
        api.override("gpu-lab", "protect", namespace="training")
        api.send("DELETE", f"overrides/{api.override('eu-west', 'silence')['id']}/")
        api.set_policy(max_deletes_per_hour=7)
        eventually(
            lambda: {"taint", "delete_pod"} <= {each["kind"] for each in api.list("actions", outcome="done")}, 180, 1
        )
        eventually(lambda: all(api.list(name) for name in TABLES), 180, 1)
        eventually(lambda: any(each["survives_node_loss"] is not None for each in api.list("clusters")), 180, 1)
        names = interface.names_in(api.send("GET", "schema/"), api.call("GET", f"{api.url}/metrics").text)
        up.stop(signal.SIGINT)
    empty = run_python(FILL_THE_REST, demo | {"SCHEDWATCH_CHANNEL_PAGER": "json://127.0.0.1:9/"})
    assert not empty, f"These have no row: {empty}"
    Path(__file__).with_name(f"{version('schedwatch')}.names").write_text(interface.as_text(names))
    with closing(sqlite3.connect(folder / "demo/schedwatch.sqlite3")) as database:
        Path(__file__).with_name(f"{version('schedwatch')}.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        record(Path(name))

"""Keeps a database made by this version, for later versions to open: `python -m tests.upgrades.record`."""

import signal
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from dashboard.demo.processes import Child, free_port
from tests.support.product import SCHEDWATCH, Api, environment, schedwatch
from tests.support.waiting import eventually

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
}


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
        eventually(lambda: all(api.list(name) for name in TABLES))
        up.stop(signal.SIGINT)
    with closing(sqlite3.connect(folder / "demo/schedwatch.sqlite3")) as database:
        Path(__file__).with_name(f"{version('schedwatch')}.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        record(Path(name))

"""`schedwatch report`: one read-only look, with no server or database."""

import argparse
import sys
from typing import Any

import msgspec

from dashboard.cli import contexts
from scheduling.installed import RESERVATIONS
from scheduling.one_off_poll import ClusterView, poll_fleet
from scheduling.rules import usage_fields
from scheduling.rules.readiness import State
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.queries.gpu_models import count_gpus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    contexts.add_arguments(parser)
    contexts.add_timeout(parser, default=120)
    parser.add_argument("--json", action="store_true", help="print clusters, nodes, reservations and findings as JSON")
    parser.add_argument("--nodes", action="store_true", help="list every node in the table, not only the fullest")


def run(args: argparse.Namespace) -> int:
    chosen = contexts.choose(args).contexts
    with contexts.progress(len(chosen)) as advance:
        views = poll_fleet(chosen, args.timeout, advance, for_simulation=False)
    report = _report(sorted(views, key=lambda view: list(State).index(view.state)))
    if args.json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report), indent=2) + b"\n")
    else:
        from dashboard.cli.report_tables import print_report

        print_report(report, every_node=args.nodes)
    return 0


def _report(views: list[ClusterView]) -> dict[str, list[dict[str, Any]]]:
    usage = {view.name: count_gpus(view.cluster_usage).cluster_usage for view in views if view.cluster_usage}
    read = list(usage.items())
    return {
        "clusters": [_cluster(view, usage.get(view.name)) for view in views],
        "nodes": [
            {"cluster": name, **usage_fields.node_fields(node_usage)}
            for name, cluster_usage in read
            for _, node_usage in sorted(cluster_usage.nodes.items())
        ],
        "reservations": [
            {"cluster": name, **RESERVATIONS.to_row(balance)}
            for name, cluster_usage in read
            for _, balance in sorted(cluster_usage.balances.items())
        ],
        "findings": [
            {"cluster": view.name, **msgspec.to_builtins(finding), "since": view.at}
            for view in views
            for finding in view.findings
        ],
    }


def _cluster(view: ClusterView, cluster_usage: ClusterUsage | None) -> dict[str, Any]:
    return {
        "name": view.name,
        "state": view.state,
        "reasons": view.reasons,
        "accepting_work": view.accepting_work,
        "hub": view.hub,
        "tainted": view.tainted,
        "duplicate_of": view.duplicate_of,
        "unread": view.unread,
        "observed_at": view.at if view.cluster_usage else None,
        **(usage_fields.cluster_fields(cluster_usage) if cluster_usage else {}),
    }

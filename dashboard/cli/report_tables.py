"""The report for a terminal."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dashboard.cli.contexts import printable
from scheduling.kinds.common.quantities import Amounts, format_amounts, format_quantity
from scheduling.rules.usage_fields import headline

Row = dict[str, Any]

FULLEST_NODES = 20
_STATE_STYLES = {"not_ready": "bold red", "unknown": "bold magenta", "degraded": "yellow", "ready": "green"}


def print_report(report: dict[str, list[Row]], *, every_node: bool) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # A pipe gets whole lines, which grep can find.

    def show(title: str, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column in columns:
            table.add_column(column, overflow="fold")
        for row in rows:
            table.add_row(*(cell if isinstance(cell, Text) else Text(printable(str(cell))) for cell in row))
        if table.row_count:
            with console.capture() as drawn:  # At a closed pipe, rich's own writing exits with 1.
                console.print(Text(title, style="bold"), table, "", sep="\n")
            print("\n".join(line.rstrip() for line in drawn.get().splitlines()))

    clusters, nodes = report["clusters"], report["nodes"]
    show("Clusters", ("Cluster", "State", "Takes work", "Why"), map(_verdict, clusters))
    show(
        "Capacity, used of allocatable",
        ("Cluster", "Nodes Ready", "CPU", "Memory", "GPUs", "Pending pods"),
        (
            (each["name"], f"{each['ready_node_count']} of {each['node_count']}", *_usage(each), each["pending_pods"])
            for each in clusters
            if "used" in each
        ),
    )
    title = "Nodes"
    if len(nodes) > FULLEST_NODES and not every_node:
        title = f"Nodes: the {FULLEST_NODES} worst off of {len(nodes):,} (--nodes lists all)"
        nodes = sorted(nodes, key=lambda node: (node["ready"], -_fullness(node)))[:FULLEST_NODES]
    show(
        title,
        ("Cluster", "Node", "Status", "CPU", "Memory", "GPUs"),
        ((each["cluster"], each["name"], _status(each), *_usage(each)) for each in nodes),
    )
    amounts = ("allocatable", "allocated", "reported", "remaining")
    show(
        "Reservations",
        ("Cluster", "Name", "Phase", "Node", "Reserved", "Allocated", "Koordinator says", "Remaining"),
        (
            (
                each["cluster"],
                each["name"],
                each["phase"],
                each["node"],
                *(format_amounts(each[name]) for name in amounts),
            )
            for each in report["reservations"]
        ),
    )
    show(
        "Findings",
        ("Cluster", "Kind", "Object", "Detail"),
        (
            (each["cluster"], each["kind"], "/".join(filter(None, (each["namespace"], each["name"]))), each["detail"])
            for each in report["findings"]
        ),
    )


def _verdict(cluster: Row) -> tuple[object, ...]:
    why = [*cluster["reasons"], *(f"Left out: {problem}" for problem in cluster["unread"].values())]
    if cluster["tainted"]:
        why.append(f"It carries our taint on {cluster['hub']}.")
    if cluster["duplicate_of"]:
        why.append(f"It is the same cluster as {cluster['duplicate_of']}.")
    state = Text(cluster["state"], style=_STATE_STYLES[cluster["state"]])
    return cluster["name"], state, {True: "yes", False: "no", None: "unknown"}[cluster["accepting_work"]], " ".join(why)


def _status(node: Row) -> str:
    troubles = node["pressures"] or ["not usable"] * bool(node["ready"] and node["failure"])
    return ", ".join(["Ready" if node["ready"] else "Not Ready", *troubles, *["cordoned"] * node["cordoned"]])


def _pairs(row: Row) -> Iterable[tuple[str, int, int]]:
    used: Amounts = headline(row["used"])
    return ((name, used[name], whole) for name, whole in headline(row["allocatable"]).items())


def _usage(row: Row) -> list[str]:
    return [
        f"{format_quantity(name, used)} of {format_quantity(name, whole)}" if whole or used else "-"
        for name, used, whole in _pairs(row)
    ]


def _fullness(node: Row) -> float:
    return max((used / whole for _, used, whole in _pairs(node) if whole), default=0)

"""`schedwatch fit FILE`: which clusters would run a workload. It only reads, and needs no server or database."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from dashboard.cli import contexts, manifest_files
from dashboard.cli.verdicts import EXIT_STATUSES, HEADINGS
from scheduling.dry_run import with_dry_runs
from scheduling.kinds.common.quantities import format_amounts, nonzero
from scheduling.kinds.member import foreign_taints
from scheduling.kube.config.kubeconfig import Context
from scheduling.manifests.workloads import Manifest
from scheduling.one_off_poll import ClusterView, poll_fleet
from scheduling.rules.text import join_and
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.fleet_fit import FleetFit, Remarks, preemption_lines
from scheduling.simulator.queries.ranking import MAX_ADVISED, ranked, worth_advice
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import ClusterFit, Fit, WorkloadFit

_DRY_RUNS_AT_ONCE = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    manifest_files.add_arguments(parser)
    parser.add_argument("--all", action="store_true", help="exit with 0 only if every chosen cluster takes it")
    parser.add_argument(
        "--on-top", action="store_true", help="ask for room beside a workload's running pods, and not for its rollout"
    )
    parser.add_argument(
        "--server-dry-run",
        action="store_true",
        help="ask each API server what it would do with the pods; this needs the right to create them",
    )
    contexts.add_arguments(parser)
    contexts.add_timeout(parser, default=20)
    parser.add_argument("--json", action="store_true", help="print what POST /api/v1/fit/ would answer")
    parser.epilog = (
        "Exit status: 0 a cluster takes it (with --all, every one), 1 none does (with --all, one does not), "
        "2 bad input, 3 we cannot tell."
    )


def run(args: argparse.Namespace) -> int:
    manifest_for = manifest_files.read(args, on_top=args.on_top)
    chosen, whole = contexts.choose(args)
    manifests = {context.name: manifest_for(context.namespace) for context in chosen}
    with contexts.progress(len(chosen)) as advance:
        views = [view for view in poll_fleet(chosen, args.timeout, advance) if view.duplicate_of is None]
    if args.all and args.context:  # A hub also tells of members that were not chosen.
        views = [view for view in views if view.name in manifests]
    usages = {view.name: view.cluster_usage for view in views if view.cluster_usage}
    asked = {name: manifest.request for name, manifest in manifests.items()}
    requests = _dry_runs(chosen, usages, manifests) if args.server_dry_run else asked
    few = len(usages) <= MAX_ADVISED
    fits = {name: fit(usage, requests[name], advise=few) for name, usage in usages.items()}
    if not few:
        fits |= {name: fit(usages[name], requests[name]) for name in worth_advice(fits)}
    answers = ranked(_answer(view, fits.get(view.name)) for view in views)
    bare_hubs = frozenset(view.name for view in views if view.is_only_a_hub)
    fleet = FleetFit(answers, every=args.all, bare_hubs=bare_hubs, complete=whole)
    if args.json:
        print(json.dumps({"takes_it": fleet.takes_it, "results": [_as_json(answer) for answer in answers]}, indent=2))
    else:
        print("\n".join(map(contexts.printable, _lines(asked, fleet))))
    return EXIT_STATUSES[fleet.takes_it]


def _dry_runs(
    chosen: list[Context], usages: dict[str, ClusterUsage], manifests: dict[str, Manifest]
) -> dict[str, FitRequest]:
    with ThreadPoolExecutor(_DRY_RUNS_AT_ONCE) as pool:
        asked = {
            each.name: pool.submit(with_dry_runs, each, usages[each.name], manifests[each.name])
            for each in chosen
            if each.name in usages
        }
    return {name: answer.result() for name, answer in asked.items()}


def _answer(view: ClusterView, found: Fit | None) -> ClusterFit:
    return ClusterFit(
        cluster=view.name,
        state=view.state.value,
        accepting_work=view.accepting_work,
        tainted=view.tainted,
        hub_taints=foreign_taints(taint for _, member in view.memberships for taint in member.taints),
        fit=found,
        problem="" if view.cluster_usage else f"We cannot see its nodes: {view.problem.rstrip('.')}.",
    )


def _as_json(answer: ClusterFit) -> dict[str, Any]:
    names = ("cluster", "takes_it", "replicas", "nodes", "reasons", "state", "accepting_work", "tainted", "fit")
    return msgspec.to_builtins({name: getattr(answer, name) for name in names})


def _lines(asked: dict[str, FitRequest], fleet: FleetFit) -> Iterator[str]:
    yield from _questions(asked)
    yield from _remarks(fleet.shared)
    for answer in fleet.results:
        yield ""
        summary = answer.fit.summary if answer.fit else answer.problem
        yield " ".join(filter(None, (f"{HEADINGS[answer.takes_it]:<8}{answer.cluster}:", answer.mark, summary)))
        lines = answer.fit.workloads if answer.fit else ()
        details = [text for line in lines for text in _details(line, several=len(lines) > 1)]
        details += [*preemption_lines(answer.fit), *_remarks(fleet.remarks(answer))]
        yield from (f"{'':<8}{text}" for text in details)
    if len(fleet.results) > 1:
        yield from ("", fleet.sentence)


def _questions(asked: dict[str, FitRequest]) -> Iterator[str]:
    """A line for each workload. Where contexts have different namespaces, it says which of them it is for."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, request in asked.items():
        for each in request.pod_sets:
            names[_question(each)].append(name)
    for question, these in names.items():
        yield question if set(these) == asked.keys() else f"{question} (for {join_and(these, 5)})"


def _question(pod_set: PodSet) -> str:
    asked = nonzero(pod_set.requests | {"pods": 0})
    requests = format_amounts(asked) if asked else "a pod with no requests"
    pods = f"{requests}, on each node that it selects" if pod_set.per_node else f"{pod_set.replicas:,} x {requests}"
    return f"{pod_set.title} in {pod_set.namespace}: {pods}"


def _remarks(remarks: Remarks) -> Iterator[str]:
    yield from (*remarks.reasons, *remarks.notes)
    yield from (f"Unknown: {sentence}" for sentence in remarks.unknown)


def _details(line: WorkloadFit, *, several: bool) -> Iterator[str]:
    indent = "  " if several else ""
    if several:
        yield f"{line.workload}: {line.replicas:,} of {line.wanted:,}{' nodes' if line.per_node else ''}"
    if line.placements:
        places = [name if count == 1 else f"{name} ({count:,})" for name, count in line.placements.items()]
        yield f"{indent}On {join_and(places, 6)}."
    if stop := line.stopped_by:
        yield f"{indent}{'Next replica: ' if line.replicas and not line.per_node else ''}{stop.sentence}"
        yield from (f"{indent}- {miss.sentence}" for miss in stop.nearest)
        if stop.suggestion:
            yield f"{indent}{stop.suggestion.sentence}"

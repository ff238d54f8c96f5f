"""`schedwatch fit FILE`: which clusters would take a workload. It only reads, and needs no server or database."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dashboard.cli import UsageError, contexts
from scheduling.kinds.common.quantities import format_amounts, nonzero
from scheduling.manifests.documents import ManifestError
from scheduling.manifests.sources import MAX_BYTES
from scheduling.manifests.workloads import read_request
from scheduling.one_off_poll import ClusterView, poll_fleet
from scheduling.rules.text import join_and
from scheduling.simulator.podset import PodSet
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.ranking import ranked
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import ClusterFit, WorkloadFit

FITS, DOES_NOT_FIT, CANNOT_TELL = 0, 1, 3  # 2 is bad input.
_HEADINGS = {True: "YES", False: "NO", None: "UNKNOWN"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a manifest in YAML or JSON, or - for standard input")
    contexts.add_arguments(parser)
    contexts.add_timeout(parser, default=20)
    parser.add_argument("--json", action="store_true", help="print what POST /api/v1/fit/ would answer")
    parser.epilog = "Exit status: 0 it fits in a cluster that takes work, 1 it does not, 2 bad input, 3 we cannot tell."


def run(args: argparse.Namespace) -> int:
    request = _read(args.file)
    chosen, whole = contexts.choose(args)
    with contexts.progress(len(chosen)) as advance:
        views = poll_fleet(chosen, args.timeout, advance)
    answers = ranked(_answer(view, request) for view in views if view.duplicate_of is None)
    if args.json:
        print(json.dumps({"results": [_as_json(answer) for answer in answers]}, indent=2))
    else:
        print("\n".join(map(contexts.printable, _lines(request.pod_sets, answers))))
    verdicts = {answer.takes_it for answer in answers}
    return FITS if True in verdicts else CANNOT_TELL if None in verdicts or not whole else DOES_NOT_FIT


def _read(file: str) -> FitRequest:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            return read_request(source.read(MAX_BYTES + 1))
    except (OSError, ManifestError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(contexts.printable(f"{'standard input' if file == '-' else file}: {cause}")) from error


def _answer(view: ClusterView, request: FitRequest) -> ClusterFit:
    return ClusterFit(
        cluster=view.name,
        state=view.state.value,
        accepting_work=view.accepting_work,
        tainted=view.tainted,
        fit=fit(view.cluster_usage, request) if view.cluster_usage else None,
        problem="" if view.cluster_usage else f"We cannot see its nodes: {view.problem.rstrip('.')}.",
    )


def _as_json(answer: ClusterFit) -> dict[str, Any]:
    names = ("cluster", "takes_it", "replicas", "nodes", "reasons", "state", "accepting_work", "tainted", "fit")
    return msgspec.to_builtins({name: getattr(answer, name) for name in names})


def _lines(workloads: Sequence[PodSet], answers: list[ClusterFit]) -> Iterator[str]:
    for workload in workloads:
        asked = nonzero(workload.requests | {"pods": 0})
        requests = format_amounts(asked) if asked else "a pod with no requests"
        pods = (
            f"{requests}, on each node that it selects" if workload.per_node else f"{workload.replicas:,} x {requests}"
        )
        yield f"{workload.title} in {workload.namespace}: {pods}"
    # What is true of the manifest is said once, not for each cluster.
    said = dict.fromkeys(sentence for workload in workloads for sentence in (*workload.notes, *workload.unknown))
    yield from said
    for answer in answers:
        yield ""
        summary = answer.fit.summary if answer.fit else answer.problem
        yield " ".join(filter(None, (f"{_HEADINGS[answer.takes_it]:<8}{answer.cluster}:", answer.mark, summary)))
        if answer.fit is None:
            continue
        details = [text for line in answer.fit.workloads for text in _details(line, several=len(workloads) > 1)]
        details += [note for note in answer.fit.notes if note not in said]
        details += [f"Unknown: {sentence}" for sentence in answer.fit.unknown if sentence not in said]
        yield from (f"{'':<8}{text}" for text in details)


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

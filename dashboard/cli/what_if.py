"""`schedwatch what-if`: rehearse a drain, an upgrade or a loss. It only reads, and needs no server or database."""

import argparse
import json
from collections.abc import Iterator, Sequence

import msgspec

from dashboard.cli import UsageError, contexts
from dashboard.cli.verdicts import EXIT_STATUSES, HEADINGS
from scheduling.kinds.member import foreign_taints
from scheduling.kube.config.kubeconfig import Context
from scheduling.one_off_poll import ClusterView, poll_fleet
from scheduling.rules.readiness import State
from scheduling.rules.text import first_few, pluralize, sentence
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.queries.what_if_job import ClusterRef, Job, advance
from scheduling.simulator.what_if.question import Question, QuestionError
from scheduling.simulator.what_if.results import WhatIf
from scheduling.simulator.what_if.wording import describe_new_nodes

_MAX_ROWS = 50  # Of each list. `--json` has them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("--drain", action="append", metavar="SELECTOR", help="the nodes to drain, as for kubectl -l")
    asked.add_argument("--lose", action="append", metavar="SELECTOR", help="the nodes that fail at once")
    asked.add_argument(
        "--move-to",
        action="append",
        metavar="PATTERN",
        help="lose the whole cluster, and place its workloads on these contexts; may be repeated",
    )
    parser.add_argument(
        "--surge", type=int, metavar="N", help="with --drain: replace the nodes one by one, with N extra nodes"
    )
    contexts.add_arguments(parser, context_help="the cluster to ask about (default: the only context)")
    contexts.add_timeout(parser, default=120)
    parser.add_argument("--json", action="store_true", help="print what POST /api/v1/what-if/ would answer")
    parser.epilog = "Nothing is drained. Exit status: 0 it survives, 1 it does not, 2 bad input, 3 we cannot tell."


def run(args: argparse.Namespace) -> int:
    question, source = _question(args), _source(args)
    others = contexts.choose(args, "move-to").contexts if args.move_to else []
    chosen = {each.name: each for each in (source, *sorted(others, key=lambda each: each.name))}
    with contexts.progress(len(chosen)) as count_one:
        read = {view.name: view for view in poll_fleet(chosen.values(), args.timeout, count_one)}
    views = [read[name] for name in chosen]
    cluster, *rest = (_ref(index, view) for index, view in enumerate(views))
    targets = [each for each in rest if not (views[each.id].duplicate_of or views[each.id].is_only_a_hub)]
    if args.move_to and not targets:
        raise UsageError(f"--move-to matches no cluster that could take work from {source.name}.")

    def usage_of(index: int) -> ClusterUsage | str:
        return views[index].cluster_usage or sentence(f"We cannot see the cluster: {views[index].problem}")

    job = advance(Job(cluster=cluster, question=question, targets=tuple(targets)), range(len(views)), usage_of)
    if job.answer is None:
        raise UsageError(contexts.printable(job.error))
    if args.json:
        print(json.dumps(msgspec.to_builtins(job.answer), indent=2))
    else:
        print("\n".join(map(contexts.printable, _lines(source.name, job.answer))))
    return EXIT_STATUSES[job.answer.survives]


def _question(args: argparse.Namespace) -> Question | None:
    if args.move_to:
        if args.surge is not None:
            raise UsageError("A surge applies only to a drain.")
        return None
    selector, *more = args.drain or args.lose
    if more:  # argparse would keep only the last, and the answer would be about fewer nodes than were meant.
        raise UsageError("Give one selector. For several values of a label, write 'zone in (a,b)'.")
    try:
        return Question(selector=selector, lose=bool(args.lose), surge=args.surge)
    except QuestionError as error:
        raise UsageError(contexts.printable(str(error))) from None


def _source(args: argparse.Namespace) -> Context:
    chosen, whole = contexts.choose(args)
    if len(chosen) > 1 or not whole:
        names = contexts.printable(first_few((each.name for each in chosen), 5))
        raise UsageError(f"Name one cluster with --context, out of {names}.")
    return chosen[0]


def _ref(index: int, view: ClusterView) -> ClusterRef:
    return ClusterRef(
        id=index,
        name=view.name,
        accepting_work=view.accepting_work,
        not_ready=" ".join(view.reasons) if view.state is State.NOT_READY else "",
        hub_taints=foreign_taints(taint for _, member in view.memberships for taint in member.taints),
    )


def _lines(name: str, answer: WhatIf) -> Iterator[str]:
    yield f"{HEADINGS[answer.survives]:<8}{name}: {answer.summary}"
    remarks = [
        *answer.reasons,
        describe_new_nodes(answer),
        *answer.notes,
        *(f"Unknown: {each}" for each in answer.unknown),
    ]
    yield from (f"{'':<8}{each}" for each in remarks if each)
    sections: dict[str, Sequence[str]] = {
        "Budgets that would hang the drain": [
            f"{each.namespace}/{each.name}: {each.reason}" for each in answer.blocked_by
        ],
        "Nowhere to go": [
            f"{each.workload} in {each.namespace}, {pluralize(each.pods, 'pod')}: {each.sentence}"
            + f" {each.scale_up}".rstrip()
            for each in answer.unplaced
        ],
        "Not made again, for lack of a controller": [f"{each.namespace}/{each.name}" for each in answer.not_recreated],
        "Evicted to make room": [
            f"{each.namespace}/{each.name} on {each.node}, by {each.by}" for each in answer.preempts
        ],
        "Where the work goes": [
            f"{each.workload} in {each.namespace}: {pluralize(each.pods, 'pod')} to {each.cluster}"
            for each in answer.moved
        ],
        "Data that does not move": [f"{each.namespace}/{each.name} of {each.workload}" for each in answer.volumes],
    }
    for title, rows in sections.items():
        if rows:
            yield from ("", f"{title}:", *(f"  {row}" for row in rows[:_MAX_ROWS]))
        if len(rows) > _MAX_ROWS:
            yield f"  And {len(rows) - _MAX_ROWS:,} more, which --json lists."
    yield from ("", "This was a simulation. Nothing was changed.")

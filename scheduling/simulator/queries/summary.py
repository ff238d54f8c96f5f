"""The sentences that say how many replicas fit."""

from collections.abc import Sequence

from scheduling.rules.text import first_few, pluralize
from scheduling.simulator.results import WorkloadFit


def summary(lines: Sequence[WorkloadFit], fits: bool | None, *, after_scale_up: bool, preempts: int) -> str:
    parts = [_counts(lines)]
    if preempts:
        parts.append(f"That takes preempting {pluralize(preempts, 'pod')}.")
    if after_scale_up:
        parts.append(f"{'The rest' if any(line.replicas for line in lines) else 'It'} may fit after scale-up.")
    elif fits is None:
        parts.append("But we cannot be sure.")
    return " ".join(parts)


def _counts(lines: Sequence[WorkloadFit]) -> str:
    wanted, placed = sum(line.wanted for line in lines), sum(line.replicas for line in lines)
    count = count_sentence(placed, wanted, per_node=any(line.per_node for line in lines))
    idle = [line.workload for line in lines if line.idle]
    if not idle:
        return count
    nowhere = f"{'It' if len(lines) == 1 else first_few(idle)} select{'s' if len(idle) == 1 else ''} no node."
    if wanted == 1:  # "It fits" would seem to be said of the DaemonSet.
        count = f"The one pod {'fits' if placed else 'does not fit'}."
    return f"{count} {nowhere}" if wanted else nowhere


def count_sentence(placed: int, wanted: int, *, per_node: bool) -> str:
    if wanted == 0:
        return "No replicas are asked for."
    if wanted == 1:
        return "It fits." if placed else "It does not fit."
    whole = pluralize(wanted, "pod" if per_node else "replica")
    if placed == wanted:
        return f"All {whole} fit."
    return f"{f'{placed:,}' if placed else 'None'} of {whole} fit{'s' if placed < 2 else ''}."

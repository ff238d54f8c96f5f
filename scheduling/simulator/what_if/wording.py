"""What the command and the page both say about an answer."""

from scheduling.rules.text import join_and, pluralize
from scheduling.simulator.what_if.results import WhatIf


def describe_new_nodes(answer: WhatIf) -> str:
    """Empty unless more nodes would turn the answer into a yes."""
    parts = [
        f"{pluralize(each.count, 'more node')} like {each.like}{f' in {each.zone}' if each.zone else ''}"
        for each in answer.new_nodes
    ]
    if not parts:
        return ""
    cluster = answer.new_nodes[0].cluster
    return f"It would survive {f'if {cluster} had' if cluster else 'with'} {join_and(parts)}."

"""The loss of a whole zone, or of every GPU."""

from collections import defaultdict

from msgspec.structs import replace

from scheduling.kinds.node import Node
from scheduling.rules.devices import GpuInventory, device_slices, offers_gpus, take_inventory
from scheduling.rules.losses import GPUS, LOSS_NOTE, Loss, LossMemory, carry_on, loss_key, pods_waiting_for
from scheduling.rules.readiness.base import Check, CheckInputs, Problem, State
from scheduling.rules.text import first_few, pluralize

_DISMISS = "If this is on purpose, dismiss the loss. It also ends after a day in which no pod waits for it."
_ZONE_ADVICE = f"Check the zone at your provider, and whether its node groups can start nodes. {_DISMISS}"
_GPU_ADVICE = f"Check the GPU nodes, their driver and their device plugin. {_DISMISS}"


def check(inputs: CheckInputs) -> list[Check]:
    timers, cluster_usage, now = inputs.evidence.timers, inputs.evidence.cluster_usage, inputs.now
    before = timers.recall(LOSS_NOTE, LossMemory) or LossMemory()
    slices = device_slices(cluster_usage.snapshot) if cluster_usage else ()
    published = {each.node for each in slices if each.has_gpus}  # These nodes need no device plugin.
    inventory = _inventory(inputs, before.inventory, published)
    working = [node for node in inputs.nodes if node.name not in inputs.count.unusable]
    available = {loss_key(zone) for zone in {node.zone for node in working} if zone}
    if any(node.name in published or offers_gpus(node) for node in working):
        available.add(GPUS)
    failed = {key: nodes for key, nodes in _failed(inputs, working, inventory).items() if key not in available}

    losses = {key: replace(loss, muted=loss.muted and key in failed) for key, loss in before.losses.items()}
    for key, nodes in failed.items() if working else ():  # With no node left, the count of nodes says it all.
        if key not in losses or (losses[key].ending and not losses[key].muted):
            zone, count = "", sum(inventory.expected.get(node.uid, 0) for node in nodes)
            if key != GPUS:
                zone, count = nodes[0].zone, 0
            losses[key] = Loss(zone, now, first_few(node.name for node in nodes), now, count)

    checks = []
    for key, loss in sorted(LossMemory(losses).open.items()):
        waiting = (
            [f"{pod.namespace}/{pod.name}" for pod in pods_waiting_for(loss, cluster_usage)] if cluster_usage else []
        )
        losses[key] = carry_on(
            loss, returned=key in available, wanted=bool(waiting), now=now, after_gap=timers.after_gap
        )
        if not losses[key].ending:
            checks.append(_describe(loss, failed.get(key, []), waiting, timed=not timers.one_look))
    if (memory := LossMemory(losses, inventory)) != before:
        timers.remember(LOSS_NOTE, memory)
    return checks


def _inventory(inputs: CheckInputs, previous: GpuInventory, published: set[str]) -> GpuInventory:
    evidence = inputs.evidence
    nodes = (node for node in evidence.nodes if node.name not in published or offers_gpus(node))
    inventory = take_inventory(nodes, evidence.cluster_usage.nodes if evidence.cluster_usage else {}, previous)
    for node in inputs.nodes if inventory.missing else ():
        # A driver's upgrade cordons the node, and a restart of the device plugin is soon over.
        if node.name in inventory.missing and node.ready and not node.cordoned:
            since = inputs.now if evidence.timers.one_look else inputs.stalled_since(f"losses gpus {node.uid}")
            inventory.missing[node.name] = replace(inventory.missing[node.name], since=since)
    return inventory


def _failed(inputs: CheckInputs, working: list[Node], inventory: GpuInventory) -> dict[str, list[Node]]:
    """The nodes that have failed, by what they supplied. One that was cordoned first is being taken away on purpose."""
    failed = defaultdict(list)
    well, undecided = {node.name for node in working}, False
    for node in inputs.nodes:
        if node.cordoned:
            continue
        if node.name not in well:
            if node.zone:
                failed[loss_key(node.zone)].append(node)
            if inventory.expected.get(node.uid):
                failed[GPUS].append(node)
        elif missing := inventory.missing.get(node.name):
            failed[GPUS].append(node)
            undecided |= missing.since is None
    if undecided:
        del failed[GPUS]
    return failed


def _describe(loss: Loss, failed: list[Node], waiting: list[str], *, timed: bool) -> Check:
    if loss.zone:
        detail = f"Zone {loss.zone} is lost, and no working node has replaced its nodes."
        if failed:
            detail = f"Every node in zone {loss.zone} is not Ready or cannot take pods."
    elif not failed:
        detail = f"Every GPU is lost ({loss.gpus:,} in all), and no working node has replaced them."
    elif any(map(offers_gpus, failed)):
        detail = "Every GPU node is not Ready or cannot take pods."
    else:
        detail = f"Every GPU is missing from its node ({loss.gpus:,} in all)."
    evidence = [f"Nodes that failed: {first_few(node.name for node in failed) or loss.nodes}."]
    if waiting:
        evidence.append(f"{pluralize(len(waiting), 'pod')} may be waiting for {loss.what}: {first_few(waiting)}.")
    code, advice = (Problem.ZONE_LOST, _ZONE_ADVICE) if loss.zone else (Problem.GPUS_LOST, _GPU_ADVICE)
    since = loss.since if timed else None
    return Check("Coverage", State.DEGRADED, detail, code, loss.zone, since, tuple(evidence), advice)

"""A real `kubectl drain` beside our answer for the same nodes."""

import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks.measuring import heading, show
from scheduling.simulator.queries.what_if import what_if
from tests.differential.what_if import cases
from tests.differential.what_if.clusters import DisruptedCluster
from tests.differential.what_if.operations import Operation

SEEDS = range(24)  # Of random clusters. Those that are asked about a drain are timed, one at a time.


def measure(folder: Path) -> None:
    heading("What if, beside a real drain whose pods stop and start at once")
    clusters = [each for each in map(DisruptedCluster, SEEDS) if not each.question.lose and each.question.surge is None]
    real, reading, answering = [], [], []
    with cases.built(clusters, folder) as (plane, kubeconfig):
        for cluster in clusters:
            began = time.perf_counter()
            usage = cases.read(kubeconfig)
            read = time.perf_counter()
            answer = what_if(usage, cluster.question)
            answered = time.perf_counter()
            if not answer.survives or not answer.displaced:
                continue  # A drain that hangs has no time.
            operation = Operation(plane, cluster.question)
            with closing(operation):
                while operation.advance():
                    plane.step()
                    time.sleep(0.05)
            real.append(time.perf_counter() - answered)
            reading.append(answered - began)
            answering.append(answered - read)
            plane.run_until_quiet()
    show(f"kubectl drain, median of {len(real)} drains", f"{statistics.median(real):7.3f} s")
    for what, ours in (("Reading the cluster, and our answer", reading), ("Our answer alone", answering)):
        ratio = statistics.median(theirs / own for theirs, own in zip(real, ours, strict=True))
        show(what, f"{statistics.median(ours):7.3f} s, {ratio:,.0f} times as fast")

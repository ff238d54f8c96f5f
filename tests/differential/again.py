"""Applies recorded cases again, to exact copies of their clusters, to tell fit's mistakes from chance.

The best that any answer can do is to name a case's commonest outcome. Where the recorded run had another one, that
answer misses too.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import yaml

from tests.differential.cases import Case
from tests.differential.clusters import shared_objects
from tests.differential.injector import Injector
from tests.differential.outcomes import apply_and_count
from tests.differential.plane import KUBERNETES, Lab

BATCH = 100


def apply_again(cases, folder):
    """The outcomes on one new control plane. The cases must agree on whether there is a default priority."""
    with Lab(folder, KUBERNETES) as lab:
        plane = lab.plane("cluster")
        for item in shared_objects(default_priority=_has_default_priority(cases[0])):
            plane.api.create(item)
        plane.restore(pair for case in cases for pair in case.own_objects())
        with Injector(plane), plane.working():
            plane.run_until_quiet()
            return apply_and_count(plane, [list(yaml.safe_load_all(case.manifest)) for case in cases])


def _has_default_priority(case):
    return any(msgspec.json.decode(each).get("globalDefault") for each in case.objects["priorityclasses"])


def _more_outcomes(cases):
    for default_priority in (False, True):
        alike = [each for each in cases if _has_default_priority(each) == default_priority]
        for start in range(0, len(alike), BATCH):
            batch = alike[start : start + BATCH]
            with tempfile.TemporaryDirectory() as folder:
                yield from zip(batch, apply_again(batch, Path(folder)), strict=True)


def _told(real):
    return "all" if real["verdict"] else real["replicas"]


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("folder", type=Path, help="of recorded cases, of which those that fit missed are applied")
    parser.add_argument("--times", type=int, default=10)
    args = parser.parse_args()
    results = [Case.load(path).replay() for path in sorted(args.folder.rglob("*.json.gz"))]
    missed = [each for each in results if each.grade != "equal"]
    seen = defaultdict(Counter)
    for _ in range(args.times):
        for case, real in _more_outcomes([each.case for each in missed]):
            seen[case.seed][_told(real)] += 1
    varying = rare = 0
    for result in missed:
        counts, first = seen[result.case.seed], _told(result.case.real)
        print(f"{result} Then, by the pods that ran: {dict(counts.most_common())}")
        varying += counts.keys() != {first}
        rare += counts[first] < max(counts.values())
    print(f"Fit missed {len(missed)} of {len(results)} cases. In {varying} of them the real outcome varies.")
    print(f"The commonest outcome misses {rare} of them too, and so equals at most {1 - rare / len(results):.1%}.")


if __name__ == "__main__":
    main()

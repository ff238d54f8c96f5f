"""Applies each recorded case again, to an exact copy of its cluster, to see how often chance decides the outcome.

Where the two outcomes differ, any answer misses at least one of them. So no answer can be right more often than
100% less half of that share.
"""

import argparse
import tempfile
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


def _second_outcomes(cases):
    for default_priority in (False, True):
        alike = [each for each in cases if _has_default_priority(each) == default_priority]
        for start in range(0, len(alike), BATCH):
            batch = alike[start : start + BATCH]
            with tempfile.TemporaryDirectory() as folder:
                yield from zip(batch, apply_again(batch, Path(folder)), strict=True)


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("folder", type=Path, help="of recorded cases")
    cases = [Case.load(path) for path in sorted(parser.parse_args().folder.rglob("*.json.gz"))]
    verdicts = outcomes = 0
    for case, second in _second_outcomes(cases):
        both = [(each["verdict"], each["replicas"]) for each in (case.real, second)]
        if both[0] != both[1]:
            print(f"{case.seed}: first {both[0]}, then {both[1]}", flush=True)
            outcomes += 1
            verdicts += case.real["verdict"] != second["verdict"]
    print(f"The two runs differ in {outcomes} of {len(cases)} cases, and in {verdicts} of those in the verdict.")
    print(f"No answer could equal more than {1 - outcomes / len(cases) / 2:.1%} of these runs.")


if __name__ == "__main__":
    main()

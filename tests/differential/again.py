"""Applies each recorded case that fit gets wrong again, to the very same cluster, to see if chance decides it."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import msgspec
import yaml

from tests.differential.cases import Case
from tests.differential.clusters import shared_objects
from tests.differential.injector import Injector
from tests.differential.outcomes import apply_and_count
from tests.differential.plane import KUBERNETES, Lab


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


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("folder", type=Path, help="of recorded cases")
    parser.add_argument("--times", type=int, default=3)
    args = parser.parse_args()
    results = (Case.load(path).replay() for path in sorted(args.folder.rglob("*.json.gz")))
    missed = [each for each in results if each.grade != "equal"]
    outcomes = {each.case.seed: [each.case.real] for each in missed}
    for default_priority in (False, True):
        cases = [each.case for each in missed if _has_default_priority(each.case) == default_priority]
        for _ in range(args.times if cases else 0):
            with tempfile.TemporaryDirectory() as folder:
                for case, real in zip(cases, apply_again(cases, Path(folder)), strict=True):
                    outcomes[case.seed].append(real)
    grades, varied = Counter(), Counter()
    for each in missed:
        seen = [(real["verdict"], real["replicas"]) for real in outcomes[each.case.seed]]
        print(f"{each} In turn: {seen}")
        grades[each.grade] += 1
        varied[each.grade] += len(set(seen)) > 1
    for grade, count in grades.items():
        print(f"{grade}: the control plane disagreed with itself in {varied[grade]} of {count}.")


if __name__ == "__main__":
    main()

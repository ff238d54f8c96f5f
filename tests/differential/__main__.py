"""The long run of the fit test. It exits with 1 on a false yes, under 99% equal answers, or over 1% null."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec
import yaml

from tests.differential import cases
from tests.differential.plane import KUBERNETES

BATCH = 100  # Cases on one control plane.


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="ask, apply and count on real control planes")
    run.add_argument("--cases", type=int, default=1000)
    run.add_argument("--seed", type=int, default=0, help="of the first case")
    run.add_argument("--record", type=Path, metavar="FOLDER", help="keep each case there")
    run.set_defaults(results=_run)
    replay = commands.add_parser("replay", help="ask recorded cases again, with no control plane")
    replay.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="a recorded case, or a folder of them")
    replay.add_argument("--show", action="store_true", help="print each manifest, answer and outcome")
    replay.set_defaults(results=_replay)
    args = parser.parse_args()

    grades, verdicts = Counter(), Counter()
    for result in args.results(args):
        grades[result.grade] += 1
        verdicts[result.case.real["verdict"]] += 1
        if result.grade != "equal":
            print(result, flush=True)
    total = grades.total()
    print(f"{total} cases, of which {verdicts[True]} really ran in full.")
    for grade in ("equal", "null", "wrong count", "false no", "false yes"):
        print(f"{grade:>12}: {grades[grade]:>5} {grades[grade] / total:7.1%}")
    return grades["false yes"] > 0 or grades["equal"] < 0.99 * total


def _run(args):
    seeds = range(args.seed, args.seed + args.cases)
    for start in range(0, len(seeds), BATCH):
        batch, began = seeds[start : start + BATCH], time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            results = cases.run(batch, Path(folder))
        print(f"Seeds {batch[0]} to {batch[-1]} on {KUBERNETES} took {time.monotonic() - began:.0f} s.", flush=True)
        for result in results:
            if args.record:
                result.case.save(args.record)
            yield result


def _replay(args):
    for path in args.paths:
        for file in sorted(path.rglob("*.json.gz")) if path.is_dir() else [path]:
            result = cases.Case.load(file).replay()
            if args.show:
                print(result.case.manifest)
                both = {"answer": msgspec.json.decode(msgspec.json.encode(result.answer)), "real": result.case.real}
                print(yaml.dump(both, sort_keys=False, width=200))
            yield result


if __name__ == "__main__":
    sys.exit(main())

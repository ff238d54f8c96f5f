"""The command line that the long runs of fit's and what-if's tests share."""

import argparse
import tempfile
import time
from pathlib import Path

import msgspec
import yaml

from tests.differential.plane import KUBERNETES


def results(cases, description, *, count, batch):
    """Of the cases that the command line names. `cases` is the module that runs them, `batch` to a control plane."""
    parser = argparse.ArgumentParser(prog=f"python -m {cases.__package__}", description=description)
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="ask, and then see what real control planes do")
    run.add_argument("--cases", type=int, default=count)
    run.add_argument("--seed", type=int, default=0, help="of the first case")
    run.add_argument("--record", type=Path, metavar="FOLDER", help="keep each case there")
    run.set_defaults(results=_run, batch=batch)
    replay = commands.add_parser("replay", help="ask recorded cases again, with no control plane")
    replay.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="a recorded case, or a folder of them")
    replay.add_argument("--show", action="store_true", help="print each question, answer and outcome")
    replay.set_defaults(results=_replay)
    args = parser.parse_args()
    for result in args.results(cases, args):
        if result.grade != "equal":
            print(result, flush=True)
        yield result


def show_grades(grades, names):
    for grade in names:
        print(f"{grade:>13}: {grades[grade]:>5} {grades[grade] / grades.total():7.1%}")


def _run(cases, args):
    seeds = range(args.seed, args.seed + args.cases)
    for start in range(0, len(seeds), args.batch):
        batch, began = seeds[start : start + args.batch], time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            results = cases.run(batch, Path(folder))
        print(f"Seeds {batch[0]} to {batch[-1]} on {KUBERNETES} took {time.monotonic() - began:.0f} s.", flush=True)
        for result in results:
            if args.record:
                result.case.save(args.record)
            yield result


def _replay(cases, args):
    for path in args.paths:
        for file in sorted(path.rglob("*.json.gz")) if path.is_dir() else [path]:
            result = cases.Case.load(file).replay()
            if args.show:
                print(result.case.asked)
                both = {"answer": msgspec.json.decode(msgspec.json.encode(result.answer)), "real": result.case.real}
                print(yaml.dump(both, sort_keys=False, width=200))
            yield result

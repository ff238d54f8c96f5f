"""`make bench`: every figure in docs/performance.md. It talks only to servers that it starts on loopback."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    clutter,
    devices,
    fit,
    fleet,
    manifests,
    overload,
    queues,
    real,
    real_drain,
    scale,
    shapes,
    what_if,
    year,
)
from tests.support.lab import Lab
from tests.support.services import Postgres, Redis

PARTS = (
    "real",
    "poll",
    "clutter",
    "queues",
    "thousand",
    "report",
    "starved",
    "shapes",
    "fit",
    "what-if",
    "devices",
    "drain",
    "manifests",
    "answers",
    "year",
    "others",
    "overload",
    "running",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated (default: all)")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--minutes", type=float, default=30, help="how long the `running` part watches")
    parser.add_argument(
        "--seconds", type=float, default=60, help="how long each load of `overload` and `starved` lasts"
    )
    parser.add_argument("--clusters", type=int, default=1000, help="for `thousand` and `report`")
    parser.add_argument("--nodes", type=int, default=3, help="in each of those clusters")
    parser.add_argument("--share", type=float, default=1 / 6, help="of one core, for `starved`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres, Redis() as redis:
        for part in args.only or PARTS:
            folder = Path(tempfile.mkdtemp(dir=name))
            with Lab(folder / "lab") as lab:
                match part:
                    case "real":
                        real.measure(lab, folder, args.repeats)
                    case "poll":
                        real.later_polls(lab, folder, args.repeats, postgres.new_database)
                    case "clutter":
                        clutter.measure(lab, folder, args.repeats)
                    case "queues":
                        queues.measure(lab, folder, args.repeats)
                    case "thousand":
                        scale.thousand(lab, folder, args.clusters, args.nodes)
                    case "report":
                        scale.report(lab, folder, args.clusters, args.nodes)
                    case "starved":
                        scale.starved(lab, folder, args.share, args.seconds)
                    case "shapes":
                        shapes.measure(lab, folder, args.repeats)
                    case "fit":
                        fit.measure(lab, folder)
                    case "drain":
                        real_drain.measure(folder)
                    case "what-if":
                        what_if.measure()
                    case "devices":
                        devices.measure(folder)
                    case "manifests":
                        manifests.measure(lab, folder, args.repeats)
                    case "answers":
                        fleet.answers(lab, folder, {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url})
                    case "year":
                        shared = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
                        year.measure(folder, {"SQLite": {}, "PostgreSQL": shared})
                    case "others":
                        fleet.other_fleets(lab, folder)
                    case "overload":
                        shared = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
                        overload.measure(lab, folder, args.seconds, shared)
                    case "running":
                        fleet.running_cost(lab, folder, args.minutes)


if __name__ == "__main__":
    main()

"""The `schedwatch` command.

Each subcommand is a module here with `add_arguments(parser)` and `run(args) -> int`. Only the one that is called is
imported, so that those which need no database never load Django.
"""

import argparse
import gc
import os
import sys
from importlib import import_module

COMMANDS = {
    "up": "Run everything on this machine: web, beat and a worker",
    "report": "Look at the clusters once and print what we see",
    "fit": "Say which clusters would take a workload",
    "check": "Show what we may do in each cluster, and how to grant the rest",
    "token": "Print a new API token for a user",
    "signin-link": "Print a link that signs an admin in once",
    "untaint": "Stop tainting and remove every taint of ours",
    "backup": "Copy the SQLite database into a file, also while it is in use",
    "restore": "Fill an empty database from a backup, or move from SQLite to PostgreSQL",
    "web": "Serve the pages and the API",
    "worker": "Watch and act on a share of the clusters",
    "beat": "Send each worker its polls",
}
# At Python's default of 700, a large page sets off full collections, and each one walks every mirror.
GC_THRESHOLD = 20_000


class UsageError(Exception):
    """Something the user can put right. Printed without a traceback."""


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if _belongs_to_django(command):
        import_module("django.core.management").execute_from_command_line()
        return

    parser = argparse.ArgumentParser(
        prog="schedwatch",
        description="Scheduling health for a fleet of Kubernetes clusters.",
        epilog="Django's commands, such as `migrate` and `check --deploy`, work too.",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary}.")
        if name == command:
            module = import_module(f"dashboard.cli.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    args = parser.parse_args(sys.argv[1:] or ["--help"])
    gc.set_threshold(GC_THRESHOLD)
    try:
        sys.exit(args.run(args))
    except UsageError as error:
        parser.exit(2, f"schedwatch: {error}\n")
    except KeyboardInterrupt:
        sys.exit(130)


def _belongs_to_django(command: str) -> bool:
    return (command not in COMMANDS and not command.startswith("-")) or (command == "check" and "--deploy" in sys.argv)

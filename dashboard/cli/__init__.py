"""The `schedwatch` command.

Each subcommand is a module here with `add_arguments(parser)` and `run(args) -> int`. Only the one that is called is
imported, so that those which need no database never load Django.
"""

import argparse
import gc
import os
import signal
import sys
from importlib import import_module

from scheduling.kube.errors import OutOfResources

COMMANDS = {
    "up": "Run everything on this machine: web, beat and a worker",
    "report": "Look at the clusters once and print what we see",
    "fit": "Say which clusters would take a workload",
    "what-if": "Simulate a drain, an upgrade, or the loss of nodes or of a cluster",
    "check": "Show what we may do in each cluster, and how to grant the rest",
    "policy": "Export the policy as a file, compare a file with it, or apply one",
    "token": "Print a new API token for a user",
    "signin-link": "Print a link that signs someone in once",
    "untaint": "Stop tainting and remove every taint of ours",
    "backup": "Copy the SQLite database into a file, also while it is in use",
    "restore": "Fill an empty database from a backup, or move from SQLite to PostgreSQL",
    "web": "Serve the pages and the API",
    "worker": "Watch and act on a share of the clusters",
    "beat": "Send each worker its polls",
}
# At Python's default of 700, a large page sets off full collections, and each one walks every cache.
GC_THRESHOLD = 20_000
OUT_OF_RESOURCES = 4  # An exit status of its own: 1 and 3 are verdicts on clusters.


class UsageError(Exception):
    """Something the user can put right. Printed without a traceback."""


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    arguments = sys.argv[1:] or ["help"]
    if arguments[0] == "help":
        arguments = [*arguments[1:2], "--help"]
    elif arguments[0] == "version":
        arguments = ["--version"]
    gc.set_threshold(GC_THRESHOLD)  # Before the command's imports, which would set off many too.
    if _belongs_to_django(arguments):
        import_module("django.core.management").execute_from_command_line([sys.argv[0], *arguments])
        return

    args = _parse(arguments)
    try:
        status = args.run(args)
        sys.stdout.flush()
    except UsageError as error:
        print(f"schedwatch: {error}", file=sys.stderr)
        status = 2
    except (OutOfResources, MemoryError) as error:
        print(f"schedwatch: {str(error) or OutOfResources('memory')}", file=sys.stderr)
        status = OUT_OF_RESOURCES
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        status = 128 + signal.SIGPIPE
    except OSError as error:  # Such as a full disk. Python's own status for it, 1, would read as a verdict.
        _discard_output()
        print(f"schedwatch: {error}", file=sys.stderr)
        status = 2
    except import_module("django.db").DatabaseError as error:  # Imported only if an error gets this far.
        cause = import_module("dashboard.cli.database").describe_error(error)
        print(f"schedwatch: Cannot use the database: {cause}", file=sys.stderr)
        status = 2
    gc.freeze()  # Python collects once more as it exits, which takes a tenth of a short command's time.
    sys.exit(status)


def _discard_output() -> None:
    """Python flushes once more as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _belongs_to_django(arguments: list[str]) -> bool:
    command = arguments[0]
    if command in COMMANDS or command.startswith("-"):
        return command == "check" and "--deploy" in arguments
    import_module("django").setup()
    return command in import_module("django.core.management").get_commands()


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="schedwatch",
        description="Scheduling health for a fleet of Kubernetes clusters.",
        epilog="Django's commands, such as `migrate` and `check --deploy`, work too.",
    )
    if arguments[0] == "--version":  # Looking it up would slow every other command.
        print(f"schedwatch {import_module('importlib.metadata').version('schedwatch')}")
        parser.exit()
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    called = parser
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary}.")
        if name == arguments[0]:
            module = import_module(f"dashboard.cli.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
            called = subparser
    args, unknown = parser.parse_known_args(arguments)
    if unknown:  # With the usage of the command, where argparse would give the program's.
        called.error(f"unrecognized arguments: {' '.join(unknown)}")
    if called is parser:
        parser.error("the command comes first")
    return args

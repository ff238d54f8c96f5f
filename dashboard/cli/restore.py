"""`schedwatch restore`: fills an empty database from a backup, and keeps Schedwatch from acting on the past."""

import argparse
import sys
from pathlib import Path

from django.db import transaction

from dashboard.backups import BackupError
from dashboard.cli import UsageError, contexts
from dashboard.cli.database import open_database

RESTORED = """\
Restored. Writes are paused, and cleanup stays off for an hour.
Whatever was changed after the backup is undone. Check the modes, overrides, users and tokens, then resume writes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", metavar="FILE", nargs="?", help="made by `schedwatch backup`, or - for standard input")
    source.add_argument(
        "--in-place", action="store_true", help="the data is already back, by pg_restore or from a snapshot"
    )
    parser.add_argument(
        "--move",
        action="store_true",
        help="Schedwatch was stopped for the backup and has not run since: change no row and pause nothing",
    )


def run(args: argparse.Namespace) -> int:
    if args.move and args.in_place:
        raise UsageError("--move needs a FILE.")
    open_database(migrate=True)
    from dashboard.backups import after_restore, copying

    if args.in_place:
        if copying.is_empty():
            raise UsageError("The database is empty: no backup was put into it.")
        after_restore.pause_writes()
    else:
        _fill(args.file, move=args.move)
    print("Moved every row. Do not start Schedwatch on the old database again." if args.move else RESTORED)
    return 0


def _fill(file: str, *, move: bool) -> None:
    from dashboard.backups import after_restore, copying, reading

    try:
        with (
            sys.stdin.buffer if file == "-" else Path(file).expanduser().open("rb") as stream,
            reading.opened(stream) as backup,
            transaction.atomic(),
        ):
            if move and reading.was_running(backup):
                raise BackupError(
                    "Schedwatch was still running, or had not shut down cleanly. Stop it, then back up again."
                )
            copying.copy_rows(backup)
            if not move:
                after_restore.pause_writes()
    except (OSError, BackupError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        source = "standard input" if file == "-" else file
        raise UsageError(contexts.printable(f"Nothing was restored from {source}: {cause}")) from error

"""`schedwatch policy`: the policy as a file. It works on the database, and the workers follow with their next polls."""

import argparse
import getpass
import sys
from pathlib import Path

import msgspec
from django.core.exceptions import ValidationError

from dashboard.cli import UsageError, contexts
from dashboard.cli.database import open_database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    actions.add_parser("export", help="print the stored policy as a file")
    diff = actions.add_parser("diff", help="show what a file would change, and which clusters would begin to write")
    apply = actions.add_parser("apply", help="make a file the policy: all of it, or on any error none")
    for each in (diff, apply):
        each.add_argument("file", metavar="FILE", help="YAML or JSON, or - for standard input")
        each.add_argument("--json", action="store_true", help="print the changes as JSON")
        each.add_argument("--keep-pause", action="store_true", help="never end a pause, whatever the file says")
    diff.add_argument("--exit-code", action="store_true", help="exit with 1 if anything would change")
    apply.add_argument("--reason", metavar="TEXT", default="", help="for the history, such as a commit's id")
    apply.add_argument("--digest", metavar="TEXT", help="from `diff --json`: apply only if the changes are still those")


def run(args: argparse.Namespace) -> int:
    open_database()
    from dashboard.services.limits import MAX_REASON_LENGTH
    from dashboard.services.policy_file.applying import diff_policy, store_policy
    from dashboard.services.policy_file.document import export_policy
    from dashboard.services.policy_file.values import MAX_BYTES

    if args.action == "export":
        sys.stdout.buffer.write(export_policy().encode())
        return 0
    if args.action == "apply" and (len(args.reason) > MAX_REASON_LENGTH or not args.reason.isprintable()):
        raise UsageError(f"--reason takes one line of at most {MAX_REASON_LENGTH} characters.")
    source = "standard input" if args.file == "-" else args.file
    try:
        with sys.stdin.buffer if args.file == "-" else Path(args.file).expanduser().open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if args.action == "diff":
            diff = diff_policy(data, keep_pause=args.keep_pause)
        else:
            actor = f"{getpass.getuser()} (command line)"
            diff = store_policy(data, actor=actor, reason=args.reason, digest=args.digest, keep_pause=args.keep_pause)
    except (OSError, ValidationError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else " ".join(error.messages)
        raise UsageError(contexts.printable(f"{source}: {cause} Nothing was changed.")) from None

    if args.json:
        print(msgspec.json.format(msgspec.json.encode(diff)).decode())
    else:
        print(*map(contexts.printable, str(diff).split("\n")), sep="\n")
        if args.action == "apply" and diff.changed:
            print("\nApplied.")
    return int(args.action == "diff" and args.exit_code and diff.changed)

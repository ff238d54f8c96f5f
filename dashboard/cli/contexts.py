"""The options with which commands choose their clusters."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dashboard.cli import UsageError
from scheduling.kube.config.kubeconfig import Catalog, Context, Listing
from scheduling.rules.text import first_few

HOW_TO_CONNECT = (
    "Pass --kubeconfig PATH, set KUBECONFIG or create ~/.kube/config: each context is a cluster.\n"
    "To look around without a cluster, run `schedwatch up --demo`."
)


def add_arguments(parser: argparse.ArgumentParser, context_help: str = "") -> None:
    parser.add_argument(
        "--kubeconfig",
        action="append",
        default=[],
        metavar="PATH",
        help="a kubeconfig, or a folder of them; may be repeated "
        "(default: KUBECONFIG, else ~/.kube/config, else the pod's service account)",
    )
    parser.add_argument(
        "--context",
        action="append",
        default=[],
        metavar="NAME",
        help=context_help
        or "a context's name, or a pattern such as 'prod-*'; may be repeated (default: every context)",
    )


def add_timeout(parser: argparse.ArgumentParser, default: int) -> None:
    meaning = "give up on a cluster that takes longer to read (default: %(default)s)"
    parser.add_argument("--timeout", type=_seconds, default=default, metavar="SECONDS", help=meaning)


def _seconds(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 3600:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 1 to 3600")
    return int(text)


def catalog(args: argparse.Namespace) -> Catalog:
    """The chosen clusters, of which there is at least one."""
    return _opened(args, args.context)[0]


def _opened(args: argparse.Namespace, patterns: list[str]) -> tuple[Catalog, Listing]:
    if "" in args.kubeconfig:
        # Usually an unset shell variable. Falling back to the default would reach clusters that nobody chose.
        raise UsageError("--kubeconfig is empty")
    chosen = Catalog(args.kubeconfig, patterns)
    listing = chosen.read()
    problems = [printable(problem) for problem in listing.problems]
    if not listing.contexts:
        advice = [] if args.kubeconfig or patterns else [HOW_TO_CONNECT]
        if listing.not_chosen:
            advice = [printable(f"Choose from {first_few(listing.not_chosen, 10)}.")]
        raise UsageError("\n".join((problems or ["found no cluster"]) + advice))
    for problem in problems:
        print(f"schedwatch: {problem}", file=sys.stderr)
    return chosen, listing


class Choice(NamedTuple):
    contexts: list[Context]
    whole: bool  # False if every context was asked for, and a kubeconfig's problem may hide some.


def choose(args: argparse.Namespace, option: str = "context") -> Choice:
    """For a command that looks once. Unlike a server, it cannot wait for a context to appear."""
    patterns = getattr(args, option.replace("-", "_"))
    _, listing = _opened(args, patterns)
    if listing.unmatched:
        raise UsageError(f"Each --{option} must match. `schedwatch check` lists the contexts.")
    return Choice(list(listing.contexts.values()), whole=bool(patterns) or not listing.problems)


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    """Gives a function that counts one cluster as read. Only a terminal sees the count, and it is erased at the end."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = ("Reading clusters", BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey, and those that it cannot show."""
    encoding = sys.stdout.encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)

"""The files that a command's manifest is in, chosen as `kubectl apply -f` chooses them."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from dashboard.cli import UsageError, contexts
from scheduling.manifests.documents import ManifestError
from scheduling.manifests.sources import MAX_BYTES, Source, too_large
from scheduling.manifests.validation.names import DNS_LABEL
from scheduling.manifests.workloads import Manifest, read_manifest

_SUFFIXES = (".yaml", ".yml", ".json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "a manifest in YAML or JSON, a folder of them, or - for standard input"
    parser.add_argument("files", nargs="*", metavar="FILE", help=meaning)
    parser.add_argument("-f", "--filename", action="append", default=[], metavar="FILE", help="the same, as in kubectl")
    parser.add_argument("-R", "--recursive", action="store_true", help="also read the folders inside a folder")
    meaning = "for objects that name none (default: each context's namespace, as in kubectl)"
    parser.add_argument("-n", "--namespace", type=_namespace, help=meaning)


def read(args: argparse.Namespace, *, on_top: bool) -> Callable[[str], Manifest]:
    """Gives the manifest as it would be applied through a context with this namespace. Bad input is refused at once."""
    if not (names := [*args.filename, *args.files]):
        raise UsageError("Give a manifest's file or folder, or - for standard input.")
    with _as_usage_errors():
        sources = list(_sources(names, recursive=args.recursive))

    @cache
    def parse(namespace: str) -> Manifest:
        with _as_usage_errors():
            return read_manifest(sources, namespace=args.namespace or "", context_namespace=namespace, on_top=on_top)

    plain = parse("default")
    return (lambda _: plain) if args.namespace else parse


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(contexts.printable(f"{error.filename or 'standard input'}: {error.strerror}")) from error
    except ManifestError as error:
        raise UsageError(contexts.printable(str(error))) from error


def _namespace(text: str) -> str:
    if problem := DNS_LABEL.problem(text):
        raise argparse.ArgumentTypeError(problem)
    return text


def _sources(names: list[str], *, recursive: bool) -> Iterator[Source]:
    left = MAX_BYTES
    for name in dict.fromkeys(names):
        for path in [None] if name == "-" else _files(name, recursive=recursive):
            with path.open("rb") if path else sys.stdin.buffer as file:
                data = file.read(left + 1)
            if (left := left - len(data)) < 0:
                raise ManifestError(too_large(MAX_BYTES))
            yield Source(data, str(path or "standard input"))


def _files(name: str, *, recursive: bool) -> list[Path]:
    if not name:  # Usually an unset shell variable, and a path would take it for the current folder.
        raise ManifestError("The name of a file is empty.")
    if name.startswith(("http://", "https://")):
        raise ManifestError(f"Schedwatch does not download manifests. Use: curl -fsSL {name} | schedwatch fit -")
    if not (path := Path(name)).is_dir():
        return [path]
    inside = path.rglob("*") if recursive else path.iterdir()
    if files := sorted(each for each in inside if each.suffix in _SUFFIXES and not each.is_dir()):
        return files
    advice = "" if recursive else " To look in its folders too, add -R."
    raise ManifestError(f"{name}: this folder has no .yaml, .yml or .json file.{advice}")

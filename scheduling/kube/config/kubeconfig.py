"""Which clusters there are: the contexts of every kubeconfig that we were given, followed as the files change."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from scheduling.kube.config.configfile import ConfigFile, Unusable
from scheduling.kube.config.context import Context, make_context
from scheduling.kube.config.entries import Cluster, ContextEntry, E, User
from scheduling.rules.matching import IN_CLUSTER

__all__ = ["Catalog", "Context", "Listing"]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MAX_FOLDER_FILES = 2000
_LEFTOVERS = ("~", ".bak", ".lock", ".orig", ".swp", ".tmp")


@dataclass(frozen=True, slots=True)
class Listing:
    contexts: dict[str, Context]
    problems: list[str]
    unmatched: tuple[str, ...] = ()  # Patterns that chose no context. Each is among the problems too.
    not_chosen: tuple[str, ...] = ()  # The names of the contexts that the patterns leave out.


class Catalog:
    def __init__(self, paths: Sequence[str] = (), patterns: Sequence[str] = ()) -> None:
        given = _split(paths)
        self._paths = given or _split([os.environ.get("KUBECONFIG", "")])
        # kubectl passes over files in KUBECONFIG that do not exist.
        self._must_exist = bool(given)
        self._patterns = tuple(patterns)
        self._lock = threading.Lock()
        self._files: dict[Path, ConfigFile] = {}
        self._found: _Found | None = None
        self._listing = Listing({}, [])

    def read(self) -> Listing:
        """Cheap while nothing changes. Never raises, and runs no plugin."""
        with self._lock:
            found = self._find()
            self._files = {path: self._files.get(path) or ConfigFile(path) for path in found.files}
            changes = [file.refresh() for file in self._files.values()]
            if any(changes) or found != self._found:
                self._found, self._listing = found, self._list(found)
            return replace(self._listing, contexts=dict(self._listing.contexts), problems=list(self._listing.problems))

    def _find(self) -> "_Found":
        found = _Found([], set(), [])
        for path in self._paths or _split(["~/.kube/config"]):
            try:
                if path.is_dir():
                    found.files.extend(_folder_files(path))
                elif self._must_exist or path.exists():
                    found.files.append(path)
                    found.named.add(path)
            except (OSError, Unusable) as error:
                cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
                found.problems.append(str(cause))
                # A folder that we cannot list still holds its clusters.
                found.files.extend(known for known in self._files if known.is_relative_to(path))
        return found

    def _list(self, found: "_Found") -> Listing:
        files = list(self._files.values())
        # Files in a folder are strangers: one's user must never be sent to another's server.
        lenders = [file for file in files if file.path in found.named]
        companions = {path for file in files for path in file.contents.files}
        contexts: dict[str, Context] = {}
        problems = list(found.problems)
        for file in files:
            if file.problem and str(file.path) not in companions:
                problems.append(file.problem)
            problems.extend(f"{file.path}: {note}" for note in file.contents.notes)
            scope = [file, *lenders] if file.path in found.named else [file]
            for name, entry in file.contents.contexts.items():
                _add(_resolve(name, entry, scope), contexts, problems)
        # Only now, so that a file's breaking changes no context's name.
        broken = {str(file.path): file.problem for file in files if file.problem}
        contexts = {
            name: replace(each, problem=broken.get(each.source, each.problem)) for name, each in contexts.items()
        }
        if not self._paths and not contexts and not problems:
            contexts = _in_cluster()
        if not contexts and not problems:
            problems = [f"{path}: {_why_empty(path)}" for path in self._paths or self._files]
        return self._choose(contexts, problems)

    def _choose(self, contexts: dict[str, Context], problems: list[str]) -> Listing:
        if not self._patterns:
            return Listing(contexts, problems)
        chosen, unmatched = set(), []
        for pattern in self._patterns:
            names = [pattern] if pattern in contexts else [name for name in contexts if fnmatchcase(name, pattern)]
            if not names:
                unmatched.append(pattern)
                problems.append(f'no context matches "{pattern}"')
            chosen.update(names)
        kept = {name: context for name, context in contexts.items() if name in chosen}
        return Listing(kept, problems, tuple(unmatched), tuple(name for name in contexts if name not in chosen))


@dataclass(frozen=True, slots=True)
class _Found:
    files: list[Path]
    named: set[Path]  # Given one by one, not found in a folder.
    problems: list[str]


def _split(values: Sequence[str]) -> list[Path]:
    parts = [part for value in values for part in ([value] if os.path.lexists(value) else value.split(os.pathsep))]
    return [Path(os.path.expanduser(part)).absolute() for part in parts if part]  # noqa: PTH111 (Path's raises)


def _folder_files(folder: Path, *, descend: bool = True) -> Iterator[Path]:
    """The files in a folder and its subfolders, as each Secret is often mounted on its own."""
    with os.scandir(folder) as scan:
        entries = [each for each in scan if not each.name.startswith(".") and not each.name.endswith(_LEFTOVERS)]
    if len(entries) > MAX_FOLDER_FILES:
        raise Unusable(f"{folder}: holds more than {MAX_FOLDER_FILES:,} files")
    for entry in sorted(entries, key=lambda each: each.name):
        if entry.is_file():
            yield folder / entry.name
        elif descend and entry.is_dir() and entry.name != "lost+found":
            yield from _folder_files(folder / entry.name, descend=False)


def _why_empty(path: Path) -> str:
    return "holds no context" if os.path.lexists(path) else "no such file or directory"


def _resolve(name: str, entry: ContextEntry | Unusable, scope: list[ConfigFile]) -> Context:
    source = str(scope[0].path)
    try:
        if isinstance(entry, Unusable):
            raise Unusable(entry)
        cluster = _first("cluster", entry.cluster, [file.contents.clusters for file in scope])
        # A file that is cut short must not borrow another file's `admin` in place of its own.
        user_scope = scope[:1] if entry.user in scope[0].own_users else scope
        user = _first("user", entry.user, [file.contents.users for file in user_scope]) if entry.user else User()
    except Unusable as error:
        return Context(name, source=source, problem=f"{source}: {error}")
    return replace(make_context(name, source, cluster, user), namespace=entry.namespace or "default")


def _first(noun: str, name: str, tables: list[dict[str, E | Unusable]]) -> E:
    entry = next((table[name] for table in tables if name in table), Unusable(f'{noun} "{name}" is not defined'))
    if isinstance(entry, Unusable):
        raise Unusable(entry)
    return entry


def _add(context: Context, contexts: dict[str, Context], problems: list[str]) -> None:
    """Add a context. Every k3s file calls its own `default`, so a name that is taken gets the file's name added."""
    first = contexts.setdefault(context.name, context)
    if first == context:
        return
    source = Path(context.source)
    for suffix in (source.name, Path(source.parent.name, source.name), source):
        name = f"{context.name} ({suffix})"
        if name not in contexts:
            break
    contexts[name] = replace(context, name=name)
    problems.append(f'{source}: context "{context.name}" is also in {first.source}, so this one is called "{name}"')


def _in_cluster() -> dict[str, Context]:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port or not os.path.lexists(SERVICE_ACCOUNT / "token"):
        return {}
    cluster = Cluster(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    user = User(token_file=str(SERVICE_ACCOUNT / "token"))
    context = make_context(IN_CLUSTER, str(SERVICE_ACCOUNT), cluster, user)
    return {IN_CLUSTER: replace(context, namespace=_own_namespace() or "default")}


def _own_namespace() -> str:
    """That of the pod that we run in, found as kubectl finds it."""
    try:
        return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text(errors="replace").strip()
    except OSError:
        return ""

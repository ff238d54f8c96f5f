"""Builds the objects of a manifest from libyaml's events, one at a time, so that memory does not grow with its size.

`yaml.load` would take ten times as long, build every CRD, and read some values otherwise than kubectl does.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from math import isfinite
from typing import Any

import yaml
from yaml.events import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from scheduling.manifests.documents import Document, Field, LinedDict, LinedList, ManifestError
from scheduling.manifests.sources import Source, not_text, yaml_streams
from scheduling.rules.checkpoints import checkpoint

MAX_NESTING = 500  # Anywhere. libyaml slows down with each level.
# Past one of these, the rest of an object is not built. That is an error only if the object is needed.
MAX_DEPTH = 64
MAX_VALUES = 200_000  # With aliases written out.
MAX_ALIASED_VALUES = 2_000_000  # In the whole manifest.
CHARACTERS_PER_VALUE = 32  # A long text counts as several values, or aliases could make gigabytes of it.

# Most of a chart's bytes are in these, and only their syntax is checked.
_NEVER_READ = ("CustomResourceDefinition", "ConfigMap", "Secret", "ClusterRole", "Role")
_IDENTITY = ("apiVersion", "kind", "metadata")
HARD_TO_SEE = {
    b"\t": "a tab",
    "\u00a0".encode(): "a no-break space",
    b"```": "a Markdown fence",
    b"{{": "a template that is not rendered",
}
_CONSTANTS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)|(?P<whole>0x[0-9a-f]+|0o[0-7]+|0b[01]+|0|[1-9][0-9]*)"
    r"|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:e[-+]?[0-9]+)?)",
    re.IGNORECASE,
)
_MAX_NUMBER_LENGTH = 100
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


@dataclass(slots=True)
class Parsed:
    """A document, or an item of a list of objects."""

    field: Field
    # Keys that it gives twice with different values, each with its first value and its second line. The last one holds.
    repeated: dict[str, tuple[Any, int]]
    size: int = 0  # In values.
    excess: ManifestError | None = None  # The limit that it passed. Its fields are then incomplete.


class Parser:
    """Calls `take` with each object. At a limit it stops at once, if the object so far `is_needed`."""

    def __init__(self, take: Callable[[Parsed], None], is_needed: Callable[[dict[str, Any]], bool]) -> None:
        self._take, self._is_needed = take, is_needed
        self._aliased = 0

    def parse(self, source: Source) -> None:
        self._document = Document(source.name, 0)
        for self._first_line, data in yaml_streams(source):
            self._next: Callable[[], Any] = yaml.CBaseLoader(_Interruptible(data)).get_event
            try:
                self._documents()
            except yaml.MarkedYAMLError as error:
                raise self._syntax_error(error, data) from error
            except yaml.reader.ReaderError as error:
                line = self._first_line + data.count(b"\n", 0, error.position)
                raise not_text(source.name, line, "UTF-8", error.reason) from error
            except UnicodeDecodeError as error:  # It has no mark.
                cause = "a tag from here on has a % escape that is not UTF-8."
                raise self._document.error(self._first_line, "", cause) from error

    def _documents(self) -> None:
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                event = self._next()
                if type(event) is not ScalarEvent or _scalar(event) is not None:
                    self._document = Document(self._document.file, self._document.number + 1)
                    self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each with its size and its depth.
                    self._anchored = 0
                    self._anchors_lost = False
                    self._objects(event, "", 0, self._take)

    def _objects(self, event: Any, path: str, depth: int, take: Callable[[Parsed], None]) -> None:
        if depth >= MAX_DEPTH:
            raise self._error(event.start_mark, f"nesting is deeper than the limit of {MAX_DEPTH} levels.")
        if type(event) is SequenceStartEvent:
            index = 0
            while type(item := self._next()) is not SequenceEndEvent:
                self._objects(item, f"{path}[{index}]", depth + 1, take)
                index += 1
            return
        parsed = self._parsed = Parsed(Field(None, self._line(event), self._document, path), {})
        self._deepest = 0
        parsed.field.value = self._node(event, depth, is_object=True)
        if parsed.field or parsed.excess:
            take(parsed)

    def _items(self, start: Any, outer: LinedDict, depth: int, kindless: list[Parsed]) -> None:
        """The API server's own lists give the kind once, and it may come after the items."""
        parsed, held = self._parsed, 0

        def take(item: Parsed) -> None:
            nonlocal held
            if isinstance(item.field.value, dict) and "kind" not in item.field.value and held < MAX_VALUES:
                kindless.append(item)
                held += item.size
            else:
                self._take(item)

        self._objects(start, f"{parsed.field.path}.items".lstrip("."), depth + 1, take)
        self._parsed = parsed
        outer["items"] = []

    def _node(self, event: Any, depth: int, *, is_object: bool = False) -> Any:
        parsed, kind = self._parsed, type(event)
        if kind is AliasEvent:
            return self._alias(event, depth)
        before, deepest = parsed.size, self._deepest
        parsed.size += 1
        if before > MAX_VALUES:
            self._pass(event, f"with aliases written out, this object has more than {MAX_VALUES:,} values.")
        elif depth >= MAX_DEPTH:
            self._pass(event, f"nesting is deeper than the limit of {MAX_DEPTH} levels.")
        self._deepest = depth
        if kind is ScalarEvent:
            parsed.size += len(event.value) // CHARACTERS_PER_VALUE
            value = _scalar(event)
        elif parsed.excess and not is_object:
            self._skip(event, depth)
            value = None
        else:
            self._anchors.pop(event.anchor, None)
            value = (
                self._mapping(depth, is_object and not event.anchor) if kind is MappingStartEvent else self._list(depth)
            )
        if event.anchor:
            self._anchor(event.anchor, value, parsed.size - before, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _list(self, depth: int) -> LinedList:
        items = LinedList()
        items.lines = []
        while type(event := self._next()) is not SequenceEndEvent:
            if self._parsed.excess:
                self._skip(event, depth + 1)
            elif (value := self._node(event, depth + 1)) is not None:
                items.append(value)
                items.lines.append(self._line(event))
        return items

    def _mapping(self, depth: int, is_object: bool) -> LinedDict:
        own, parsed = LinedDict(), self._parsed
        own.lines = {}
        if is_object:
            parsed.field.value = own
        merged: list[LinedDict] = []
        kindless: list[Parsed] = []
        while type(event := self._next()) is not MappingEndEvent:
            key, child = self._key(event, depth), self._next()
            if is_object and key == "items" and type(child) is SequenceStartEvent:
                self._items(child, own, depth, kindless)
            elif (parsed.excess or (is_object and own.get("kind") in _NEVER_READ)) and not (
                is_object and key in _IDENTITY
            ):
                self._skip(child, depth + 1)
            elif key == "<<" and type(event) is ScalarEvent and event.implicit[0]:
                merged += self._to_merge(child, depth)
            else:
                value = self._node(child, depth + 1)
                if key in own and key not in parsed.repeated and not parsed.excess and own[key] != value:
                    parsed.repeated[key] = own[key], self._line(event)
                own[key], own.lines[key] = value, self._line(event)
        for part in merged:
            own.lines = part.lines | own.lines
            own.update({key: value for key, value in part.items() if key not in own})
        for key in [key for key, value in own.items() if value is None]:
            del own[key]
        for item in kindless:
            kind = own.get("kind")
            if isinstance(kind, str) and kind != "List":
                given = item.field.value
                implied = LinedDict({"apiVersion": own.get("apiVersion"), "kind": kind.removesuffix("List")} | given)
                item.field.value, implied.lines = implied, given.lines
            self._take(item)
        return own

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is ScalarEvent and not event.anchor:
            self._parsed.size += len(event.value) // CHARACTERS_PER_VALUE
            return event.value
        if type(event) not in (ScalarEvent, AliasEvent) or isinstance(key := self._node(event, depth), dict | list):
            raise self._error(event.start_mark, "a key must be text. If this is a template, render it first.")
        return str(key)

    def _to_merge(self, event: Any, depth: int) -> list[LinedDict]:
        value = self._node(event, depth)
        parts = [] if self._parsed.excess else value if isinstance(value, list) else [value]
        if not all(isinstance(part, dict) for part in parts):
            raise self._error(event.start_mark, "only mappings can be merged with `<<`.")
        return parts

    def _anchor(self, name: str, value: Any, size: int, depth: int) -> None:
        self._anchored += size
        if self._parsed.excess or self._anchored > MAX_VALUES:
            self._anchors.pop(name, None)
            self._anchors_lost = True
        else:
            self._anchors[name] = value, size, depth

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors and not self._anchors_lost:
            raise self._error(event.start_mark, f"the alias *{event.anchor:.40} has no complete anchor before it.")
        value, size, below = self._anchors.get(event.anchor, (None, MAX_VALUES + 1, 0))
        if self._parsed.size + size > MAX_VALUES:
            self._pass(event, f"with aliases written out, this object has more than {MAX_VALUES:,} values.")
        elif self._aliased + size > MAX_ALIASED_VALUES:
            self._pass(event, f"aliases stand for more values than the limit of {MAX_ALIASED_VALUES:,}.")
        elif depth + below >= MAX_DEPTH:
            self._pass(event, f"nesting is deeper than the limit of {MAX_DEPTH} levels.")
        else:
            self._parsed.size += size
            self._aliased += size
            self._deepest = max(self._deepest, depth + below)
            return value
        return None

    def _skip(self, event: Any, depth: int) -> None:
        """Pass over a value. In a List, a later item may use an anchor in it."""
        following, level, keeps_anchors = self._next, depth, bool(self._parsed.field.path)
        while True:
            kind = type(event)
            if kind is MappingEndEvent or kind is SequenceEndEvent:
                level -= 1
            elif keeps_anchors and event.anchor and kind is not AliasEvent and not self._parsed.excess:
                self._node(event, level)
            else:
                if event.anchor and kind is not AliasEvent:
                    self._anchors.pop(event.anchor, None)
                    self._anchors_lost = True
                if kind is MappingStartEvent or kind is SequenceStartEvent:
                    level += 1
                    if level > MAX_NESTING:
                        raise self._error(
                            event.start_mark, f"nesting is deeper than the limit of {MAX_NESTING} levels."
                        )
            if level == depth:
                return
            event = following()

    def _pass(self, event: Any, limit: str) -> None:
        parsed = self._parsed
        parsed.excess = parsed.excess or self._error(event.start_mark, limit)
        if parsed.field and self._is_needed(parsed.field.value):
            raise parsed.excess

    def _line(self, event: Any) -> int:
        return self._first_line + event.start_mark.line

    def _error(self, mark: Any, cause: str) -> ManifestError:
        return self._document.error(self._first_line + mark.line, f"column {mark.column + 1}", cause)

    def _syntax_error(self, error: yaml.MarkedYAMLError, data: bytes) -> ManifestError:
        mark: Any = error.problem_mark or error.context_mark
        if "nesting depth" in str(error.problem):  # Some builds of libyaml look ahead, and have a limit of their own.
            return self._error(mark, f"nesting is deeper than the limit of {MAX_NESTING} levels.")
        began = error.context_mark and f" ({error.context} from line {self._first_line + error.context_mark.line})"
        # What is hard to see, or comes along when text is copied from a web page.
        near = b"".join(islice(BytesIO(data), max(0, mark.line - 1), mark.line + 1))
        hint = "".join(f" There is {name} here." for text, name in HARD_TO_SEE.items() if text in near)
        if not hint and "<document start>" in str(error.problem):
            hint = " Put a line with `---` between objects."
        return self._error(mark, f"this is not valid YAML or JSON: {error.problem}{began or ''}.{hint}")


class _Interruptible(BytesIO):
    """libyaml asks for 16 KB at a time."""

    def read(self, size: int | None = -1, /) -> bytes:
        checkpoint()
        return super().read(size)


def _scalar(event: Any) -> Any:
    """As kubectl reads it: `y` is true, 1e3 and 3.0 are whole numbers, and 1:30 and dates are text."""
    text = event.value
    if not event.implicit[0] and event.tag not in _TYPED:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text[0] not in "0123456789+-." or len(text) > _MAX_NUMBER_LENGTH:
        return text
    if not (number := _NUMBER.fullmatch(text.replace("_", ""))):
        return text
    if number.lastgroup:
        return int(number[0], 8 if number["octal"] else 0)
    value = float(number[0])
    return int(value) if abs(value) < 2**53 and value.is_integer() else value if isfinite(value) else text

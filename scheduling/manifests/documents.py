"""Parses YAML or JSON into values that know their line and path, for error messages."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import yaml
from yaml.constructor import SafeConstructor

from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.yaml_limits import Excess, YamlLimitError, check_yaml_limits

MAX_BYTES = 2**20
MAX_DEPTH = 64
MAX_ALIASES = 1_000
MAX_VALUES = 200_000  # With aliases written out.
CHARACTERS_PER_VALUE = 32  # A long text counts as several values, or aliases could make gigabytes of it.

T = TypeVar("T")

# JSON spells an emoji as two escapes, which YAML refuses. No field that we read can hold one.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_HARD_TO_SEE = {
    b"\t": "a tab",
    "\u00a0".encode(): "a no-break space",
    b"```": "a Markdown fence",
    b"{{": "a template that is not rendered",
}
_MAX_NUMBER_LENGTH = 100
_TAG = "tag:yaml.org,2002:"
_TYPE_NAMES = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_TYPE_NAMES |= {"object": "a mapping", "array": "a list", "null": "nothing"}


class ManifestError(ValueError):
    """The message gives the place and the cause."""


@dataclass(frozen=True, slots=True)
class Field:
    """A value in a document. One that is absent or null has the value None, and the line of its nearest parent."""

    value: Any
    node: yaml.Node
    document: int
    path: str = ""

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        checkpoint()
        value = self.mapping().get(key)
        pairs = self.node.value if isinstance(self.node, yaml.MappingNode) else ()
        node = next((child for name, child in pairs if name.value == key), self.node)
        return Field(value, node, self.document, f"{self.path}.{key}" if self.path else key)

    def __iter__(self) -> Iterator["Field"]:
        """The items of a list, without nulls."""
        values = self.read(list, [])
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node] * len(values)
        kept = [node for node in nodes if node.tag != f"{_TAG}null"]
        for index, (value, node) in enumerate(zip(values, kept, strict=False)):
            yield Field(value, node, self.document, f"{self.path}[{index}]")

    def mapping(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else self.read(dict, {})

    def read(self, shape: type[T], default: T) -> T:
        return self.convert(shape) if self else default

    def with_value(self, value: Any) -> "Field":
        return Field(value, self.node, self.document, self.path)

    def convert(self, shape: type[T]) -> T:
        try:
            return msgspec.convert(self.value, shape)
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `$")
            raise self._at(where).error(_reworded(problem)) from error

    def error(self, cause: str) -> ManifestError:
        place = f"Line {self.node.start_mark.line + 1}, document {self.document}"
        return ManifestError(f"{place}, {self.path[:200]}: {cause}" if self.path else f"{place}: {cause}")

    def _at(self, where: str) -> "Field":
        field = self
        for key, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", where):
            if index == "...":  # msgspec does not say which entry of a mapping; ours hold text.
                key = next((name for name, value in field.value.items() if not isinstance(value, str)), "")
            field = field[key] if key else list(field)[int(index)] if index.isdigit() else field
        return field


def read_documents(data: bytes) -> list[Field]:
    """Each document that is not empty."""
    if len(data) > MAX_BYTES:
        raise ManifestError(f"The manifest is larger than the limit of {MAX_BYTES >> 20} MiB.")
    data = _SURROGATE.sub(rb"\\uFFFD", data)
    data = data.replace(b"\n" + BOM_UTF8, b"\n")  # Files that were joined each bring their own.
    try:
        _check_limits(data)
        nodes = [node for node in yaml.compose_all(data, yaml.CSafeLoader) if node.tag != f"{_TAG}null"]
        return [Field(_plain(node), node, number) for number, node in enumerate(nodes, 1)]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = " Put a line with `---` between objects." if "<document start>" in str(error.problem) else ""
        cause = f"this is not valid YAML or JSON: {error.problem}{began}.{_hint(data, mark) or hint}"
        raise _error(mark, cause) from error
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ManifestError(f"Line {line}: this is not text in UTF-8 ({error.reason}).") from error


def _check_limits(data: bytes) -> None:
    try:
        check_yaml_limits(
            data,
            max_depth=MAX_DEPTH,
            max_values=MAX_VALUES,
            max_aliases=MAX_ALIASES,
            characters_per_value=CHARACTERS_PER_VALUE,
        )
    except YamlLimitError as error:
        causes = {
            Excess.DEPTH: f"nesting is deeper than the limit of {MAX_DEPTH} levels.",
            Excess.ALIASES: f"there are more aliases than the limit of {MAX_ALIASES:,}.",
            Excess.VALUES: f"with aliases written out, the manifest has more than {MAX_VALUES:,} values.",
        }
        cause = causes.get(error.excess, f"the alias *{error.anchor!s:.40} has no complete anchor before it.")
        raise _error(error.mark, cause) from error


def _hint(data: bytes, mark: Any) -> str:
    """What is hard to see, or comes along when text is copied from a web page."""
    near = b"\n".join(data.splitlines()[max(0, mark.line - 1) : mark.line + 1])
    return "".join(f" There is {name} here." for text, name in _HARD_TO_SEE.items() if text in near)


def _plain(node: yaml.Node) -> Any:
    """Like `yaml.safe_load`, but a repeated key is an error, nulls are dropped and a date stays text."""
    checkpoint()
    if isinstance(node, yaml.MappingNode):
        return _mapping(node)
    if isinstance(node, yaml.SequenceNode):
        return [value for value in map(_plain, node.value) if value is not None]
    kind = node.tag.removeprefix(_TAG)
    # Kubernetes, unlike PyYAML, does not read 1:30 as ninety.
    if kind not in ("null", "bool", "int", "float") or ":" in node.value or len(node.value) > _MAX_NUMBER_LENGTH:
        return node.value
    try:
        value = SafeConstructor.yaml_constructors[node.tag](SafeConstructor(), node)
    except (ValueError, LookupError) as error:
        raise _error(node.start_mark, f"{node.value[:40]!r} cannot be read as {_TYPE_NAMES[kind]}.") from error
    # kubectl sends 3.0 as 3.
    return int(value) if kind == "float" and abs(value) < 2**31 and value.is_integer() else value


def _mapping(node: yaml.MappingNode) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, child in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _error(key.start_mark, "a key must be text. If this is a template, render it first.")
        if key.value in own:
            raise _error(key.start_mark, f"the key {key.value[:40]!r} appears twice. Is a `---` or a `-` missing?")
        value = _plain(child)
        if key.tag != f"{_TAG}merge":
            own[key.value] = value
            continue
        for part in value if isinstance(value, list) else [value]:
            if not isinstance(part, dict):
                raise _error(key.start_mark, "only mappings can be merged with `<<`.")
            merged = part | merged
    return {key: value for key, value in (merged | own).items() if value is not None}


def _error(mark: Any, cause: str) -> ManifestError:
    return ManifestError(f"Line {mark.line + 1}, column {mark.column + 1}: {cause}")


def _reworded(problem: str) -> str:
    """msgspec's complaint, in the words of someone who writes YAML."""
    if found := re.fullmatch(r"Expected `([^`]+)`, got `(\w+)`", problem):
        wanted = [name for name in found[1].split(" | ") if name != "null"]
        hint = " Put it in quotes." if wanted == ["str"] and found[2] in ("int", "float", "bool") else ""
        names = " or ".join(_TYPE_NAMES.get(name, name) for name in wanted)
        return f"expected {names}, found {_TYPE_NAMES.get(found[2], found[2])}.{hint}"
    return problem.replace("Object missing required field", "it needs the field") + "."

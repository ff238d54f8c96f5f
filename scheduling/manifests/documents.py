"""The values of a parsed manifest. Each knows its file, line and path, for error messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from scheduling.rules.checkpoints import checkpoint

T = TypeVar("T")

_TYPE_NAMES = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_TYPE_NAMES |= {"object": "a mapping", "array": "a list", "null": "nothing"}


class ManifestError(ValueError):
    """The message gives the place and the cause."""


class LinedDict(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class LinedList(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


@dataclass(frozen=True, slots=True)
class Document:
    file: str  # Empty for pasted text.
    number: int

    def error(self, line: int, where: str, cause: str) -> ManifestError:
        return ManifestError(f"{self.file and f'{self.file}: '}Line {line}{where and f', {where}'}: {cause}")


@dataclass(slots=True)
class Field:
    """A value in a document. One that is absent or null has the value None, and the line of its nearest parent."""

    value: Any
    line: int
    document: Document
    path: str = ""

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        checkpoint()
        value = self.mapping().get(key)
        line = self.value.lines.get(key, self.line) if isinstance(self.value, LinedDict) else self.line
        return Field(value, line, self.document, f"{self.path}.{key}" if self.path else key)

    def __iter__(self) -> Iterator["Field"]:
        """The items of a list, without nulls."""
        values = self.value if isinstance(self.value, list) else self.read(list, [])
        for index, value in enumerate(values):
            checkpoint()
            line = values.lines[index] if isinstance(values, LinedList) else self.line
            yield Field(value, line, self.document, f"{self.path}[{index}]")

    def mapping(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else self.read(dict, {})

    def read(self, shape: type[T], default: T) -> T:
        return self.convert(shape) if self else default

    def with_value(self, value: Any) -> "Field":
        return Field(value, self.line, self.document, self.path)

    def convert(self, shape: type[T]) -> T:
        try:
            return msgspec.convert(self.value, shape)
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `$")
            raise self._at(where).error(_reworded(problem)) from error

    def error(self, cause: str) -> ManifestError:
        where = f"document {self.document.number}{self.path and f', {self.path[:200]}'}"
        return self.document.error(self.line, where, cause)

    def _at(self, where: str) -> "Field":
        field = self
        for key, index in re.findall(r"\.([^.\[`]+)|\[(\d+|\.\.\.)\]", where):
            if index == "...":  # msgspec does not say which entry of a mapping; ours hold text.
                key = next((name for name, value in field.value.items() if not isinstance(value, str)), "")
            field = field[key] if key else list(field)[int(index)] if index.isdigit() else field
        return field


def count(field: Field, default: int) -> int:
    number = field.read(int, default)
    if not 0 <= number < 2**31:
        raise field.error("this must not be negative." if number < 0 else "this is far above the limit.")
    return number


def parallel_pods(job_spec: Field) -> int:
    parallelism = count(job_spec["parallelism"], 1)
    return min(parallelism, count(job_spec["completions"], parallelism))


def _reworded(problem: str) -> str:
    """msgspec's complaint, in the words of someone who writes YAML."""
    if found := re.fullmatch(r"Expected `([^`]+)`, got `(\w+)`", problem):
        wanted = [name for name in found[1].split(" | ") if name != "null"]
        hint = " Put it in quotes." if wanted == ["str"] and found[2] in ("int", "float", "bool") else ""
        names = " or ".join(_TYPE_NAMES.get(name, name) for name in wanted)
        got = {"LinedDict": "object", "LinedList": "array"}.get(found[2], found[2])
        return f"expected {names}, found {_TYPE_NAMES.get(got, got)}.{hint}"
    return problem.replace("Object missing required field", "it needs the field") + "."

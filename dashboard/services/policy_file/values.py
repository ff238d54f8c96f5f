"""The values of a policy file, each with its line.

A value is read as what its key needs, so a label such as `1.10` or `no` stays the text that was written.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches

import yaml

from scheduling.manifests.parsing import HARD_TO_SEE
from scheduling.rules.text import join_and
from scheduling.rules.yaml_limits import Excess, YamlLimitError, check_yaml_limits

MAX_BYTES = 256 * 1024
MAX_DEPTH = 10
MAX_VALUES = 20_000  # With aliases written out.
MAX_TEXT_LENGTH = 512

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_QUOTE_STARS = " Put a pattern or a schedule that starts with * in quotes."
_EXCESSES = {
    Excess.DEPTH: f"nesting is deeper than the limit of {MAX_DEPTH} levels.",
    Excess.VALUES: f"with aliases written out, the file has more than the limit of {MAX_VALUES:,} values.",
    Excess.CIRCULAR_ALIAS: "this alias refers to a value that contains it.",
    Excess.UNDEFINED_ALIAS: f"this alias has no anchor before it.{_QUOTE_STARS}",
}


class PolicyError(ValueError):
    """The message gives the line and the cause."""


@dataclass(frozen=True, slots=True)
class Value:
    node: yaml.Node
    line: int
    path: str = ""

    def error(self, cause: str) -> PolicyError:
        return PolicyError(f"Line {self.line}{self.path and f', {self.path[:200]}'}: {cause}")

    @property
    def is_blank(self) -> bool:
        return self.node.tag == _NULL

    def mapping(self, keys: Collection[str] | None = None, *, required: Collection[str] = ()) -> dict[str, "Value"]:
        """With `keys`, any other key is an error."""
        if not isinstance(self.node, yaml.MappingNode):
            raise self._unexpected("keys with values")
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for key_node, node in self.node.value:
            line = key_node.start_mark.line + 1
            if key_node.tag == _MERGE:
                for part in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                    merged = Value(part, line, self.path).mapping(keys) | merged
                continue
            at_key = Value(key_node, line, self.path)
            key = at_key.text()
            if keys is not None and key not in keys:
                close = "".join(f" Did you mean {each}?" for each in get_close_matches(key, keys, 1))
                raise at_key.error(f"unknown key {key[:70]!r}.{close} The keys here are {join_and(list(keys))}.")
            if key in own:
                raise at_key.error(f"the key {key[:70]!r} is given twice, first on line {own[key].line}.")
            own[key] = Value(node, line, f"{self.path}.{key}" if self.path else key)
        values = merged | own
        if missing := [key for key in required if key not in values]:
            raise self.error(f"it needs {join_and(missing)}.")
        return values

    def items(self, most: int) -> list["Value"]:
        if not isinstance(self.node, yaml.SequenceNode):
            raise self._unexpected("a list")
        nodes = self.node.value
        items = [Value(node, node.start_mark.line + 1, f"{self.path}[{at}]") for at, node in enumerate(nodes)]
        if len(items) > most:
            raise items[most].error(f"the list is longer than the limit of {most:,}.")
        return items

    def text(self) -> str:
        text = self._scalar("text")
        if len(text) > MAX_TEXT_LENGTH:
            raise self.error(f"this has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH}.")
        if not text.isprintable():
            raise self.error(f"{text[:70]!r} has a line break or a character that cannot be seen.")
        return text

    def number(self) -> int:
        # Without leading zeros, which some readers of YAML take for octal.
        if not re.fullmatch("0|-?[1-9][0-9]{0,11}", text := self._scalar("a whole number").removesuffix(".0")):
            raise self._unexpected("a whole number, in plain digits")
        return int(text)

    def boolean(self) -> bool:
        if (text := self._scalar("true or false").lower()) not in _BOOLEANS:
            raise self._unexpected("true or false")
        return _BOOLEANS[text]

    def _scalar(self, wanted: str) -> str:
        if not isinstance(self.node, yaml.ScalarNode) or self.is_blank:
            raise self._unexpected(wanted)
        if not self.node.tag.startswith("tag:yaml.org,2002:"):
            raise self.error(f"YAML reads {self.node.tag[:70]!r} as a tag, and a policy has none.")
        return str(self.node.value)

    def _unexpected(self, wanted: str) -> PolicyError:
        if isinstance(self.node, yaml.ScalarNode):
            found = "nothing" if self.is_blank else repr(self.node.value[:70])
        else:
            found = "a list" if isinstance(self.node, yaml.SequenceNode) else "keys with values"
        return self.error(f"expected {wanted}, found {found}.")


def parse(data: bytes) -> Value:
    """YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark."""
    if len(data) > MAX_BYTES:
        raise PolicyError(f"The file is larger than the limit of {MAX_BYTES >> 10} KiB.")
    try:
        check_yaml_limits(data, max_depth=MAX_DEPTH, max_values=MAX_VALUES)
        documents = [Value(node, node.start_mark.line + 1) for node in yaml.compose_all(data, yaml.CSafeLoader)]
    except YamlLimitError as error:
        raise PolicyError(f"Line {error.mark.line + 1}: {_EXCESSES[error.excess]}") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise PolicyError(f"Line {line}: this is not text in UTF-8 ({error.reason}). Save the file as UTF-8.") from None
    except UnicodeDecodeError:
        raise PolicyError("A tag, which starts with !, has a % escape that is not UTF-8.") from None
    documents = [each for each in documents if not each.is_blank]
    if not documents:
        # It may have been cut short, or never rendered.
        raise PolicyError("The file is empty. To remove every group, window and route, apply a file with only {}.")
    if len(documents) > 1:
        raise documents[1].error("a second document begins here, and a policy is one document.")
    return documents[0]


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> PolicyError:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    if "nesting depth" in str(error.problem):  # Some builds of libyaml look ahead, and have a limit of their own.
        return PolicyError(f"Line {line}: {_EXCESSES[Excess.DEPTH]}")
    began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    near = b"".join(data.splitlines()[max(0, line - 2) : line])
    hint = "".join(f" There is {name} here." for text, name in HARD_TO_SEE.items() if text in near)
    hint += _QUOTE_STARS * ("alias" in str(error.context))
    return PolicyError(f"Line {line}: this is not valid YAML: {error.problem}{began}.{hint}")


def as_text(data: bytes) -> str:
    """For showing a file, which may be one that `parse` refuses."""
    encoding = "utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    return data.decode(encoding, "replace").replace("\0", "\N{REPLACEMENT CHARACTER}")

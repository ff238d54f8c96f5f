"""Reads a label selector as kubectl's `--selector` does."""

import re
from collections import deque

from scheduling.kinds.common.podspec import Requirement

MAX_LENGTH = 8192

_TOKEN = re.compile(r"!=|==|[!=<>(),]|[^ \t\r\n!=<>(),]+")
_SYMBOLS = frozenset(("!=", "==", *"!=<>(),"))
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}
_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")


def parse_selector(text: str) -> tuple[Requirement, ...]:
    """Raises `ValueError` with the cause. Unlike kubectl it refuses an empty one, which an unset variable gives."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
    if not (tokens := deque(_TOKEN.findall(text))):
        raise ValueError("it is empty")
    requirements = [_requirement(tokens)]
    while tokens:
        _expect(tokens, ",")
        requirements.append(_requirement(tokens))
    return tuple(requirements)


def _requirement(tokens: deque[str]) -> Requirement:
    if _next_is(tokens, "!"):
        return Requirement(_key(tokens), "DoesNotExist")
    key = _key(tokens)
    if not tokens or tokens[0] == ",":
        return Requirement(key, "Exists")
    if tokens[0] not in _OPERATORS:
        raise _unexpected(tokens, f"=, !=, in, notin, > or < after {key}")
    sign = tokens.popleft()
    values = _value_list(tokens) if sign in ("in", "notin") else (_value(tokens),)
    if sign in ("<", ">") and not (values[0].isdecimal() and int(values[0]) < 2**63):
        raise ValueError(f"{key}{sign} needs a whole number")
    return Requirement(key, _OPERATORS[sign], values)


def _key(tokens: deque[str]) -> str:
    if not tokens or tokens[0] in _SYMBOLS:
        raise _unexpected(tokens, "a label's key")
    if not _KEY.fullmatch(key := tokens.popleft()):
        raise ValueError(f"{key[:100]!r} is not a valid label key")
    return key


def _value(tokens: deque[str]) -> str:
    """It may be empty, as in `node-role.kubernetes.io/worker=`."""
    value = tokens.popleft() if tokens and tokens[0] not in _SYMBOLS else ""
    if not _VALUE.fullmatch(value):
        raise ValueError(f"{value[:100]!r} is not a valid label value")
    return value


def _value_list(tokens: deque[str]) -> tuple[str, ...]:
    _expect(tokens, "(")
    values = [_value(tokens)]
    while _next_is(tokens, ","):
        values.append(_value(tokens))
    _expect(tokens, ")")
    return tuple(values)


def _next_is(tokens: deque[str], symbol: str) -> bool:
    """If it is, it is taken."""
    if found := bool(tokens) and tokens[0] == symbol:
        tokens.popleft()
    return found


def _expect(tokens: deque[str], symbol: str) -> None:
    if not _next_is(tokens, symbol):
        raise _unexpected(tokens, repr(symbol))


def _unexpected(tokens: deque[str], wanted: str) -> ValueError:
    return ValueError(f"expected {wanted}, but {f'found {tokens[0][:100]!r}' if tokens else 'it ends there'}")

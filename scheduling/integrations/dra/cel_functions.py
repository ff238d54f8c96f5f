"""The types and functions that Kubernetes gives a device selector, as far as we have them.

The library's own operators take what Kubernetes would not, so these replace them. Each accepts only the types that
it is sure of.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import re2
from celpy.celtypes import BoolType, IntType, ListType, StringType
from celpy.evaluation import CELEvalError

from scheduling.kinds.common.quantities import QuantityError, nanos

_NUMBER = "(0|[1-9][0-9]{0,17})"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_QUIET = re2.Options()
_QUIET.log_errors = False


class Unsupported(Exception):
    """Ends the evaluation. `&&` and `||` get past a `CELEvalError`, but not past this."""


@dataclass(frozen=True, order=True)
class Quantity:
    nanos: int


@dataclass(frozen=True, order=True)
class Semver:
    numbers: tuple[int, ...]
    is_release: bool
    pre_release: tuple[tuple[bool, int, str], ...]  # Numbers sort before words.


def _quantity(text: str) -> Quantity:
    try:
        if text == text.strip():
            return Quantity(nanos(str(text)))
    except QuantityError:
        pass
    raise Unsupported(f"{text[:40]} is not a quantity")


def _semver(text: str) -> Semver:
    if not (found := _SEMVER.fullmatch(text[:200])):
        raise Unsupported(f"{text[:40]} is not a semantic version")
    parts = found[4].split(".") if found[4] else ()
    pre_release = tuple((False, int(part), "") if part.isdecimal() else (True, 0, part) for part in parts)
    return Semver(tuple(map(int, found.groups()[:3])), not parts, pre_release)


def _matches(text: str, pattern: str) -> bool:
    try:
        return re2.search(str(pattern), str(text), _QUIET) is not None
    except re2.error:
        raise Unsupported("its regular expression is not valid") from None


def value_of(typed: str) -> Any:
    """From `TYPE:TEXT`, as a slice keeps it."""
    kind, _, text = typed.partition(":")
    match kind:
        case "string":
            return StringType(text)
        case "int":
            return IntType(int(text))
        case "bool":
            return BoolType(text == "True")
        case "version":
            return _semver(text)
        case "quantity":
            return Quantity(int(text))
    raise Unsupported("it reads an attribute that is a list, or of a type that we do not know")


def _typed(name: str, function: Callable[..., Any], arity: int, *types: type) -> Callable[..., Any]:
    """For a function whose arguments must all be of one of these types."""
    wrappers: dict[type, type] = {bool: BoolType, int: IntType, str: StringType}

    def checked(*arguments: Any) -> Any:
        if error := next((each for each in arguments if isinstance(each, CELEvalError)), None):
            return error
        given = set(map(type, arguments))
        if len(arguments) != arity or len(given) != 1 or not given.issubset(types):
            raise Unsupported(f"we do not have {name.strip('_')} for these types")
        result = function(*arguments)
        return wrappers[type(result)](result) if type(result) in wrappers else result

    return checked


def _compare(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)


def _plain(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool]:
    return lambda left, right: bool(function(left, right))


def _ascii(change: Callable[[bytes], bytes]) -> Callable[[str], str]:
    return lambda text: change(text.encode()).decode()


_SCALARS = (StringType, IntType, BoolType, Quantity, Semver)
_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_ARITHMETIC = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
_OPERATORS: dict[str, tuple[Any, ...]] = {
    "_==_": (_plain(operator.eq), 2, *_SCALARS),
    "_!=_": (_plain(operator.ne), 2, *_SCALARS),
    **{name: (_plain(function), 2, StringType, IntType) for name, function in _ORDERINGS.items()},
    **{name: (function, 2, IntType) for name, function in (_ARITHMETIC | {"_%_": operator.mod}).items()},
    "-_": (operator.neg, 1, IntType),
    "!_": (operator.not_, 1, BoolType),
}
GLOBALS: dict[str, tuple[Any, ...]] = {
    "quantity": (_quantity, 1, StringType),
    "semver": (_semver, 1, StringType),
    "size": (len, 1, StringType, ListType),
}
METHODS: dict[str, tuple[Any, ...]] = {
    "size": GLOBALS["size"],
    "compareTo": (_compare, 2, Quantity, Semver),
    "isGreaterThan": (operator.gt, 2, Quantity, Semver),
    "isLessThan": (operator.lt, 2, Quantity, Semver),
    "major": (lambda version: version.numbers[0], 1, Semver),
    "minor": (lambda version: version.numbers[1], 1, Semver),
    "patch": (lambda version: version.numbers[2], 1, Semver),
    "contains": (str.__contains__, 2, StringType),
    "startsWith": (str.startswith, 2, StringType),
    "endsWith": (str.endswith, 2, StringType),
    "matches": (_matches, 2, StringType),
    "lowerAscii": (_ascii(bytes.lower), 1, StringType),
    "upperAscii": (_ascii(bytes.upper), 1, StringType),
}
FUNCTIONS = {name: _typed(name, *definition) for name, definition in (_OPERATORS | GLOBALS | METHODS).items()}

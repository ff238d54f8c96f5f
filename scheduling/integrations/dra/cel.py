"""Evaluates a device selector with cel-python. Importing that takes a while, so `matching.py` puts it off."""

from collections.abc import Container, Mapping
from functools import lru_cache
from threading import Lock
from typing import Any

from celpy.celparser import CELParseError, CELParser
from celpy.celtypes import BoolType, ListType, MapType, StringType
from celpy.evaluation import Activation, CELEvalError, Evaluator
from lark import Tree

from scheduling.integrations.dra.cel_functions import FUNCTIONS, GLOBALS, METHODS, Unsupported, value_of

MAX_LENGTH = 2048  # A fifth of what Kubernetes allows. It bounds the time of one evaluation.
_LOOPS = {"exists": True, "all": False}  # Each with the result that ends it.
_UNSUPPORTED_SYNTAX = {"map_lit", "member_object", "dot_ident", "dot_ident_arg"}
_PARSING = Lock()  # All parsers share one state.


class _Domain(MapType):
    """The attributes or capacities of one domain. It knows only the names that the expression spells out."""

    def __init__(self, prefix: str, values: Mapping[str, str], names: Container[str]) -> None:
        super().__init__()
        self._prefix, self._values, self._names = prefix, values, names

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str) or str(name) not in self._names:
            raise Unsupported("it computes the name of an attribute")
        return f"{self._prefix}/{name}" in self._values

    def __getitem__(self, name: Any) -> Any:
        if name not in self:
            return CELEvalError(f"a device has no {name}, and the scheduler would report an error")
        return value_of(self._values[f"{self._prefix}/{name}"])


class _Section(MapType):
    """`device.attributes` or `device.capacity`. Any domain is there, if only as an empty one."""

    def __init__(self, name: str, values: Mapping[str, str], names: Container[str]) -> None:
        super().__init__()
        self._name, self._values, self._names = name, values, names

    def __getitem__(self, domain: Any) -> Any:
        if not isinstance(domain, str):
            raise Unsupported("a domain must be a string")
        return _Domain(f"{self._name}:{domain}", self._values, self._names)


class _Device(MapType):
    def __getitem__(self, name: Any) -> Any:
        if name not in self:
            raise Unsupported(f"we do not have device.{name}")
        return super().__getitem__(name)


def _is_in(item: Any, container: Any) -> Any:
    if error := _first_error(item, container):
        return error
    if isinstance(container, _Domain):
        return BoolType(item in container)
    if isinstance(container, ListType):
        return _decided([FUNCTIONS["_==_"](item, each) for each in container], True)
    raise Unsupported("we have `in` only for lists, and for the names in a domain")


def _index(container: Any, key: Any) -> Any:
    if error := _first_error(container, key):
        return error
    if not isinstance(container, _Domain | _Section):
        raise Unsupported("we can index only attributes and capacities")
    return container[key]


def _first_error(*values: Any) -> CELEvalError | None:
    return next((each for each in values if isinstance(each, CELEvalError)), None)


def _decided(values: list[Any], by: bool) -> Any:
    """`||` if `by` is true, else `&&`. One operand that decides it outweighs an error in another."""
    if not all(isinstance(each, BoolType | CELEvalError) for each in values):
        raise Unsupported("a condition is not true or false")
    if any(isinstance(each, BoolType) and bool(each) is by for each in values):
        return BoolType(by)
    return _first_error(*values) or BoolType(not by)


_ACTIVATION = Activation(
    functions={
        **FUNCTIONS,
        "_in_": _is_in,
        "_[_]": _index,
        "_||_": lambda *values: _decided(list(values), True),
        "_&&_": lambda *values: _decided(list(values), False),
    }
)


class _Evaluator(Evaluator):
    """Adds `cel.bind`, and has `has` and the loops treat errors as Kubernetes does."""

    def __init__(self, tree: Tree[Any], variables: dict[str, Any]) -> None:
        super().__init__(tree, _ACTIVATION)
        self._variables = variables

    def ident_value(self, name: str, root_scope: bool = False) -> Any:
        if name not in self._variables:
            raise Unsupported(f"{name} is not declared")
        return self._variables[name]

    def macro_has_eval(self, exprlist: Tree[Any]) -> Any:
        selection = _innermost(exprlist)
        if selection.data == "member_dot":
            owner = self.visit(selection.children[0])
            if isinstance(owner, _Domain | CELEvalError):
                return _is_in(StringType(str(selection.children[1])), owner)
        raise Unsupported("we have `has` only for an attribute or a capacity")

    def member_dot_arg(self, tree: Tree[Any]) -> Any:
        receiver, method, *rest = tree.children
        if method != "bind" and method not in _LOOPS:
            return super().member_dot_arg(tree)
        variable, *arguments = rest[0].children
        name = _identifier(variable)
        if method == "bind" and _identifier(receiver) == "cel":
            value, body = arguments
            return self._with(name, self.visit(value), body)
        [body], items = arguments, self.visit(receiver)
        if not isinstance(items, ListType):
            raise Unsupported(f"we have {method} only for a list")
        return _decided([self._with(name, each, body) for each in items], _LOOPS[str(method)])

    def _with(self, name: str, value: Any, body: Tree[Any]) -> Any:
        return _Evaluator(body, self._variables | {name: value}).visit(body)


def _innermost(tree: Tree[Any]) -> Tree[Any]:
    while len(tree.children) == 1 and isinstance(tree.children[0], Tree):
        tree = tree.children[0]
    return tree


def _identifier(tree: Tree[Any]) -> str:
    if (found := _innermost(tree)).data != "ident":
        raise Unsupported("a macro needs the name of a variable")
    return str(found.children[0])


def _is_loop(tree: Tree[Any]) -> bool:
    return tree.data == "member_dot_arg" and tree.children[1] in _LOOPS


@lru_cache(256)
def _parsed(expression: str) -> Tree[Any]:
    if len(expression) > MAX_LENGTH:
        raise Unsupported(f"it is longer than {MAX_LENGTH:,} characters")
    try:
        with _PARSING:
            tree = CELParser().parse(expression)
    except CELParseError:
        raise Unsupported("it is not valid CEL, or uses optional values") from None
    for node in tree.iter_subtrees():
        if node.data in _UNSUPPORTED_SYNTAX:
            raise Unsupported("it builds a map or a message")
        if node.data == "ident_arg" and node.children[0] not in (*GLOBALS, "has"):
            raise Unsupported(f"we do not have the function {node.children[0]}")
        if node.data == "member_dot_arg" and node.children[1] not in (*METHODS, *_LOOPS, "bind"):
            raise Unsupported(f"we do not have the function {node.children[1]}")
        if _is_loop(node) and sum(map(_is_loop, node.iter_subtrees())) > 1:
            raise Unsupported("it has a loop within a loop")
    return tree


def evaluate(expression: str, driver: str, values: Mapping[str, str], names: Container[str]) -> bool | str:
    """Whether it selects a device, or why we cannot tell. `values` need hold only those that have these names."""
    sections = {section: _Section(section, values, names) for section in ("attributes", "capacity")}
    try:
        tree = _parsed(expression)
        result = _Evaluator(tree, {"device": _Device({"driver": StringType(driver), **sections})}).visit(tree)
    except Unsupported as error:
        return str(error)
    except Exception:  # Anyone can write an expression, and the library raises errors of many types.
        return "it cannot be evaluated"
    if isinstance(result, CELEvalError):
        return str(result.args[0])[:200] if len(result.args) == 1 else "it cannot be evaluated"
    return bool(result) if isinstance(result, BoolType) else "its result is not true or false"

import re

import pytest

from scheduling.rules.selector_syntax import parse_selector

VALID = {
    "pool=a": [("pool", "In", "a")],
    " pool == a , tier != b ": [("pool", "In", "a"), ("tier", "NotIn", "b")],
    "topology.kubernetes.io/zone in (a,b)": [("topology.kubernetes.io/zone", "In", "a", "b")],
    "pool notin (a, ),gpu": [("pool", "NotIn", "a", ""), ("gpu", "Exists")],
    "pool in ()": [("pool", "In", "")],
    "!spot,role=": [("spot", "DoesNotExist"), ("role", "In", "")],
    "cores>4,cores<16": [("cores", "Gt", "4"), ("cores", "Lt", "16")],
    "in in (in, notin)": [("in", "In", "in", "notin")],
    f"{'k' * 63}={'v' * 63}": [("k" * 63, "In", "v" * 63)],
}
INVALID = {
    " ": "it is empty",
    "pool=a,": "expected a label's key, but it ends there",
    "=a": "expected a label's key, but found '='",
    "pool a": "expected =, !=, in, notin, > or < after pool, but found 'a'",
    "pool=a b": "expected ',', but found 'b'",
    "pool===a": "expected ',', but found '='",
    "!pool=a": "expected ',', but found '='",
    "pool in a": "expected '(', but found 'a'",
    "pool in (a": "expected ')', but it ends there",
    "pool=a*": "'a*' is not a valid label value",
    "a/b/c": "'a/b/c' is not a valid label key",
    "Example.com/a": "is not a valid label key",
    "cores>four": "cores> needs a whole number",
    "pool=\x00": "is not a valid label value",
    "k" * 64: "is not a valid label key",
    "a," * 5000: "longer than 8,192 characters",
}


@pytest.mark.parametrize(("text", "expected"), VALID.items())
def test_a_selector_is_read_as_kubectl_reads_it(text, expected):
    assert [(each.key, each.operator, *each.values) for each in parse_selector(text)] == expected


@pytest.mark.parametrize(("text", "cause"), INVALID.items(), ids=[text[:20].replace("\x00", "NUL") for text in INVALID])
def test_a_selector_that_does_not_parse_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        parse_selector(text)

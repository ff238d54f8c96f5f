"""Damages valid documents: first their values, and then their text."""

import copy
import json

import yaml

LONG = 50_000  # Enough for a cost that grows with the square to pass the cap.
VALUES = (
    *(None, True, False, [], {}, [[]], [{}], [None], ["x"], [1], {"": ""}, {"x": {}}, {"x": 1}, {"name": "x"}),
    *(0, 1, -1, 3, 100, 9_999, 2**31 - 1, 2**31, 2**63, -(2**63) - 1, 10**90, 0.5, 1e308, float("inf"), float("nan")),
    *("", " ", "x", "0", "-1", "1e999", "1e-999", "8Ei", "-1Gi", "1.", "%", "0%", "-5%", "1.5%", "9" * 30 + "%"),
    *("²", "²%", "٣", "٣%", "é", "\U0001f600", "\0", "a\nb", "\u2028", "/", "a/b/c", "..", "*", "[", "{}", "{0}", "%s"),
    *("9" * 5_000, "9" * 5_000 + "%", "a" * LONG, "a." * LONG + "!", "a-" * LONG + "!", " " * LONG, "*a" * 200),
)
TOKENS = (
    *(b"&a ", b"*a", b"*a ", b"<<: ", b"<<: *a\n", b"? ", b": ", b"- ", b", ", b"#", b"|\n", b">-\n", b"~", b"'", b'"'),
    *(
        b"[",
        b"]",
        b"{",
        b"}",
        b"}{",
        b"\n",
        b"\r",
        b"\t",
        b"  ",
        b"\n---\n",
        b"\n...\n",
        b"%YAML 1.1\n",
        b"%TAG ! %ff\n",
    ),
    *(
        b"! ",
        b"!x ",
        b"!%ff ",
        b"!%ed%a0%80 ",
        b"!%c0%80 ",
        b"!!int ",
        b"!!float ",
        b"!!null ",
        b"!!binary ",
        b"!!merge ",
    ),
    *(
        b"\\",
        b"\\ud800",
        b"\\U00110000",
        b"\\0",
        b"\0",
        b"\x7f",
        b"\xff",
        b"\xc2\x85",
        b"\xef\xbb\xbf",
        b"\xed\xa0\x80",
    ),
    *(b"0x", b"0o", b"0b", b"_", b"e9", b".", b"-", b"0", b"99999999999", b"items: ", b"kind: List\n"),
)


def damaged(random, documents, words=()):
    """The text of these documents, with a few mistakes. `words` are more values to try."""
    documents = copy.deepcopy(documents)
    for _ in range(changes := random.choice((0, 1, 1, 1, 2, 4))):
        _change_value(random, documents, words)
    if random.random() < 0.5:
        data = "\n".join(map(json.dumps, documents)).encode()
    else:
        style = random.choice((True, False))
        data = yaml.dump_all(documents, Dumper=yaml.CSafeDumper, default_flow_style=style, encoding="utf-8")
    for _ in range(random.choice((0, 0, 0, 1) if changes else (1, 1, 2, 6))):
        data = _change_text(random, data)
    return data.decode(errors="replace").encode("utf-16") if random.random() < 0.02 else data


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _change_value(random, documents, words):
    places = list(_places(random.choice(documents))) or [(documents, 0)]
    (parent, key), (other, other_key) = random.choice(places), random.choice(places)
    match random.randrange(10):
        case 0 if parent is not documents:
            del parent[key]
        case 1:
            parent[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(parent, dict):
            parent[str(random.choice((other_key, random.choice(VALUES))))] = parent.pop(key)
        case 3 if isinstance(parent, list) and len(parent) < 10:
            parent += [parent[key]] * random.choice((1, 1, 40, 300))  # YAML writes these as aliases.
        case 4 | 5 | 6 if words:
            parent[key] = random.choice(words)
        case _:
            parent[key] = copy.deepcopy(random.choice(VALUES))


def _change_text(random, data):
    at = random.randrange(len(data) + 1)
    if random.random() < 0.6:  # Where a value starts.
        at = data.find(b" ", at) + 1
    end = at + random.choice((1, 2, 8, 60))
    match random.randrange(8):
        case 0:
            return data[:at] + data[end:]
        case 1:
            return data[:at]
        case 2:
            return data[:at] + random.randbytes(1) + data[at + 1 :]
        case 3:
            piece = random.choice((data[at:end], random.choice(TOKENS))) or b" "
            return data[:at] + piece * (random.choice((100, LONG)) // len(piece)) + data[at:]
        case _:
            return data[:at] + b"".join(random.choices(TOKENS, k=random.choice((1, 1, 3)))) + data[at:]

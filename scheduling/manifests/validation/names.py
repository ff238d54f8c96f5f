"""The forms that names, labels and annotations must have."""

import re
from dataclasses import dataclass

from scheduling.manifests.documents import Field

MAX_ANNOTATION_BYTES = 256 * 2**10

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_ENDS = "and must begin and end with a letter or digit"


@dataclass(frozen=True, slots=True)
class Form:
    pattern: str
    longest: int
    rule: str

    def problem(self, text: str) -> str:
        if len(text) > self.longest:
            return f"this has {len(text):,} characters, and the limit is {self.longest}."
        return "" if re.fullmatch(self.pattern, text) else f"{text[:70]!r} is not valid: {self.rule}."

    def check(self, field: Field, text: str | None = None) -> None:
        """Of a field's value unless it is empty, or of `text` in its place."""
        if (text is not None or field.value) and (problem := self.problem(field.value if text is None else text)):
            raise field.error(problem)


DNS_LABEL = Form(_LABEL, 63, f"it may have lower-case letters, digits and dashes, {_ENDS}")
DNS_SUBDOMAIN = Form(_SUBDOMAIN, 253, f"it may have lower-case letters, digits, dashes and dots, {_ENDS}")
LABEL_VALUE = Form(
    f"(?:{_WORD})?", 63, f"a label's value may have letters, digits, dashes, dots and underscores, {_ENDS}"
)
LABEL_KEY = Form(
    f"(?:{_SUBDOMAIN}/)?{_WORD}",
    253 + 1 + 63,
    f"after a prefix such as example.com/, a key may have 63 letters, digits, dashes, dots and underscores, {_ENDS}",
)
DATA_KEY = Form(r"[-._a-zA-Z0-9]+", 253, "a key may have letters, digits, dashes, dots and underscores")
PORT_NAME = Form(
    rf"(?=.*[a-z])(?!.*--){_LABEL}",
    15,
    "a port's name needs a lower-case letter, and may have digits and single dashes",
)


def check_labels(labels: Field) -> None:
    for key in labels.mapping():
        LABEL_KEY.check(labels[key], key)
        LABEL_VALUE.check(labels[key])


def check_metadata(metadata: Field) -> None:
    check_labels(metadata["labels"])
    annotations = metadata["annotations"]
    for key in annotations.mapping():
        LABEL_KEY.check(annotations[key], key.lower())
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.mapping().items()) > MAX_ANNOTATION_BYTES:
        raise annotations.error(f"annotations are limited to {MAX_ANNOTATION_BYTES >> 10} KiB in all.")

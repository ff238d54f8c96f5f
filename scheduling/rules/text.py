"""Small pieces of the sentences that operators read."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def join_and(parts: Sequence[str], most: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    if most is not None and len(parts) > most:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def first_few(names: Iterable[str], most: int = 3) -> str:
    """The first few, in alphabetical order."""
    return join_and(sorted(names), most)


def sentence(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "!", "?")) else f"{text}."


def as_title(name: str) -> str:
    """`Not ready` for `not_ready`."""
    return name.replace("_", " ").capitalize()


def in_utc(at: datetime) -> str:
    """`2027-01-02 15:04 UTC`. Pages look for this form in a sentence, to show it in the reader's time zone."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"

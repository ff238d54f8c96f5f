"""A question about some of a cluster's nodes."""

from msgspec import Struct

from scheduling.rules.selector_syntax import parse_selector

MAX_SURGE = 1000


class QuestionError(ValueError):
    """The question has no answer. The message names the cause, and is meant for the user."""


class Question(Struct, frozen=True, kw_only=True):
    """It is sent as JSON. Making one raises `QuestionError` for all that can be checked without the cluster."""

    selector: str  # Of node labels, as kubectl reads it.
    lose: bool = False  # They fail at once. Otherwise they are drained.
    surge: int | None = None  # Replace them one by one, with so many extra nodes.

    def __post_init__(self) -> None:
        try:
            parse_selector(self.selector)
        except ValueError as error:
            raise QuestionError(f"The selector does not parse: {error}.") from None
        if self.surge is not None and self.lose:
            raise QuestionError("A surge applies only to a drain.")
        if self.surge is not None and not 0 <= self.surge <= MAX_SURGE:
            raise QuestionError(f"The surge must be from 0 to {MAX_SURGE:,} nodes.")

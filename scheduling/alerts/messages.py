"""An alert as text that any service shows as it is."""

import re
from dataclasses import dataclass

from django.utils.text import Truncator

from scheduling.alerts.address import known_address
from scheduling.models import Alert
from scheduling.rules.text import in_utc

# With the id and the link, a message stays under the 1,024 characters of a PagerDuty summary.
_MAX_TITLE = 150
_MAX_REASON = 650
_MENTION = re.compile(r"(?<!\w)@|@(?=everyone|here|channel|all)", re.IGNORECASE)
_NO_TAGS = str.maketrans(
    "<>", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
)


@dataclass(frozen=True, slots=True)
class Message:
    kind: str
    title: str
    body: str
    link: str
    incident: str


def message_of(alert: Alert) -> Message:
    link = link_to(alert)
    title = Truncator(_inert(alert.title)).chars(_MAX_TITLE)
    reason = Truncator("\n".join(map(_inert, alert.reason.splitlines()))).chars(_MAX_REASON)
    body = f"{reason}\nSchedwatch event {alert.pk}, {in_utc(alert.at)}\n{link}"
    return Message(alert.kind, title, body, link, alert.incident)


def link_to(alert: Alert) -> str:
    return known_address() + alert.page


def _inert(text: str) -> str:
    """One line with no mention, tag or disguised link. Several services act on these even in plain text."""
    line = "".join(each if each.isprintable() else " " for each in text)
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", line).translate(_NO_TAGS).replace("](", "] (")

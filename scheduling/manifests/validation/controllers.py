"""Checks what a controller adds to its pod template: the selector, the update strategy, counts and the schedule."""

import re

from scheduling.kinds.common.podspec import Labels, LabelSelector
from scheduling.manifests.documents import Field
from scheduling.manifests.validation.fields import check_range, require
from scheduling.manifests.validation.names import DNS_LABEL, check_labels
from scheduling.manifests.validation.placement import bounded, check_selector
from scheduling.rules.selectors import flattened, format_selector, matches

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_CRON_FIELDS = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 6, _DAYS))
_CRON_WORDS = re.compile(r"@(?:yearly|annually|monthly|weekly|daily|midnight|hourly|every (?:[0-9.]+[a-zµ]{1,2})+)")


def check_controller(kind: str, spec: Field, template: Field) -> None:
    """`spec` is the one that holds the template: for a CronJob, that of its Job."""
    _check_counts(spec)
    policy = template["spec"]["restartPolicy"]
    if kind in ("Job", "CronJob"):
        if policy.value not in ("OnFailure", "Never"):
            raise policy.error(f"a {kind}'s pods need the restartPolicy OnFailure or Never.")
        _check_job(spec, template)
        return
    if policy.value not in (None, "", "Always"):
        raise policy.error(f"a {kind}'s pods can only have the restartPolicy Always.")
    if deadline := template["spec"]["activeDeadlineSeconds"]:
        raise deadline.error(f"a {kind}'s pods cannot have a deadline.")
    if kind == "ReplicationController":
        check_labels(bounded(spec["selector"]))
        labels = spec["selector"].read(Labels, {}) or template["metadata"]["labels"].read(Labels, {})
        _check_selects(spec["selector"], LabelSelector(labels), template)
    elif kind != "Rollout":
        _check_own_selector(spec, template)
        _check_strategy(kind, spec["strategy" if kind == "Deployment" else "updateStrategy"])
    if kind == "Deployment" and spec["progressDeadlineSeconds"].read(int, 600) <= spec["minReadySeconds"].read(int, 0):
        late = spec["progressDeadlineSeconds"] or spec["minReadySeconds"]
        raise late.error("progressDeadlineSeconds, by default 600, must be above minReadySeconds.")
    if kind in ("Deployment", "DaemonSet"):
        check_range(spec["revisionHistoryLimit"], 0)
    DNS_LABEL.check(spec["serviceName"])


def check_cron_job(spec: Field) -> None:
    _check_counts(spec)
    require(spec, "schedule")
    schedule = spec["schedule"].value
    parts = schedule.lower().split()
    if not (_CRON_WORDS.fullmatch(schedule) if len(schedule) < 100 and schedule.startswith("@") else _is_cron(parts)):
        hint = " Give a time zone in timeZone." if "TZ" in schedule else ""
        raise spec["schedule"].error(f"expected five fields, as in `30 2 * * 1-5`, or a word such as @daily.{hint}")


def _is_cron(parts: list[str]) -> bool:
    return len(parts) == len(_CRON_FIELDS) and all(
        _is_cron_range(text, *bounds)
        for part, bounds in zip(parts, _CRON_FIELDS, strict=True)
        for text in part.split(",")
        if text
    )


def _is_cron_range(text: str, least: int, most: int, names: tuple[str, ...]) -> bool:
    found = re.fullmatch(r"(?:[*?]|([0-9]{1,9}|[a-z]{3})(?:-([0-9]{1,9}|[a-z]{3}))?)(?:/0*[1-9][0-9]*)?", text)
    if not found:
        return False
    ends = [
        int(end) if end.isdigit() else least + names.index(end) if end in names else -1 for end in found.groups() if end
    ]
    return ends == sorted(ends) and all(least <= end <= most for end in ends)


def _check_counts(spec: Field) -> None:
    for key, value in spec.mapping().items():
        if type(value) is int and key != "revisionHistoryLimit":
            check_range(spec[key], 0, 2**63 - 1 if key.endswith("DeadlineSeconds") else 2**31 - 1)


def _check_job(spec: Field, template: Field) -> None:
    if spec["manualSelector"].value:
        _check_own_selector(spec, template)
    elif any("controller-uid" not in key for key in spec["selector"]["matchLabels"].mapping()):
        raise spec["selector"].error("a Job makes its own selector, unless it has manualSelector: true.")
    if spec["completionMode"].value == "Indexed" and spec["parallelism"]:
        require(spec, "completions")
    if spec["podFailurePolicy"] and template["spec"]["restartPolicy"].value != "Never":
        raise spec["podFailurePolicy"].error("this needs the restartPolicy Never.")


def _check_own_selector(spec: Field, template: Field) -> None:
    require(spec, "selector")
    check_selector(spec["selector"])
    _check_selects(spec["selector"], spec["selector"].convert(LabelSelector), template)


def _check_selects(field: Field, selector: LabelSelector, template: Field) -> None:
    if not (requirements := flattened(selector)):
        raise field.error("the selector must not be empty.")
    if not matches(requirements, template["metadata"]["labels"].read(Labels, {})):
        raise field.error(f"the selector ({format_selector(requirements)}) does not match the template's labels.")


def _check_strategy(kind: str, strategy: Field) -> None:
    rolling = strategy["rollingUpdate"]
    if strategy["type"].value in ("Recreate", "OnDelete"):
        if rolling and kind != "DaemonSet":
            raise rolling.error(f"this does not go with the type {strategy['type'].value}.")
        return
    unavailable = _amount(rolling["maxUnavailable"], 1, most_percent=100)
    surge = _amount(rolling["maxSurge"], int(kind == "Deployment"), most_percent=100 if kind == "DaemonSet" else 2**31)
    if kind != "StatefulSet" and not (surge or unavailable):
        raise rolling["maxUnavailable"].error("this cannot be 0 while maxSurge is 0.")
    if kind == "DaemonSet" and surge and unavailable:
        raise rolling["maxSurge"].error("a DaemonSet can surge only with maxUnavailable: 0.")


def _amount(field: Field, default: int, most_percent: int) -> int:
    if not isinstance(field.value, str):
        check_range(field, 0)
        return field.read(int, default)
    if not re.fullmatch(r"[0-9]{1,9}%", field.value):
        raise field.error("expected a whole number without quotes, or a share such as 25%.")
    if int(field.value[:-1]) > most_percent:
        raise field.error(f"this must not be above {most_percent}%.")
    return int(field.value[:-1])

"""Logs go to stderr. Messages are constant, and their fields come in `extra`."""

import json
import logging
from http import HTTPStatus

from pythonjsonlogger.core import RESERVED_ATTRS

from dashboard.settings import environment

# Django attaches the whole request to its records.
NOT_FIELDS = [*RESERVED_ATTRS, "request"]


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (
            f"{name}={json.dumps(value, default=str)}" for name, value in vars(record).items() if name not in NOT_FIELDS
        )
        return " ".join([super().formatMessage(record), *fields])


def _is_news(record: logging.LogRecord) -> bool:
    """A 503 is either a refusal under load, which would flood the log, or its cause has been logged already."""
    return getattr(record, "status_code", None) != HTTPStatus.SERVICE_UNAVAILABLE


def _soften_failed_ack(record: logging.LogRecord) -> bool:
    """Kombu calls it critical when the broker goes away before an ack. The worker reconnects, and a task may repeat."""
    if str(record.msg).startswith("Couldn't ack"):
        record.levelno, record.levelname, record.exc_info = logging.WARNING, "WARNING", None
    return True


FORMATTERS = {
    "text": {"()": TextFormatter, "fmt": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"},
    "json": {
        "()": "pythonjsonlogger.json.JsonFormatter",
        "fmt": ["levelname", "name", "message"],
        "rename_fields": {"levelname": "level", "name": "logger"},
        "reserved_attrs": NOT_FIELDS,
        "timestamp": True,
    },
}
LOG_FORMAT = environment.text("LOG_FORMAT", "text").lower()
if LOG_FORMAT not in FORMATTERS:
    raise environment.bad("LOG_FORMAT", "must be text or json")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"chosen": FORMATTERS[LOG_FORMAT]},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "dashboard": {"level": "INFO"},
        "scheduling": {"level": "INFO"},
        "django": {"handlers": [], "level": "ERROR"},
        "django.request": {"filters": [_is_news]},
        "django.security.csrf": {"level": "WARNING"},  # The only place that says why a form was refused.
        "celery.worker.request": {"filters": [_soften_failed_ack]},
        "axes": {"level": "ERROR"},
        "urllib3": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
    },
}

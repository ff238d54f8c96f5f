"""Thin Celery tasks, and the calls that send them."""

from scheduling.tasks.dispatch import poll_soon
from scheduling.tasks.simulations import ask_fit
from scheduling.tasks.what_if import ask_what_if

__all__ = ["ask_fit", "ask_what_if", "poll_soon"]

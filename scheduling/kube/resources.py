"""Tells a shortage in this process from a fault in a cluster."""

import errno
import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scheduling.kube.errors import OutOfResources

_MAX_OPEN_FILES = 65_536
_SHORTAGE_LASTS_SECONDS = 90  # Longer than the longest pause before a failed read is tried again.
_last_shortage = "", 0.0


def record_shortage(error: OutOfResources) -> None:
    global _last_shortage
    _last_shortage = str(error), time.monotonic()


def current_shortage() -> str:
    """What has lately kept this process from reading a cluster, or nothing."""
    message, at = _last_shortage
    return message if time.monotonic() - at < _SHORTAGE_LASTS_SECONDS else ""


def open_file_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MAX_OPEN_FILES if soft == resource.RLIM_INFINITY else soft


def raise_open_file_limit() -> None:
    """The usual soft limit, 1,024, protects programs that call select(). Go's runtime lifts it too."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
    if wanted > open_file_limit():
        with suppress(ValueError, OSError):  # macOS has a lower limit than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def check_errno(number: int | None) -> None:
    """Raise if a system call failed for want of something on our side."""
    if number in (errno.EMFILE, errno.ENFILE):
        raise OutOfResources(f"open files (the limit is {open_file_limit():,}; see `ulimit -n`)") from None
    if number in (errno.ENOMEM, errno.ENOBUFS):
        raise OutOfResources("memory") from None


def check_descriptors() -> None:
    """Raise unless a few are free. Failures may hide their cause: a lookup with no socket reports an unknown name."""
    ends: list[int] = []
    try:
        for _ in range(2):
            ends += os.pipe()
    except OSError as error:
        check_errno(error.errno)
    finally:
        for end in ends:
            os.close(end)


@contextmanager
def starting_thread() -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        raise OutOfResources("threads (see `ulimit -u`)") from None

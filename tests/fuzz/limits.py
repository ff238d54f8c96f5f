"""Caps on what one input may cost. Time is the processor's, so that a busy machine fails no test."""

import resource
import signal
from contextlib import contextmanager
from pathlib import Path

CPU_SECONDS = 5
MEMORY_BYTES = 256 * 2**20
_SIZES = Path("/proc/self/statm")  # Only Linux has it, and enforces the cap on memory.


def _out_of_time(*_):
    raise AssertionError(f"One input took more than {CPU_SECONDS} s of CPU")


@contextmanager
def capped():
    """Past the cap on memory, an allocation raises `MemoryError`."""
    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, _out_of_time)
    if _SIZES.exists() and limits[0] == resource.RLIM_INFINITY:
        used = int(_SIZES.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)

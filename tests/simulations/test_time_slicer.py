import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduling.rules.checkpoints import checkpoint
from scheduling.tasks.limits import DeadlineExceeded, TimeSlicer
from tests.support.waiting import eventually

HOUR = 3600


def test_a_short_calculation_finishes_while_endless_ones_run_and_no_two_run_at_once():
    slicer, stop, alone, started = TimeSlicer(), threading.Event(), threading.Lock(), set()

    def endless(number):
        with slicer.until(time.monotonic() + HOUR):
            started.add(number)
            while not stop.is_set():
                assert alone.acquire(blocking=False)
                time.sleep(0.001)
                alone.release()
                checkpoint()

    with ThreadPoolExecutor(3) as pool:
        others = [pool.submit(endless, number) for number in range(3)]
        try:
            eventually(lambda: len(started) == 3)
            with slicer.until(time.monotonic() + HOUR):
                assert not alone.locked()
            assert not any(each.done() for each in others)
        finally:
            stop.set()
    assert [each.exception() for each in others] == [None] * 3


def test_the_deadline_ends_a_calculation_and_gives_its_turn_back():
    def endless():
        with slicer.until(time.monotonic() + 0.05):
            while True:
                checkpoint()

    slicer = TimeSlicer()
    with pytest.raises(DeadlineExceeded):
        endless()
    with slicer.until(time.monotonic() + 60):
        checkpoint()


def test_patience_ends_the_wait_for_a_turn():
    slicer, later = TimeSlicer(), time.monotonic() + HOUR
    with slicer.until(later), pytest.raises(DeadlineExceeded), slicer.until(later, patience=0.05):
        pytest.fail("It ran beside another.")


def test_the_deadline_ends_the_wait_for_a_turn():
    slicer = TimeSlicer()
    with slicer.until(time.monotonic() + HOUR), pytest.raises(DeadlineExceeded), slicer.until(time.monotonic() + 0.05):
        pytest.fail("It ran beside another.")

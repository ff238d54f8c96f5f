"""What `report` would say if it ran later."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

from scheduling import one_off_poll


def poll_fleet_in_two_minutes(contexts):
    """Only the report's clock moves, so a worker that watches the same cluster notices nothing."""
    read = one_off_poll.read_all(list(contexts), one_off_poll.DEADLINE_SECONDS, lambda: None)
    later = [replace(each, probe=replace(each.probe, at=each.probe.at + timedelta(minutes=2))) for each in read]
    with patch.object(one_off_poll, "read_all", return_value=later):
        return one_off_poll.poll_fleet(contexts)

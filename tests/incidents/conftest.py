import pytest

from tests.incidents.watching import NOW, Watch
from tests.pages.conftest import admin, client_for, viewer  # noqa: F401


@pytest.fixture
def watch(db, time_machine):
    time_machine.move_to(NOW, tick=False)
    return Watch(time_machine)

import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from dashboard.demo.errors import LabError
from dashboard.demo.processes import Child
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

PARENT = """
import pathlib, signal, sys
from dashboard.demo.processes import Child
Child(["sleep", "600"], log=pathlib.Path(sys.argv[1]))
signal.pause()
"""


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a parent-death signal")
def test_a_child_dies_when_its_parent_is_killed(tmp_path):
    with Child([sys.executable, "-c", PARENT, tmp_path / "child.log"], log=tmp_path / "parent.log") as parent:
        [child] = eventually(lambda: [each for each in psutil.Process(parent.pid).children() if each.name() == "sleep"])
        parent.process.kill()
        eventually(lambda: ended(child))


def test_a_child_outlives_the_thread_that_started_it(tmp_path):
    def start():
        child = Child(["sh", "-c", "echo up; until [ -e go ]; do sleep 0.05; done"], log=tmp_path / "log", cwd=tmp_path)
        child.wait_until(child.output)
        return child

    with ThreadPoolExecutor(1) as pool:
        child = pool.submit(start).result()
    (tmp_path / "go").touch()

    assert child.process.wait(30) == 0


def test_a_child_that_fails_to_start_says_why(tmp_path):
    child = Child(["sh", "-c", "echo port in use; exit 3"], log=tmp_path / "log")

    with pytest.raises(LabError, match="sh exited with 3:\nport in use"):
        child.wait_until(lambda: False)

"""The command line as people type it. No cluster answers here."""

import json
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from dashboard.demo.processes import free_port
from tests.support.product import SCHEDWATCH, environment, schedwatch

CHART = Path(__file__).parents[1] / "fit" / "chart.yaml"


@pytest.fixture
def env(tmp_path):
    config = {
        "kind": "Config",
        "clusters": [{"name": "east", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "contexts": [{"name": "east", "context": {"cluster": "east"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return environment(tmp_path / "data") | {"KUBECONFIG": str(tmp_path / "kubeconfig")}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("help", 0, "Say which clusters would take a workload"),
        ("help fit", 0, "usage: schedwatch fit"),
        ("help migrate", 0, "usage: schedwatch migrate"),
        ("--version", 0, f"schedwatch {version('schedwatch')}"),
        ("version", 0, f"schedwatch {version('schedwatch')}"),
        ("reprot", 2, "invalid choice: 'reprot'"),
        ("report --jsno", 2, "usage: schedwatch report"),
        ("--json report", 2, "unrecognized arguments: --json"),
        ("backup -", 2, "not to standard output"),
        ("check --context east --context wset", 2, 'no context matches "wset"'),
        ("report --context e* --context wset", 2, 'no context matches "wset"'),
    ],
)
@pytest.mark.slow
def test_what_is_typed_gets_an_answer_about_it(env, tmp_path, line, status, words):
    done = schedwatch(*line.split(), env=env, cwd=tmp_path)
    assert (done.returncode, words in (done.stderr if status else done.stdout)) == (status, True), done.stderr


@pytest.mark.parametrize("arguments", [["report"], ["report", "--json"], ["check"], ["fit", CHART]])
@pytest.mark.slow
def test_a_closed_pipe_ends_it_quietly_and_is_no_verdict(env, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = subprocess.run([SCHEDWATCH, *arguments], env=env, stdout=pipe, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("arguments", [["report"], ["report", "--json"], ["check"], ["fit", CHART]])
@pytest.mark.slow
def test_a_full_disk_is_named_and_is_no_verdict(env, arguments):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([SCHEDWATCH, *arguments], env=env, stdout=full, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (2, b"schedwatch: [Errno 28] No space left on device\n")

"""How long a large chart takes through each interface, and what the costliest manifests take."""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.fleet import started
from benchmarks.measuring import Cost, heading, judge, median, run, show, so_far
from benchmarks.visiting import Visitor
from dashboard.demo import manifests as make
from scheduling.manifests.sources import MAX_SERVER_BYTES
from tests.manifests.charts import chart, costly
from tests.support.lab import Lab
from tests.support.product import SCHEDWATCH, environment, schedwatch

_READ = """
import sys
from tests.support.reading import read_request
from scheduling.manifests.workloads import ManifestError
try:
    read_request(open(sys.argv[1], "rb").read())
except ManifestError:
    pass
"""


def measure(lab: Lab, folder: Path, repeats: int) -> None:
    heading("A chart of 8 MB with ten workloads, asked of one small cluster: from the question to the answer")
    plane = lab.plane("small")
    plane.api.create(make.node("only"))
    kubeconfig, env = lab.kubeconfig(folder / "kubeconfig", [plane]), environment(tempfile.mkdtemp(dir=folder))
    schedwatch("migrate", env=env).check_returncode()
    file = folder / "manifest"
    with started(env, "up", "--kubeconfig", kubeconfig) as (up, url):
        visitor = Visitor(url, env)
        visitor.await_cluster("small", state="ready")
        visitor.session.get(f"{url}/fit/", timeout=30)
        (csrf,) = (value for name, value in visitor.session.cookies.items() if "csrf" in name)

        def command() -> Cost:
            return median([run([SCHEDWATCH, "fit", file, "--kubeconfig", kubeconfig]) for _ in range(repeats)])

        def api(data: bytes) -> None:
            assert visitor.send("POST", "fit/", {"manifest": data.decode()})["takes_it"]

        def page(data: bytes) -> None:
            answer = visitor.session.post(
                f"{url}/fit/", {"csrfmiddlewaretoken": csrf}, files={"uploads": data}, timeout=30
            )
            assert "1 of 1 cluster" in answer.text

        file.write_bytes(chart(0))
        show("the command without the CRDs", bare := command())
        for name, data in {"YAML": chart(8_000_000), "JSON": chart(8_000_000, partial(json.dumps, indent=2))}.items():
            file.write_bytes(data)
            show(f"{name} through the command", whole := command())
            judge("  of which reading", whole.wall - bare.wall, "s", most=1)
            for way, ask in {"API": api, "page": page}.items():
                cost = median([_served(up.pid, partial(ask, data)) for _ in range(repeats)])
                show(f"{name} through the {way}", cost)
                judge("  in all", cost.wall, "s", most=1)

    heading("Reading the costliest manifests of 16 MiB, in a process of its own")
    for name, data in costly(MAX_SERVER_BYTES).items():
        file.write_bytes(data)
        show(name, run([sys.executable, "-c", _READ, file]))


def _served(pid: int, ask: Callable[[], None]) -> Cost:
    before = so_far(pid)
    ask()
    after = so_far(pid)
    return Cost(after.wall - before.wall, after.cpu - before.cpu, after.megabytes)

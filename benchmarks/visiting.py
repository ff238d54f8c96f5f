"""Asks a running Schedwatch for its pages and lists, as people and pipelines do."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import requests

from benchmarks.measuring import p95
from tests.support.product import Api, schedwatch

PAGES = (
    *(
        "",
        "clusters/{cluster}/",
        "clusters/{cluster}/?range=month",
        "nodes/",
        "nodes/?sort=-cpu_percent",
        "nodes/{node}/",
    ),
    *("capacity/", "capacity/namespaces/", "reservations/", "findings/", "pending/", "history/", "history/?q=db-7"),
    *("overrides/", "alerts/", "settings/", "settings/modes/", "settings/links/", "settings/groups/"),
    *("capacity/pools/", "queues/", "fit/", "what-if/?cluster={name}", "incidents/", "incidents/availability/"),
)
LISTS = (
    "fleet",
    "clusters",
    "nodes",
    "namespaces",
    "reservations",
    "findings",
    "pending",
    "actions",
    "history",
    "overrides",
    "queues",
    "incidents",
    "availability",
)
GATE = "api/v1/clusters/?accepting_work=true&limit=1000"
PEOPLE, REFRESH_SECONDS, API_RATE = 20, 5, 50


class Visitor(Api):
    def __init__(self, url: str, env: dict[str, str]) -> None:
        super().__init__(url, {"admin": schedwatch("token", "bench", "--role", "admin", env=env).stdout.strip()})
        self.session = requests.Session()
        link = re.search(r"/accounts/link\S+", schedwatch("signin-link", "bench", env=env).stdout)[0]
        self.session.get(url + link, timeout=30).raise_for_status()
        self._cookies = self.session.cookies.get_dict()
        self._bearer = {"Authorization": f"Bearer {self.tokens['admin']}"}
        self._sessions = threading.local()

    def seconds(self, path: str) -> float:
        session = self._sessions.__dict__.setdefault("session", requests.Session())
        who = {"headers": self._bearer} if path.startswith(("api/", "metrics")) else {"cookies": self._cookies}
        began = time.perf_counter()
        response = session.get(f"{self.url}/{path}", allow_redirects=False, timeout=60, **who)
        if response.status_code != 200:
            raise requests.HTTPError(f"{path}: {response.status_code}")
        return time.perf_counter() - began

    def milliseconds_for(self, seconds: float, paths: list[str]) -> list[list[float]]:
        """The times of each path, asked in turn for so long, and at least 30 times."""
        end, rounds = time.monotonic() + seconds, []
        while time.monotonic() < end or len(rounds) < 30:
            rounds.append([1000 * self.seconds(path) for path in paths])
            time.sleep(0.25)
        return [list(each) for each in zip(*rounds, strict=True)]

    def p95_milliseconds(self, rounds: int = 40) -> dict[str, float]:
        """Every path in turn, so that each meets the same polls."""
        largest = max(self.list("clusters"), key=lambda cluster: cluster["node_count"])
        node = self.send("GET", "nodes/")["results"][0]
        ids = {"cluster": largest["id"], "name": largest["name"], "node": node["id"]}
        paths = [*PAGES, *(f"api/v1/{name}/" for name in LISTS), "metrics"]
        taken = [[self.seconds(path.format(**ids)) for path in paths] for _ in range(rounds + 1)][1:]
        return {f"/{path}": 1000 * p95(each) for path, each in zip(paths, zip(*taken, strict=True), strict=True)}

    def under_load(self, seconds: int, meanwhile: Callable[[], None]) -> tuple[int, list[float]]:
        """Returns the errors, and how long after its due time each request ended. None waits for another."""
        api = ["api/v1/clusters/?cluster=cluster-1", "api/v1/clusters/?accepting_work=true", "api/v1/findings/"]
        api += ["api/v1/nodes/?cluster=cluster-0", "api/v1/policy/"]
        pages = ["", "", "findings/", "history/", "nodes/"]
        plan = [(n / API_RATE, api[n % len(api)]) for n in range(seconds * API_RATE)]
        plan += [
            (n * REFRESH_SECONDS / PEOPLE, pages[n % len(pages)]) for n in range(seconds * PEOPLE // REFRESH_SECONDS)
        ]
        began = time.perf_counter()

        def visit(due: float, path: str) -> float:
            time.sleep(max(0, began + due - time.perf_counter()))
            self.seconds(path)
            return time.perf_counter() - began - due

        with ThreadPoolExecutor(64) as pool:
            visits = [pool.submit(visit, *each) for each in sorted(plan)]
            while not visits[-1].done():
                meanwhile()
                time.sleep(1)
        return sum(bool(each.exception()) for each in visits), [
            each.result() for each in visits if not each.exception()
        ]

import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from dashboard.demo import crds
from dashboard.demo.plane import PRODUCT
from dashboard.demo.processes import Child
from dashboard.demo.programs import DEFAULT_KUBERNETES, cache_dir
from tests.support import chromium
from tests.support.lab import Lab
from tests.support.planes import clean_plane
from tests.support.proxy import Proxy

pytest_plugins = ["tests.support.product", "tests.support.rig", "tests.support.services"]

gc.set_threshold(50_000)  # By default, a sixth of the time goes to collecting garbage.

ON_BOTH_DATABASES = ("gate", "polling", "scale/test_ownership.py", "api/test_lists.py", "pages/test_lists.py")
SERVERS = {"lab", "postgres", "redis", "browser", "live_server"}  # Fixtures. Others, such as `cluster`, use these.
LONGEST = ("faults/", "scale/", "cli/test_up", "deploy/test_compose_running", "pages/test_actions", "api/test_schema")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    paths = [Path(__file__).parent / name for name in ON_BOTH_DATABASES]
    for item in items:
        uses_database = {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db")
        if uses_database and any(item.path.is_relative_to(path) for path in paths):
            item.add_marker("both_databases")
        if SERVERS.intersection(item.fixturenames):
            item.add_marker("real")
    # So that no process is left running a long file alone at the end.
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(LONGEST))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keeps servers out of `make quick`, also those that a test starts without a fixture."""

    def refuse(child, command, **options):
        pytest.fail(f"It starts {command[0]}, so mark it `real`.")

    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("real"):
            patch.setattr(Child, "__init__", refuse)
        return (yield)


def hide_own_setup(patch, folder):
    patch.setenv("KUBECONFIG", str(folder / "no-kubeconfig"))
    patch.setenv("SCHEDWATCH_DATA_DIR", str(folder / "data"))
    patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    patch.delenv("KUBERNETES_SERVICE_PORT", raising=False)


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """Covers fixtures of wider scope, which run before `_isolated_test`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCHEDWATCH_CACHE_DIR", str(cache_dir()))
        hide_own_setup(patch, tmp_path_factory.mktemp("session"))
        # Whatever falls back to ~/.kube/config finds nothing. Playwright's browsers stay where they are.
        patch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def _isolated_test(monkeypatch, tmp_path):
    """No test may read the kubeconfig, service account or data of whoever runs it."""
    hide_own_setup(monkeypatch, tmp_path)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    kubernetes = os.environ.get("SCHEDWATCH_TEST_KUBERNETES", DEFAULT_KUBERNETES)
    with Lab(tmp_path_factory.mktemp("lab"), kubernetes) as running:
        yield running


def lend(lab, name, *definitions):
    plane = clean_plane(lab, name, *definitions)
    yield plane
    plane.stop_scheduler()
    plane.stop_controllers()


@pytest.fixture
def cluster(lab):
    """An empty plane named "cluster" that serves Koordinator's reservations."""
    yield from lend(lab, "cluster", crds.RESERVATIONS)


@pytest.fixture
def other_cluster(lab):
    """An empty plane named "other" with no custom resources."""
    yield from lend(lab, "other")


@pytest.fixture
def hub(lab):
    """An empty plane named "hub" that serves the members of Clusternet, Karmada and OCM."""
    yield from lend(lab, "hub", crds.CLUSTERNET, crds.KARMADA, crds.OCM)


@pytest.fixture
def make_proxy():
    with ExitStack() as stack:

        def make(plane, user=PRODUCT):
            proxy = Proxy(plane, user)
            stack.callback(proxy.close)
            return proxy

        yield make


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # As long as a click waits. Its own 5 s is one refresh of a page.

    def no_loop():
        raise RuntimeError

    with pytest.MonkeyPatch.context() as patch:
        # Playwright keeps an event loop on this thread, which Django takes for async code.
        # DJANGO_ALLOW_ASYNC_UNSAFE would do, but child processes would inherit it.
        patch.setattr("django.utils.asyncio.get_running_loop", no_loop)
        with sync_playwright() as playwright:
            yield chromium.launch(playwright)


@pytest.fixture
def browser_errors():
    """What `page` has logged as errors. A test that expects one closes the page, asserts, then clears it."""
    return []


@pytest.fixture
def page(browser, browser_errors):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(chromium.CLICK_ONLY_WHEN_READY)
        chromium.collect_errors(context, browser_errors)
        yield context.new_page()
    assert not browser_errors, f"The browser reported errors: {browser_errors}"

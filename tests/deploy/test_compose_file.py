import re
import stat
import subprocess

import pytest

from tests.deploy import stack
from tests.deploy.manual import ROOT, blocks

pytestmark = pytest.mark.real

OURS = ("migrate", "web", "worker", "beat")


@pytest.fixture
def folder(tmp_path):
    stack.prepare(tmp_path)
    return tmp_path


def having(services, check):
    return {name for name, service in services.items() if check(service)}


@pytest.mark.parametrize("name", ["SCHEDWATCH_SECRET_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "KUBECONFIG_UID"])
def test_there_is_no_default_for(folder, name):
    assert f"\n{name}=''\n" in (ROOT / ".env.example").read_text()
    stack.set_in_env_file(folder, **{name: ""})
    refusal = stack.configure(folder)
    assert refusal.returncode != 0
    assert re.search(f"{name}.*set it in .env", refusal.stderr)


def test_the_env_file_is_private_and_never_overwritten(folder):
    before = (folder / ".env").read_text()
    assert subprocess.run(["sh", "-c", blocks("Compose")[0]], cwd=folder, capture_output=True).returncode != 0
    assert (folder / ".env").read_text() == before
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600


def test_only_web_is_published_and_only_on_loopback(folder):
    services = stack.services(folder, WEB_PORT="9000")
    assert having(services, lambda service: "ports" in service or "network_mode" in service) == {"web"}
    assert [(port["host_ip"], port["published"]) for port in services["web"]["ports"]] == [("127.0.0.1", "9000")]


def test_only_workers_get_kubeconfigs_and_alert_urls(folder):
    stack.set_in_env_file(folder, SCHEDWATCH_ALERT_URLS="json://pager.example", SCHEDWATCH_OIDC_CLIENT_SECRET="of-web")
    services = stack.services(folder)
    assert having(services, lambda service: "pager.example" in str(service)) == {"worker"}
    assert having(services, lambda service: "of-web" in str(service)) == {"web"}
    assert having(services, lambda service: str(folder / "kubeconfigs") in str(service)) == {"worker"}
    assert [volume["read_only"] for volume in services["worker"]["volumes"]] == [True]


def test_workers_run_as_the_owner_of_the_kubeconfigs_who_is_never_root(folder):
    owner = (folder / "kubeconfigs").stat().st_uid
    assert stack.services(folder)["worker"]["user"] == f"{owner}:10001"
    assert owner != 0


def test_our_services_are_confined(folder):
    services = stack.services(folder)
    confined = having(services, lambda service: service.get("read_only") and service["cap_drop"] == ["ALL"])
    assert confined >= set(OURS)
    assert re.findall("^USER (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["10001:10001"]


def test_every_documented_setting_can_be_set(folder):
    (folder / "channels.env").write_text("SCHEDWATCH_CHANNEL_NAME='json://pager.example'\n")
    documented = set(re.findall(r"^\| `(SCHEDWATCH_\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))
    passed = {name for service in stack.services(folder).values() for name in service["environment"]}
    assert documented - passed - stack.image()[1].keys() == set()


@pytest.mark.parametrize("password", ["a/b", "a@b", "a b", "a%41", "a#b", 'a"b', "é"])
def test_a_redis_password_that_a_url_would_change_is_refused(folder, password):
    redis = stack.services(folder, REDIS_PASSWORD=password)["redis"]
    shell, *arguments = redis["command"]
    env = redis["environment"] | {"PATH": str(folder)}
    refusal = subprocess.run([f"/bin/{shell}", *arguments], env=env, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "REDIS_PASSWORD goes into a URL" in refusal.stderr

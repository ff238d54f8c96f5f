"""A policy file that the Helm chart and Compose apply at start."""

import base64
import json

import pytest

from tests.deploy import stack as compose
from tests.deploy.manual import ROOT
from tests.deploy.test_helm import LEAST, pods, rendered
from tests.policy.files import EXAMPLE, MANUAL
from tests.support.product import environment, schedwatch

pytestmark = pytest.mark.real

PAGER = "json://127.0.0.1:9/"


def test_the_chart_applies_the_file_after_the_migration(tmp_path):
    (file := tmp_path / "in-git.yaml").write_bytes(EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))
    documents = rendered([*LEAST, "channels={pager}"], f"--set-file=policy={file}")
    jobs = {each["metadata"]["name"]: each["metadata"]["annotations"] for each in documents if each["kind"] == "Job"}
    assert {name: (each["helm.sh/hook"], each.get("helm.sh/hook-weight", "0")) for name, each in jobs.items()} == {
        "schedwatch-migrate": ("pre-install,pre-upgrade", "0"),
        "schedwatch-policy": ("pre-install,pre-upgrade", "1"),
    }
    specs = pods(documents)
    assert {role for role, spec in specs.items() if "CHANNEL_PAGER" in json.dumps(spec)} == {"policy", "worker"}

    (files,) = (each["binaryData"] for each in documents if each["kind"] == "ConfigMap")
    (container,) = specs["policy"]["containers"]
    (mount,) = (each["mountPath"] for each in container["volumeMounts"] if each["name"] == "policy")
    for name, content in files.items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    arguments = [word.replace(f"{mount}/", f"{tmp_path}/") for word in container["args"]]
    applied = schedwatch(*arguments, env=environment(tmp_path / "data", CHANNEL_PAGER=PAGER))
    assert applied.stdout.endswith("Applied.\n"), applied.stderr


def test_compose_applies_the_file_before_the_workers_start(tmp_path):
    compose.prepare(tmp_path)
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    (tmp_path / "policy.yaml").write_text(EXAMPLE)
    (tmp_path / "channels.env").write_text(f"SCHEDWATCH_CHANNEL_PAGER='{PAGER}'\n")
    with (tmp_path / ".env").open("a") as file:
        file.writelines(f"{line}\n" for line in MANUAL.splitlines() if line.startswith("COMPOSE_FILE="))
    with compose.Stack(tmp_path) as stack:
        services = stack.services
        assert {name for name, service in services.items() if PAGER in str(service)} == {"policy", "worker"}
        assert services["worker"]["depends_on"].keys() == {"migrate", "policy"}
        assert (services["policy"]["read_only"], "build" in services["policy"]) == (True, False)
        stack.up("policy")
        assert stack.running["policy"][0].output().endswith("Applied.\n")

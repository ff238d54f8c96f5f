"""We refuse what `kubectl apply --dry-run=server` refuses, and nothing else."""

import json
import os

import pytest

from dashboard.demo import manifests as make
from scheduling.manifests.validation import schema
from tests.fit.builders import ask, deployment, node
from tests.manifests.mistakes import GONE, KINDS, accepted_by_kubectl, changed, our_objection, seeded, valid

SEEDS = int(os.environ.get("MISTAKE_SEEDS", "150"))
FIRST_SEED = int(os.environ.get("MISTAKE_FIRST_SEED", "0"))

# Each with the end of the field that the message must name.
MISTAKES = [
    ("Deployment", "spec selector", GONE, "spec.selector"),
    ("Deployment", "spec selector", {}, "spec.selector"),
    ("Deployment", "spec selector matchLabels app", "other", "spec.selector"),
    ("Job", "spec selector", {"matchLabels": {"app": "web"}}, "spec.selector"),
    ("Deployment", "app resources limits nvidia.com/gpu", GONE, "requests.nvidia.com/gpu"),
    ("Deployment", "app resources limits nvidia.com/gpu", 2, "requests.nvidia.com/gpu"),
    ("Pod", "app resources requests hugepages-2Mi", "2Mi", "requests.hugepages-2Mi"),
    ("Job", "pod restartPolicy", GONE, "spec.restartPolicy"),
    ("CronJob", "pod restartPolicy", "Always", "spec.restartPolicy"),
    ("DaemonSet", "pod restartPolicy", "Never", "spec.restartPolicy"),
    ("Deployment", "pod activeDeadlineSeconds", 5, "activeDeadlineSeconds"),
    ("Deployment", "apiVersion", "extensions/v1beta1", "apiVersion"),
    ("StatefulSet", "apiVersion", "apps/v1beta2", "apiVersion"),
    ("CronJob", "apiVersion", "batch/v1beta1", "apiVersion"),
    ("Pod", "apiVersion", GONE, "apiVersion"),
    ("Deployment", "metadata name", "My_App", "metadata.name"),
    ("Deployment", "metadata name", "", "metadata.name"),
    ("StatefulSet", "metadata name", "with.dot", "metadata.name"),
    ("Job", "metadata name", "j" * 64, "metadata.name"),
    ("CronJob", "metadata name", "c" * 53, "metadata.name"),
    ("Deployment", "metadata labels", {"version": "1.0+build"}, "labels.version"),
    ("Deployment", "app name", "App", "containers[0].name"),
    ("Deployment", "app name", "setup", "initContainers[0].name"),
    ("Deployment", "app image", GONE, "containers[0].image"),
    ("Pod", "app image", "app ", "containers[0].image"),
    ("Deployment", "app volumeMounts 0 name", "absent", "volumeMounts[0].name"),
    ("Deployment", "app volumeMounts 0 mountPath", "/data", "volumeMounts[1].mountPath"),
    ("Deployment", "pod volumes 0 emptyDir", {}, "volumes[0].emptyDir"),
    ("Deployment", "app env 0 value", 8080, "env[0].value"),
    ("Deployment", "app ports 0 name", "a-very-long-port-name", "ports[0].name"),
    ("Deployment", "app ports 0 hostPort", 9090, "ports[1].hostPort"),
    ("Deployment", "app livenessProbe tcpSocket", {"port": 80}, "livenessProbe"),
    ("Deployment", "app securityContext privileged", True, "allowPrivilegeEscalation"),
    ("Deployment", "app securityContext fsGroup", 1, "securityContext.fsGroup"),
    ("Deployment", "app imagePullSecrets", [], "imagePullSecrets"),
    ("Deployment", "app nonsense", 1, "containers[0].nonsense"),
    ("Deployment", "pod initContainers 1 restartPolicy", GONE, "startupProbe"),
    ("Deployment", "spec strategy rollingUpdate maxSurge", 0, "maxUnavailable"),
    ("Deployment", "spec strategy type", "Recreate", "rollingUpdate"),
    ("DaemonSet", "spec updateStrategy rollingUpdate maxUnavailable", GONE, "maxSurge"),
    ("DaemonSet", "spec replicas", 1, "spec.replicas"),
    ("CronJob", "spec schedule", "0 0 * *", "spec.schedule"),
    ("CronJob", "spec schedule", "0 24 * * *", "spec.schedule"),
]
UNUSUAL = [
    ("Deployment", "metadata name", "has.dot"),
    ("Deployment", "metadata name", "d" * 253),
    ("Deployment", "app resources requests nvidia.com/gpu", GONE),
    ("Deployment", "app env 1 name", "MODE"),
    ("Deployment", "app ports", [{"containerPort": port} for port in range(1, 300)]),
    ("Deployment", "app image", "app "),
    ("Deployment", "pod volumes 2 emptyDir", GONE),
    ("Deployment", "pod tolerations", [{"operator": "Exists"}]),
    ("Deployment", "spec strategy rollingUpdate maxSurge", "200%"),
    ("StatefulSet", "app volumeMounts 0 name", "disk"),
    ("StatefulSet", "pod hostname", "Not_Used"),
    ("StatefulSet", "spec serviceName", GONE),
    ("CronJob", "spec schedule", "@every 1h30m"),
    ("CronJob", "spec schedule", "0 0 ? * 0/2"),
]


@pytest.mark.parametrize(("kind", "path", "value", "field"), MISTAKES, ids=[" ".join(each[:2]) for each in MISTAKES])
def test_a_mistake_is_named_with_its_line_and_field(kind, path, value, field):
    manifest = changed(kind, path, value)
    manifest["metadata"].setdefault("name", "web")

    place = our_objection(manifest, 34).partition(": ")[0]

    assert place.startswith("Line ")
    assert place.endswith(field)


@pytest.mark.real
def test_the_api_server_agrees_on_the_listed_cases(other_cluster, tmp_path):
    wrong = [changed(*each[:3]) for each in MISTAKES]
    right = [*map(valid, KINDS), *(changed(*each) for each in UNUSUAL)]

    accepted = accepted_by_kubectl(other_cluster, wrong + right, tmp_path)

    assert [each[:3] for each, taken in zip(MISTAKES, accepted, strict=False) if taken] == []
    assert all(accepted[len(wrong) :]), (tmp_path / "refusals.txt").read_text()
    assert [said for each in right if (said := our_objection(each, other_cluster.minor))] == []


def is_refused_later(title, minor):
    """Older API servers store these, and then refuse the pods or never schedule them."""
    in_a_stateful_set = title.startswith(("StatefulSet spec template spec", "StatefulSet spec volumeClaimTemplates"))
    return minor < 34 and (in_a_stateful_set or ("nodeSelectorTerms" in title and " values " in title))


@pytest.mark.real
def test_the_api_server_agrees_on_seeded_changes(other_cluster, tmp_path):
    titles, manifests = zip(*map(seeded, range(FIRST_SEED, FIRST_SEED + SEEDS)), strict=True)

    accepted = accepted_by_kubectl(other_cluster, manifests, tmp_path)

    ours = [our_objection(each, other_cluster.minor) for each in manifests]
    print(f"kubectl refused {accepted.count(False)} of {SEEDS}")
    assert SEEDS / 2 < accepted.count(False) < SEEDS * 0.9
    different = {
        f"{title} -> {said or 'taken'}"
        for title, taken, said in zip(titles, accepted, ours, strict=True)
        if taken == bool(said) and not (taken and is_refused_later(title, other_cluster.minor))
    }
    assert not different, "\n".join(sorted(different))


def differences(shape, theirs, definitions, minor, path):
    if isinstance(shape, schema.Since):
        shape = shape.shape
    if reference := theirs.get("$ref"):
        theirs = definitions[reference.rpartition("/")[2]]
    if isinstance(shape, list):
        yield from differences(shape[0], theirs["items"], definitions, minor, path)
    elif isinstance(shape, dict):
        ours = {name for name, each in shape.items() if not isinstance(each, schema.Since) or each.minor <= minor}
        yield from (f"{path}.{name}" for name in ours ^ theirs["properties"].keys())
        for name in ours & theirs["properties"].keys():
            yield from differences(shape[name], theirs["properties"][name], definitions, minor, f"{path}.{name}")
    elif shape in (str, int, bool) and theirs["type"] != {str: "string", int: "integer", bool: "boolean"}[shape]:
        yield path


@pytest.mark.real
@pytest.mark.parametrize("kind", schema.OBJECTS)
def test_the_schema_has_the_api_servers_fields(lab, kind):
    plane = lab.plane("other")
    definitions = json.loads(plane.api.text("/openapi/v2"))["definitions"]
    (theirs,) = (each for name, each in definitions.items() if name.endswith(f".v1.{kind}"))

    assert list(differences(schema.OBJECTS[kind], theirs, definitions, plane.minor, kind)) == []


NEWER = {
    "a field that the cluster is too old for": ({"hostnameOverride": "a"}, "v1.33.4", None),
    "and one that it has": ({"hostnameOverride": "a"}, "v1.34.0-gke.1", True),
    "a name that it is too old for": ({"containers": [make.container(env=[{"name": "A:B"}])]}, "v1.31.0", None),
    "a field that no release has": ({"quantumEntanglement": True}, "v1.37.0", None),
    "which a later one may act on": ({"quantumEntanglement": True}, "v1.38.0", None),
}


@pytest.mark.parametrize(("spec", "version", "fits"), NEWER.values(), ids=list(NEWER))
def test_a_field_of_a_later_release_is_no_yes_before_it(spec, version, fits):
    answer = ask([node("a")], deployment(**spec), version=version)

    assert answer.fits is fits
    assert any(f"spec.template.spec.{name}" in each for name in spec for each in answer.reasons) == (not fits)


ONCE = {"spec": make.pod("p", restartPolicy="Never")["spec"]}
SUSPENDED = make.manifest("batch/v1", "Job", "j", spec={"suspend": True, "template": ONCE})


@pytest.mark.parametrize(
    "manifest",
    [deployment("s" * 53, kind="StatefulSet"), deployment(containers=[{"name": "a", "image": "a "}]), SUSPENDED],
)
def test_a_workload_that_will_get_no_pods_is_no_yes(manifest):
    assert ask([node("a")], manifest).fits is None

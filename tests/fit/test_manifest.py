import json
from pathlib import Path

import pytest
import yaml

from dashboard.demo import manifests as make
from scheduling.manifests.documents import ManifestError
from scheduling.manifests.workloads import simple_manifest
from scheduling.simulator.queries.fit import fit
from tests.fit.builders import (
    GPU,
    apart,
    cluster_usage,
    cpu,
    daemon_set,
    deployment,
    label,
    node,
    on_nodes,
    port,
    request,
    spread,
    term,
    workloads,
)
from tests.support.reading import read_request

CHART = (Path(__file__).parent / "chart.yaml").read_text(encoding="utf-8")
OBJECTS = json.loads(json.dumps(list(yaml.safe_load_all(CHART)), default=str))
GI = 2**30


def test_a_chart():
    (web,) = read_request(CHART.encode()).pod_sets

    assert (web.title, web.namespace, web.replicas) == ("Deployment/web", "shop", 3)
    assert web.requests == {"cpu": 500, "memory": GI, "pods": 1}
    assert web.labels.items() >= {"app": "web", "released": "2030-01-01"}.items()


SAVED = {
    "byte-order mark": CHART.encode("utf-8-sig"),
    "joined files with such marks": "---\n\ufeff".join(CHART.split("---\n")).encode(),
    "UTF-16": CHART.encode("utf-16"),
    "CRLF": CHART.replace("\n", "\r\n").encode(),
    "empty documents": f"---\n---\n# nothing\n{CHART}---\n...\n".encode(),
    "whole numbers with a point": CHART.replace("replicas: 3", "replicas: 3.0").encode(),
    "helm's preamble": f"Pulled: registry.example/shop:1\nDigest: sha256:00\n{CHART}".encode(),
    "JSON with tabs": json.dumps(OBJECTS[1], indent="\t").encode(),
    "JSON without spaces": json.dumps(OBJECTS[1], separators=(",", ":")).encode(),
    "JSON with an emoji": json.dumps(OBJECTS).replace("port", "\\ud83d\\ude00\x7f").encode(),
    "JSON objects in a row": "\n".join(json.dumps(each, indent=4) for each in OBJECTS).encode(),
    "with nothing between them": "".join(map(json.dumps, OBJECTS)).replace('"port"', '"}{"').encode(),
    "and in UTF-16": "\r\n".join(map(json.dumps, OBJECTS)).encode("utf-16"),
    "JSON with lines between": "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
    "a repeated key in the Service": CHART.replace("  ports:", "  type: A\n  type: B\n  ports:").encode(),
    "a repeated label": CHART.replace("        released", "        released: soon\n        released").encode(),
    "a reused anchor": CHART.replace("  annotations:", "  annotations: &labels").encode(),
    "a List": yaml.safe_dump({"kind": "List", "items": OBJECTS}).encode(),
    "the API's own list": json.dumps(
        {"items": [OBJECTS[1] | {"kind": None, "apiVersion": None}], "kind": "DeploymentList", "apiVersion": "apps/v1"}
    ).encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=list(SAVED))
def test_however_it_is_saved(data):
    assert read_request(data) == read_request(CHART.encode())


def job(**spec):
    template = {"spec": make.pod("p", restartPolicy="Never")["spec"]}
    return make.manifest("batch/v1", "Job", "j", spec={"template": template, **spec})


def rollout(*args, **spec):
    return deployment(*args, kind="Rollout", **spec) | {"apiVersion": "argoproj.io/v1alpha1"}


def borrowing(name, lender, **reference):
    return rollout(name) | {"spec": {"replicas": 5, "workloadRef": {"kind": "Deployment", "name": lender} | reference}}


HOURLY = {"schedule": "@hourly", "jobTemplate": {"spec": job(parallelism=3)["spec"]}}
REPLICAS = {
    "a replication controller": (deployment(replicas=4, kind="ReplicationController") | {"apiVersion": "v1"}, 4),
    "a rollout": (rollout(replicas=4), 4),
    "a pod": (make.pod("p"), 1),
    "left out": (deployment(replicas=None), 1),
    "none": (deployment(replicas=0), 0),
    "a job runs one at a time": (job(completions=9), 1),
    "or in parallel": (job(parallelism=4), 4),
    "but no more than it needs": (job(parallelism=4, completions=2), 2),
    "a cron job": (make.manifest("batch/v1", "CronJob", "c", spec=HOURLY), 3),
}


@pytest.mark.parametrize(("manifest", "expected"), REPLICAS.values(), ids=list(REPLICAS))
def test_replicas(manifest, expected):
    assert workloads(manifest)[0].replicas == expected


def asking(resources, /, **spec):
    return make.pod("p", containers=[make.container() | {"resources": resources}], **spec)


REQUESTS = {
    "a request of zero stays": (asking({"requests": {"cpu": 0}, "limits": {"cpu": 1}}), {}),
    "a GPU limit": (asking({"limits": {GPU: 2}}), {GPU: 2}),
    "a pod's own limit": (asking({}, resources={"limits": {"cpu": 2}}), {"cpu": 2000}),
    "yields to its containers": (asking({"limits": {"cpu": 1}}, resources={"limits": {"cpu": 2}}), {"cpu": 1000}),
    "a pod's own request": (asking({"limits": {"cpu": 1}}, resources={"requests": {"cpu": 3}}), {"cpu": 3000}),
}


@pytest.mark.parametrize(("manifest", "expected"), REQUESTS.values(), ids=list(REQUESTS))
def test_requests(manifest, expected):
    assert workloads(manifest)[0].requests == expected | {"pods": 1}


def test_a_saved_pod_is_placed_anew():
    answer = fit(cluster_usage(node("a"), node("b")), request(make.pod("p", node="a")))

    assert answer.nodes == ("a", "b")
    assert "placed anew" in answer.notes[0]


@pytest.mark.parametrize("build", [deployment, rollout])
def test_a_controller_stands_for_what_it_made(build):
    web = build(replicas=2)
    replica_set = deployment("web-5d", 2, kind="ReplicaSet")
    web["metadata"]["uid"] = replica_set["metadata"]["uid"] = "u"
    replica_set["metadata"]["ownerReferences"] = [make.reference(web) | {"controller": True}]

    read = workloads(make.pod("web-5d-x", owner=replica_set), web, replica_set)

    assert [each.title for each in read] == [f"{web['kind']}/web"]


def test_what_is_left_out_is_named():
    test = make.pod("probe", annotations={"helm.sh/hook": "test"})
    foreign = job() | {"apiVersion": "batch.example.com/v1"}

    (web,) = workloads(daemon_set() | {"apiVersion": "apps.kruise.io/v1alpha1"}, test, deployment(), foreign)

    assert web.notes == ("Not counted, since helm runs its tests only on request: Pod/probe.",)
    assert web.left_out == ("DaemonSet/agent", "Job/j")


@pytest.mark.parametrize(("replicas", "room", "fits"), [(1, "8", None), (0, "8", None), (1, "1", False)])
def test_pods_that_are_left_out_void_a_yes_but_not_a_no(replicas, room, fits):
    big = borrowing("big", "not-in-the-file")

    answer = fit(cluster_usage(node("a", cpu=room)), request(deployment(replicas=replicas, **cpu("2")), big))

    assert answer.fits is fits
    assert "Not counted, since we cannot tell what pods it makes: Rollout/big." in answer.unknown


REFERENCES = {
    "a Deployment at zero": (0, {}, {"Deployment/web": 0, "Rollout/new": 5}),
    "which leaves nothing to take over": (0, {"scaleDown": "onsuccess"}, {"Deployment/web": 0, "Rollout/new": 5}),
    "both run by default": (3, {}, {"Deployment/web": 3, "Rollout/new": 5}),
    "or when told to": (3, {"scaleDown": "never"}, {"Deployment/web": 3, "Rollout/new": 5}),
    "one takes over": (3, {"scaleDown": "progressively"}, {"Deployment/web": 3}),
    "from the default replica too": (None, {"scaleDown": "onsuccess"}, {"Deployment/web": 1}),
    "another kind": (0, {"kind": "PodTemplate"}, {"Deployment/web": 0}),
}


@pytest.mark.parametrize(("replicas", "reference", "expected"), REFERENCES.values(), ids=list(REFERENCES))
def test_a_rollout_that_refers_to_a_deployment(replicas, reference, expected):
    read = workloads(borrowing("new", "web", **reference), deployment(replicas=replicas, **cpu("2")))

    assert {each.title: each.replicas for each in read} == expected
    assert all(each.requests["cpu"] == 2000 for each in read)
    assert read[0].left_out == (() if "Rollout/new" in expected else ("Rollout/new",))


def test_a_rollout_is_scaled_and_labelled_like_a_deployment():
    spec = {"minReplicas": 5, "scaleTargetRef": {"kind": "Rollout", "name": "stable"}}
    scaler = make.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "stable", spec=spec)
    own_revision = apart(term(matchLabelKeys=["rollouts-pod-template-hash"]))
    rollouts = [rollout(name, None, {"app": "web"}, **own_revision) for name in ("stable", "canary")]

    answer = fit(cluster_usage(node("a"), node("b")), request(scaler, *rollouts))

    assert [(line.replicas, line.wanted) for line in answer.workloads] == [(2, 5), (1, 1)]


@pytest.mark.parametrize(
    ("replicas", "target", "expected"), [(None, "web", 5), (9, "web", 9), (0, "web", 0), (None, "other", 1)]
)
def test_an_autoscaler_sets_the_least_replicas(replicas, target, expected):
    spec = {"minReplicas": 5, "scaleTargetRef": {"kind": "Deployment", "name": target}}
    scaler = make.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)

    assert workloads(scaler, deployment(replicas=replicas))[0].replicas == expected


@pytest.mark.parametrize(("memory", "noted"), [("512m", True), ("512", True), ("512M", False), ("0", False)])
def test_memory_in_the_wrong_unit_is_pointed_out(memory, noted):
    (pod,) = workloads(asking({"requests": {"memory": memory}}))

    assert any("under 1 Mi of memory" in note for note in pod.notes) == noted


def test_the_form():
    asked = read_request(simple_manifest("500m", "1Gi", 2, 7))
    (workload,) = asked.pod_sets

    assert (workload.replicas, workload.requests) == (7, {"cpu": 500, "memory": GI, GPU: 2, "pods": 1})
    assert fit(cluster_usage(node("g", gpus=2, taints=[f"{GPU}=present:NoSchedule"])), asked).replicas == 1


def changed(old, new):
    assert old in CHART
    return CHART.replace(old, new).encode()


def dumped(*manifests):
    return yaml.safe_dump_all(json.loads(json.dumps(manifests))).encode()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 900))
CPU = "Line 39, document 2, spec.template.spec.containers[0].resources.requests.cpu: "

ERRORS = {
    "empty": (b"", "no workload here"),
    "prose": (b"hello", "Line 1, document 1: this is plain text"),
    "only a service": (dumped(OBJECTS[0]), "found Service"),
    "no kind": (changed("kind: Deployment\n", ""), "Line 12, document 2: this object has no kind"),
    "lower-case kind": (changed("kind: Deployment", "kind: deployment"), "capital letters"),
    "misspelt kind": (changed("kind: Deployment", "kind: Deploymnet"), "Kubernetes has no kind 'Deploymnet'"),
    "only a reference": (dumped(borrowing("new", "web")), "cannot tell what pods it makes: Rollout/new"),
    "a Rollout outside Argo": (changed("kind: Deployment", "kind: Rollout"), "Kubernetes has no kind 'Rollout'"),
    "a chart's template": (changed("  replicas: 3", "  {{- with .Values.a }}"), "render it first"),
    "a value's template": (changed("name: web\n  namespace", "name: {{ .Name }}-a\n  namespace"), "a template"),
    "a tag that is not text": (changed("  replicas: 3", "  replicas: !%c0%80 3"), "has a % escape that is not UTF-8"),
    "broken": (changed("  replicas: 3", "  replicas: [3"), "Line 22, column 11: this is not valid YAML"),
    "a tab": (changed("  replicas", "\treplicas"), "There is a tab here."),
    "a no-break space": (changed("kind: Deployment", "kind:\u00a0Deployment"), "There is a no-break space here."),
    "a fence": (f"```yaml\n{CHART}```".encode(), "There is a Markdown fence here."),
    "not UTF-8": (CHART.encode("latin-1"), "Line 19: this is not text in UTF-8"),
    "unrendered": (changed("replicas: 3", "replicas: {{ .Values.count }}"), "render it first"),
    "wrong quantity": (changed("cpu: 0.5", "cpu: 1Mb"), f"{CPU}'1Mb' is not a quantity"),
    "decimal comma": (changed("cpu: 0.5", "cpu: 0,5"), f"{CPU}'0,5' is not a quantity"),
    "negative": (changed("cpu: 0.5", "cpu: -1"), f"{CPU}a quantity must not be negative"),
    "infinite": (changed("cpu: 0.5", "cpu: .inf"), f"{CPU}'.inf' is not a quantity"),
    "true": (changed("cpu: 0.5", "cpu: yes"), CPU),
    "above its limit": (changed("cpu: 0.5", "cpu: 3"), f"{CPU}the request is above its limit of 2"),
    "unknown resource": (changed("cpu: 0.5", "gpu: 1"), "requests.gpu: unknown resource"),
    "half a GPU": (changed("cpu: 0.5", f"{GPU}: 0.5"), "whole numbers"),
    "repeated key": (
        changed("  replicas: 3", "  replicas: 3\n  replicas: 1"),
        "Line 22, document 2: the key 'replicas'",
    ),
    "no line between objects": (CHART.replace("---", "").encode(), "the key 'kind' appears twice"),
    "misspelt": (changed("resources:", "resource:"), "Did you mean resources?"),
    "misspelt replicas": (changed("replicas:", "replica:"), "Did you mean replicas?"),
    "misspelt requests": (changed("requests:", "request:"), "resources.request: unknown field"),
    "misplaced": (changed("  replicas: 3", "  nodeSelector: {a: b}"), "spec.nodeSelector: this field does not belong"),
    "number as label": (changed("2030-01-01", "1.10"), "labels.released: expected text, found a number. Put it in"),
    "quoted replicas": (changed("replicas: 3", "replicas: '3'"), "spec.replicas: expected a whole number"),
    "negative replicas": (changed("replicas: 3", "replicas: -1"), "must not be negative"),
    "no containers": (dumped(make.pod("p", containers=[])), "at least one container"),
    "no template": (dumped(make.manifest("apps/v1", "Deployment", "d")), "spec.template.spec.containers: a pod needs"),
    "operator": (dumped(deployment(**on_nodes(label("a", "in", "b")))), "'in' is not one of In, NotIn"),
    "no values": (dumped(deployment(**on_nodes(label("a", "In")))), "In needs values"),
    "bare selector": (dumped(deployment(**apart(term(labelSelector={"app": "web"})))), "labelSelector.app: unknown"),
    "no topology key": (dumped(deployment(**apart({}))), "topologyKey: this field is required"),
    "zero skew": (dumped(deployment(**spread(maxSkew=0))), "maxSkew: this must be at least 1"),
    "too deep": (b"[" * 65 + b"]" * 65, "limit of 64 levels"),
    "far too deep": (b"[" * 500_000, "nesting"),
    "too deep without brackets": (b"- " * 500_000, "nesting"),
    "too deep by aliases": (TOWER.encode(), "limit of 64 levels"),
    "alias bomb": (BOMB.encode(), "200,000 values"),
    "too deep in what we skip": (b"kind: ConfigMap\ndata: " + b"[" * 501 + b"]" * 501, "limit of 500 levels"),
    "an alias to itself": (b"&a [*a]", "no complete anchor"),
    "too many replicas": (dumped(deployment("a", 9000), deployment("b", 1001)), "limit of 10,000"),
    "too many workloads": (dumped(*(make.pod(f"p{n}") for n in range(101))), "limit of 100"),
    "too many DaemonSets": (dumped(*(daemon_set(f"d{n}") for n in range(21))), "DaemonSets than the limit of 20"),
    "or rules in them": (dumped(*(daemon_set(n, **apart(*[term()] * 17)) for n in "ab")), "all DaemonSets together"),
    "too many terms": (dumped(deployment(**apart(*[term()] * 101))), "limit of 100"),
    "too many rules": (dumped(deployment(**apart(*[term()] * 33))), "32 for a pod"),
    "a huge number": (changed("replicas: 3", "replicas: " + "9" * 5000), "expected a whole number"),
    "a huge hexadecimal": (changed("cpu: 0.5", "cpu: 0x" + "f" * 5000), "is not a quantity"),
}


@pytest.mark.parametrize(("data", "words"), ERRORS.values(), ids=list(ERRORS))
def test_bad_input_is_refused_with_place_and_cause(data, words):
    with pytest.raises(ManifestError) as caught:
        read_request(data)

    assert words in str(caught.value)


def test_a_python_tag_builds_nothing():
    tagged = changed("Café front", "!!python/name:os.getcwd Café front")

    assert read_request(tagged) == read_request(CHART.encode())


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from places(child, (*path, key))


RICH = json.dumps(
    [
        make.statefulset(
            "db",
            requests={"cpu": "1"},
            pod_spec=spread() | apart(term(matchLabelKeys=["app"])) | {"tolerations": [{"key": "a"}]},
        ),
        make.pod(
            "p", claims=["data"], hostNetwork=True, overhead={"cpu": "1"}, **port(), **on_nodes(label("a", "Gt", "1"))
        ),
        make.claim("data"),
        make.namespace("default", {"team": "a"}),
        daemon_set(),
        deployment(replicas=0),
        borrowing("new", "web", scaleDown="never"),
        rollout("own"),
    ]
)
JUNK = [None, True, -1, 2**70, 0.5, "", "x", [], [None], [[]], ["x"], [{}], {}, {"x": None}, {"x": []}, {"x": 1}]


def with_junk(path, junk):
    parent = manifests = json.loads(RICH)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = junk
    return manifests


@pytest.mark.parametrize("junk", JUNK, ids=repr)
@pytest.mark.slow
def test_any_value_anywhere_gives_an_answer_or_an_error_with_a_place(junk):
    assert read_request(RICH.encode())
    for path in list(places(json.loads(RICH)))[1:]:
        try:
            read = request(*with_junk(path, junk))
        except ManifestError as error:
            assert str(error).startswith("Line 1"), path
        else:
            assert fit(cluster_usage(node("a")), read).summary, path

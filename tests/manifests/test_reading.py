import json
import tracemalloc

import msgspec
import pytest
import yaml

from dashboard.demo import manifests as make
from scheduling.manifests import parsing
from scheduling.manifests.documents import ManifestError
from scheduling.manifests.sources import Source
from scheduling.manifests.workloads import read_manifest
from tests.fit.builders import ask, cpu, deployment, node, request, workloads
from tests.manifests.charts import chart, costly
from tests.support.reading import read_request

WEB = yaml.safe_dump(deployment(**cpu("1")))


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_a_large_chart_becomes_a_small_request(dump):
    read = read_request(chart(8_000_000, dump))

    assert len(read.pod_sets) == 10
    assert len(msgspec.json.encode(read)) < 30_000


SKIPPED = {
    "many objects": "---\napiVersion: v1\nkind: Service\n" * 5_000,
    "many values": f"data: [{'1,' * 300_000}]\nkind: ConfigMap\n",
    "deep nesting": f"kind: Service\nspec: {'[' * 200}{']' * 200}\n",
    "many aliases": f"kind: Service\na: &a x\nb: [{'*a,' * 5_000}]\n",
    "aliases that multiply": "kind: Service\na0: &a0 x\n"
    + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
    "a name that is a number": "kind: Service\nmetadata: {name: 7, namespace: 8}\n",
    "an equals sign": "kind: CustomResourceDefinition\nspec: {enum: [=]}\n",
}


@pytest.mark.parametrize("other", SKIPPED.values(), ids=list(SKIPPED))
def test_objects_that_make_no_pods_count_toward_no_limit(other):
    assert read_request(f"{other}---\n{WEB}".encode()) == read_request(WEB.encode())


@pytest.mark.parametrize("name", list(costly(1_000)))
@pytest.mark.slow
def test_memory_does_not_grow_with_the_size(name, monkeypatch):
    for module in ("parsing", "contents"):
        monkeypatch.setattr(f"scheduling.manifests.{module}.MAX_VALUES", 1_000)
    monkeypatch.setattr("scheduling.manifests.contents.MAX_SUPPORTING_VALUES", 1_000)
    data = costly(200_000)[name]
    tracemalloc.start()
    try:
        said = read_request(data).pod_sets[0].title
    except ManifestError as error:
        said = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

    assert said == "Deployment/web" or "limit" in said or "more than 1,000 values" in said
    assert peak < 1_500_000


def test_a_workload_past_a_limit_is_refused_without_reading_on():
    with pytest.raises(ManifestError, match="more than 200,000 values"):
        read_request(b"apiVersion: v1\nkind: Pod\nspec: [" + b"1," * 210_000 + b"} not even YAML")


def test_only_the_service_accounts_in_use_are_sent_on():
    accounts = [make.manifest("v1", "ServiceAccount", f"a{n}") for n in range(1_000)]

    assert len(request(deployment(serviceAccountName="a7"), *accounts).objects) == 1


def test_one_sentence_names_the_secrets_that_the_manifest_does_not_bring():
    both = [deployment(name, volumes=[{"name": "s", "secret": {"secretName": name}}]) for name in ("web", "db")]

    answer = ask([node("a")], *both, make.manifest("v1", "Secret", "db"))

    assert answer.unknown == ("We do not check that the pods can get their images and Secret/web.",)


def test_an_item_of_a_list_may_use_an_anchor_from_one_that_is_skipped():
    text = """
kind: List
items:
  - {kind: ConfigMap, data: {pod: &pod {containers: [{name: a, image: a}]}}}
  - &first {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: *pod}
  - {<<: *first, metadata: {name: b}}
"""
    assert [each.title for each in read_request(text.encode()).pod_sets] == ["Pod/a", "Pod/b"]


SCALARS = {"y": True, "Off": False, "1e3": 1000, "010": 8, "09": 9, "0x1F": 31, "1_000": 1000, "1:30": "1:30"}
SCALARS |= {"2030-01-01": "2030-01-01", "!!str 3": "3", "'3'": "3", ".5": 0.5, "1e999": "1e999"}


@pytest.mark.parametrize(("text", "value"), SCALARS.items())
def test_values_are_read_as_kubectl_reads_them(text, value):
    found = []
    parsing.Parser(found.append, bool).parse(Source(f"a: {text}".encode()))

    assert (found[0].field.value["a"], type(found[0].field.value["a"])) == (value, type(value))


def test_an_error_names_its_file_and_counts_lines_through_json_objects_in_a_row():
    row = f"{json.dumps(make.namespace('a'), indent=1)}\n{json.dumps(deployment('b', replicas=-1), indent=1)}"

    with pytest.raises(ManifestError, match=r"^b\.json: Line 16, document 2, spec\.replicas: "):
        read_manifest([Source(WEB.encode(), "a.yaml"), Source(row.encode(), "b.json")])


def test_of_a_workload_that_is_given_twice_the_last_counts():
    (web,) = workloads(deployment(replicas=1), deployment(replicas=4))

    assert web.replicas == 4
    assert web.notes == ("Given more than once, so that the last one counts: Deployment/web.",)


def test_a_namespace_is_for_the_objects_that_name_none():
    bare = deployment(namespace="", claims=["data"])
    claim = make.claim("data") | {"metadata": {"name": "data"}}

    web, db = request(bare, claim, deployment("db", namespace="own"), namespace="team").pod_sets

    assert (web.namespace, db.namespace, len(web.new_claims)) == ("team", "own", 1)
    assert "names another namespace: Deployment/db" in web.notes[0]


CUSTOM = {
    "requests": ({"resources": {"requests": {"cpu": "64"}}}, None),
    "limits alone": ({"server": {"resources": {"limits": {"memory": "1Gi"}}}}, None),
    "a pod template": ({"workers": [{"template": {"spec": {"containers": [{"name": "a"}]}}}]}, None),
    "replicas": ({"replicas": 2}, None),
    "instances": ({"instances": 3}, None),
    "a count": ({"nodeSets": [{"count": 3}]}, None),
    "too large to look through": ({"rules": [1] * 250_000}, None),
    "no replicas": ({"replicas": 0}, True),
    "only a maximum": ({"maxReplicaCount": 9}, True),
    "a list of API resources": ({"rules": [{"resources": ["pods"]}]}, True),
    "a rate limit": ({"limits": {"requests": 100}}, True),
}


@pytest.mark.parametrize(("spec", "fits"), CUSTOM.values(), ids=list(CUSTOM))
def test_a_custom_resource_is_named_and_is_no_yes_if_it_seems_to_make_pods(spec, fits):
    answer = ask([node("a")], deployment(), make.manifest("example.com/v1", "Database", "db", spec=spec))

    assert answer.fits is fits
    assert sum("Database/db" in each for each in (answer.notes if fits else answer.reasons)) == 1


def test_thousands_of_custom_resources_make_one_short_note():
    (web,) = workloads(deployment(), *(make.manifest("example.com/v1", "Rule", f"r{n}") for n in range(2_000)))

    assert web.notes[0].endswith("Rule/r19 and 1,980 more.")

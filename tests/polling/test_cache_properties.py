"""A cache that was fed changes must equal one that was listed afresh, and so must the usage computed from it."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.demo import manifests as m
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import NODES
from scheduling.kinds.pod import PODS
from scheduling.kube.store import Store
from scheduling.polling.persist import Derived
from tests.rules.builders import stored

KINDS = {"Node": NODES, "Pod": PODS, "Reservation": RESERVATIONS}
node_names = st.sampled_from(["n1", "n2"])
cpus = st.sampled_from(["100m", "1", "2.5", "junk"]).map(lambda cpu: {"cpu": cpu})
objects = st.one_of(
    st.builds(m.node, node_names, cpu=st.sampled_from(["4", "8", "junk"]), ready=st.booleans()),
    st.builds(
        m.pod,
        st.sampled_from("abcd"),
        namespace=st.sampled_from(["x", "y"]),
        node=st.none() | node_names,
        requests=cpus,
        phase=st.sampled_from(["Pending", "Running", "Succeeded", "Failed"]),
        annotations=st.sampled_from([None, m.charged_to(stored(m.reservation("r")))]),
    ),
    st.builds(
        m.reservation, st.just("r"), node=node_names, requests=cpus, phase=st.sampled_from(["Available", "Failed"])
    ),
).map(stored)


def read(manifest):
    identity, item = KINDS[manifest["kind"]].read(msgspec.Raw(msgspec.json.encode(manifest)))
    return identity.key, item


def snapshot_of(stores):
    nodes, pods, reservations = (stores[kind].contents().objects for kind in KINDS)
    return Snapshot(nodes=nodes, pods=pods, reservations=reservations)


def is_running(pod):
    return pod.startup is None


def figures(derived):
    nodes = {name: (each.used, each.reserved, each.free) for name, each in derived.cluster_usage.nodes.items()}
    looked_up = sorted((pod.namespace, pod.name, pod.node) for pod in derived.finding_inputs.pods_where(is_running))
    return nodes, derived.namespaces, looked_up


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(objects, st.sampled_from(["put", "put", "put", "delete"])), max_size=30))
def test_changes_and_a_fresh_list_agree(changes):
    fed = {kind: Store() for kind in KINDS}
    truth, derived = {}, None
    for manifest, verb in changes:
        key, item = read(manifest)
        fed[manifest["kind"]].apply(key, item if verb == "put" else None)
        truth[manifest["kind"], key] = manifest if verb == "put" else None
        derived = Derived.of(1, snapshot_of(fed), derived)

        listed = {kind: Store() for kind in KINDS}
        for kind, store in listed.items():
            store.replace(dict(read(each) for each in truth.values() if each and each["kind"] == kind))
            assert fed[kind].contents().objects == store.contents().objects
            assert set(fed[kind].contents().unreadable) == set(store.contents().unreadable)
        assert figures(derived) == figures(Derived.of(1, snapshot_of(listed), None))

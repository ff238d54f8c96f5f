"""Any input gives a result or the parser's own error, within the caps.

SCHEDWATCH_TEST_INPUTS asks for more inputs, and SCHEDWATCH_TEST_SEED for others.
"""

import copy
import os
import sys

import msgspec
import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

from dashboard.services.policy_file.applying import diff_policy, store_policy
from dashboard.services.policy_file.document import export_policy
from scheduling.kinds.common.quantities import LARGEST, QuantityError, amounts, format_amounts
from scheduling.manifests.documents import ManifestError
from scheduling.rules.selector_syntax import parse_selector
from scheduling.rules.selectors import format_selector
from scheduling.simulator.request import FitRequest
from tests.api.rows import add_cluster
from tests.fuzz import limits, samples
from tests.fuzz.limits import capped
from tests.fuzz.mutations import VALUES, damaged
from tests.support.reading import read_request

INPUTS = int(os.environ.get("SCHEDWATCH_TEST_INPUTS", 200))
SEED = int(os.environ.get("SCHEDWATCH_TEST_SEED", 1))
LONGEST_ERROR = 2_000  # An error quotes only a little of its input.
RANDOM = st.randoms(use_true_random=True)


def fuzzed(strategy):
    options = settings(
        max_examples=INPUTS,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(SEED)(options(given(drawn=strategy)(test)))


def made_of(*pieces):
    odd = st.sampled_from([each for each in VALUES if isinstance(each, str)]) | st.text(max_size=2)
    piece = st.integers(0, 9).flatmap(lambda turn: st.sampled_from(pieces) if turn < 9 else odd)
    return st.lists(piece, max_size=8).map("".join)


def assert_readable(message):
    assert 0 < len(message.encode()) < LONGEST_ERROR, message[:300]


@fuzzed(RANDOM)
def test_manifests(drawn):
    data = damaged(drawn, drawn.choice(samples.MANIFESTS), samples.MANIFEST_WORDS)
    note(repr(data[:10_000]))
    with capped():
        try:
            request = read_request(data)
        except ManifestError as error:
            assert_readable(str(error))
        else:  # As it goes to a worker.
            sent = msgspec.json.decode(msgspec.json.encode(request), type=FitRequest)
            assert [each.requests for each in sent.pod_sets] == [each.requests for each in request.pod_sets]


@pytest.fixture
def fleet(db, settings):
    settings.CHANNEL_URLS = {"pager": ["json://127.0.0.1:9/"]}
    add_cluster("east", own_labels={"env": "prod"})


@fuzzed(RANDOM)
def test_policy_files(fleet, drawn):
    policy = copy.deepcopy(samples.POLICY)
    if drawn.random() < 0.3:
        fields = policy["windows"][0]["cron"].split()
        for _ in range(drawn.randint(1, 4)):
            fields[drawn.randrange(5)] = drawn.choice(samples.CRON_PARTS)
        policy["windows"][0]["cron"] = " ".join(fields)
    data = damaged(drawn, [policy], samples.POLICY_WORDS)
    note(repr(data[:10_000]))
    with capped(), transaction.atomic():
        try:
            store_policy(data, actor="admin")
        except ValidationError as error:
            assert_readable(*error.message_dict["file"])
        else:
            assert not diff_policy(export_policy().encode()).changed
        transaction.set_rollback(True)


@fuzzed(made_of("app", "a.io/b", "web", "7", "=", "==", "!=", "!", "<", ">", ",", " ", " in (", " notin (", ")", "a=b"))
def test_label_selectors(drawn):
    with capped():
        try:
            selector = parse_selector(drawn)
        except ValueError as error:
            assert not str(error).startswith(("invalid literal", "Exceeds the limit")), "It is Python's own error"
            assert_readable(str(error))
        else:
            if not (written := format_selector(selector)).endswith("…"):
                assert parse_selector(written) == selector


@fuzzed(made_of(*"0129.+-eEmnukKMGi ", "Ki", "Ei", "9" * 40) | st.integers() | st.floats())
def test_quantities(drawn):
    with capped():
        try:
            read = amounts({"cpu": drawn, "memory": drawn})
        except QuantityError as error:
            assert_readable(str(error))
        else:
            assert abs(read["memory"]) <= LARGEST
            assert_readable(format_amounts(read))


@pytest.mark.parametrize("documents", samples.MANIFESTS)
def test_the_manifests_to_damage_are_valid(documents):
    assert read_request(b"\n".join(map(msgspec.json.encode, documents))).pod_sets


def test_the_policy_to_damage_is_valid(fleet):
    assert store_policy(msgspec.json.encode(samples.POLICY), actor="admin").changed


def test_the_cap_on_time_stops_a_hang(monkeypatch):
    monkeypatch.setattr(limits, "CPU_SECONDS", 0.05)
    with pytest.raises(AssertionError, match="of CPU"), capped():
        while True:
            pass


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces it")
def test_the_cap_on_memory_stops_a_runaway():
    with pytest.raises(MemoryError), capped():
        bytes(2 * limits.MEMORY_BYTES)

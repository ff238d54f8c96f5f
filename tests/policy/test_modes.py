"""Who is in which group, and when a group's modes reach a cluster."""

import random

import pytest
from django.utils import timezone

from dashboard.services.settings import change_labels, store_modes
from scheduling.groups import assign_groups
from scheduling.models import Cluster, Event, Policy
from scheduling.polling.identity import fall_back_to_observe
from scheduling.rules.groups import MODE_FIELDS, allows_more
from tests.pages import seed
from tests.policy.files import ENFORCING, OBSERVING, PROD, apply, diff, groups, modes, relabel

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]


def member(name, labels=None, **fields):
    hub = Cluster.objects.filter(name="hub").first() or seed.cluster("hub")
    cluster = seed.cluster(name, **fields)
    seed.member(hub, cluster, labels=labels or {})
    assign_groups()
    return cluster


def set_modes(name, **chosen):
    store_modes(Cluster.objects.filter(name=name), chosen, actor="admin", reason="")


def awaited(name):
    return Cluster.objects.get(name=name).awaited_modes(Policy.current())


def test_the_first_group_applies_whose_names_and_labels_all_hold():
    for name, env in (("prod-1", "prod"), ("prod-2", "test"), ("edge", "prod"), ("odd[1]", "")):
        member(name, {"env": env})
    apply("""
groups:
- {name: both, match: {names: [prod-*, x], labels: {env: prod}}}
- {name: named, match: {names: [prod-*, "odd[1]"]}}
- {name: labelled, match: {labels: {env: prod}}}
""")
    assert groups() == {"prod-1": "both", "prod-2": "named", "edge": "labelled", "odd[1]": "named", "hub": ""}


def test_all_contexts_of_a_cluster_share_its_labels_and_group():
    first = member("admin@east", {"env": "prod", "region": "us"})
    second = seed.cluster("east", duplicate_of=first)
    change_labels(second, {"region": "eu"}, actor="admin")
    apply("groups: [{name: prod, match: {names: [east], labels: {env: prod, region: eu}}}]")
    assert groups() == {"admin@east": "prod", "east": "prod", "hub": ""}


def test_a_label_lowers_modes_at_once_and_raises_them_only_when_an_admin_confirms():
    member("east", {"env": "prod"})
    assert apply(PROD).begin_writing == ["east"]
    assert modes("east") == ENFORCING
    for labels in ({}, {"env": "prod"}):
        relabel("east", **labels)
        assign_groups()
        assert modes("east") == OBSERVING
    assert (groups()["east"], awaited("east")) == ("prod", dict.fromkeys(MODE_FIELDS, "enforce"))

    # Neither the same file, as at each start, nor a change to something else confirms it.
    for text in (PROD, f"{PROD}\ndefaults: {{poll_seconds: 5}}"):
        assert any("wait for an admin" in each for each in apply(text).warnings)
        assert modes("east") == OBSERVING
    set_modes("east", taint_mode="group")
    assert (modes("east"), awaited("east")) == (("enforce", "observe"), {"cleanup_mode": "enforce"})
    apply(PROD.replace("taint_mode: enforce", "taint_mode: manual"))
    assert modes("east") == ("manual", "observe")


def test_an_admins_label_raises_no_mode_even_of_a_new_cluster():
    apply(PROD)
    change_labels(seed.cluster("east", is_new=True), {"env": "prod"}, actor="admin")
    assert (groups()["east"], modes("east")) == ("prod", OBSERVING)


def test_a_new_cluster_gets_the_modes_of_its_first_group_only():
    apply(PROD)
    member("east", {"env": "prod"}, is_new=True)
    member("west", {"env": "test"}, is_new=True)
    relabel("west", env="prod")
    assign_groups()
    assert (modes("east"), modes("west")) == (ENFORCING, OBSERVING)


def test_a_new_context_waits_until_it_is_known_not_to_be_a_second_one():
    apply("groups: [{name: prod, match: {names: [prod-*]}, modes: {cleanup_mode: enforce}}]")
    old = seed.cluster("dev", is_new=True)
    for name in ("prod-1", "prod-2"):
        seed.cluster(name, is_new=True, observed_at=None)
    assign_groups()
    assert modes("prod-1") == OBSERVING
    Cluster.objects.update(observed_at=timezone.now())
    Cluster.objects.filter(name="prod-2").update(duplicate_of=old)
    assign_groups()
    assert [modes(name)[1] for name in ("prod-1", "prod-2", "dev")] == ["enforce", "observe", "observe"]


def test_a_new_cluster_waits_while_labels_that_are_unread_could_hold_it_back():
    apply("groups: [{name: frozen, match: {labels: {frozen: 'true'}}}, {name: rest, modes: {cleanup_mode: enforce}}]")
    east = seed.cluster("east", is_new=True)
    assign_groups()
    assert modes("east") == OBSERVING
    seed.member(seed.cluster("hub"), east)
    assign_groups()
    assert modes("east") == ("observe", "enforce")


def test_new_members_of_a_hub_that_nobody_has_confirmed_get_no_modes():
    apply(PROD)
    fall_back_to_observe(seed.cluster("hub"), "It is another cluster.")
    member("east", {"env": "prod"}, is_new=True)
    assert modes("east") == OBSERVING


def test_no_file_raises_a_cluster_that_fell_back():
    fall_back_to_observe(member("east", {"env": "prod"}), "It is another cluster.")
    assert (apply(PROD).begin_writing, modes("east")) == ([], OBSERVING)
    set_modes("east", taint_mode="enforce", cleanup_mode="group")
    assert modes("east") == ENFORCING
    apply("{}")
    assert modes("east") == OBSERVING


def test_a_file_never_overrules_an_admin_who_held_back():
    member("east", {"env": "prod"})
    apply(PROD.replace("enforce", "manual"))
    set_modes("east", taint_mode="observe")
    applied = apply(PROD)
    assert (modes("east"), awaited("east")) == (("observe", "enforce"), {})
    assert "These keep their own taint_mode, whatever their group says: east (observe)." in applied.warnings


def test_own_modes_stay_unless_a_file_gives_the_cluster_less():
    member("east", {"env": "prod"}, taint_mode="enforce", cleanup_mode="enforce")
    member("west", taint_mode="enforce", cleanup_mode="manual")
    apply("groups: [{name: prod, match: {labels: {env: prod}}, modes: {cleanup_mode: observe}}, {name: rest}]")
    assert (modes("east"), modes("west")) == (("enforce", "observe"), ("enforce", "manual"))


def test_leaving_a_group_that_allows_no_deletes_starts_none():
    member("east", {"env": "prod"}, cleanup_mode="enforce")
    apply("groups: [{name: prod, match: {labels: {env: prod}}, policy: {max_deletes_per_hour: 0}}]")
    assert diff("{}").begin_writing == ["east"]
    relabel("east")
    assign_groups()
    assert modes("east") == OBSERVING
    assert "max_deletes_per_hour from 0 to 20" in Event.objects.filter(kind="mode").get().reason


@pytest.mark.parametrize("seed_number", range(3))
@pytest.mark.slow
def test_a_mode_rises_only_where_the_diff_said_so_or_an_admin_set_it(seed_number):
    pick, names, envs = random.Random(seed_number), ("a", "b", "c"), ("prod", "test", "dev")
    clusters = {name: member(name) for name in names}

    def some_mode():
        return {pick.choice(MODE_FIELDS): pick.choice(("observe", "manual", "enforce"))}

    for _ in range(60):
        before, name, allowed = {each: modes(each) for each in names}, pick.choice(names), []
        match pick.randrange(4):
            case 0:
                given = (
                    f"{{name: {env}, match: {{labels: {{env: {env}}}}}, modes: {some_mode()}}}"
                    for env in pick.sample(envs, 2)
                )
                shown = diff(text := f"groups: [{', '.join(given)}]")
                assert apply(text, digest=shown.digest) == shown
                assert not apply(text).changed
                allowed = shown.begin_writing
            case 1:
                set_modes(name, **some_mode())
                allowed = [name]
            case 2:
                relabel(name, env=pick.choice(envs))
            case _:
                change_labels(clusters[name], pick.choice([{}, {"env": pick.choice(envs)}]), actor="admin")
        assign_groups()
        assert {each for each in names if any(map(allows_more, modes(each), before[each]))} <= set(allowed)

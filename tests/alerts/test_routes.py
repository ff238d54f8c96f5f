from collections import Counter

import pytest
from django.core.exceptions import ValidationError

from scheduling.alerts import register_channels, start_delivery
from scheduling.alerts.routing import check_channels
from scheduling.models import Alert, Cluster, Delivery, Route
from tests.alerts.test_evaluate import run  # noqa: F401
from tests.api.rows import add_cluster

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]


@pytest.fixture(autouse=True)
def channels(settings):
    settings.ALERT_URLS = ["json://127.0.0.1/usual"]
    settings.CHANNEL_URLS = {"pager": ["json://127.0.0.1/pager"], "dev_chat": ["json://127.0.0.1/chat"], "bad": ["no"]}
    register_channels()


def sent():
    return sorted(Delivery.objects.values_list("alert__title", "channel__audience"))


@pytest.mark.parametrize(
    ("routes", "audiences"),
    [
        ([], ["alerts"]),
        ([("prod", ["not_ready"], ["pager"])], ["pager"]),
        ([("prod", ["loss"], ["pager"]), ("dev", [], ["pager"])], ["alerts"]),
        ([("", [], ["Dev-Chat"]), ("prod", [], ["pager", "alerts"])], ["alerts", "dev_chat", "pager"]),
        ([("prod", [], ["removed"])], ["alerts"]),
        ([("prod", [], ["bad"])], ["alerts", "bad"]),
    ],
)
def test_an_alert_goes_to_every_route_that_matches_and_else_where_it_always_went(run, routes, audiences):  # noqa: F811
    for group, kinds, names in routes:
        Route.objects.create(group=group, kinds=kinds, channels=names)
    add_cluster("east", "not_ready", group="prod")
    run(4)
    assert sent() == [("Not ready: east", each) for each in audiences]


def test_a_recovery_goes_where_its_alert_went_whatever_has_changed(run):  # noqa: F811
    Route.objects.create(group="prod", channels=["pager"])
    add_cluster("east", "not_ready", group="prod")
    run(4)
    Route.objects.update(channels=["dev_chat"])
    Cluster.objects.update(judged_state="ready", group="")
    run(6)
    assert sent() == [("Not ready: east", "pager"), ("Well again: east", "pager")]


def test_a_storm_in_one_group_does_not_swallow_the_page_of_another(run):  # noqa: F811
    Route.objects.create(group="prod", channels=["pager"])
    Route.objects.create(group="dev", channels=["dev_chat"])
    add_cluster("east", "not_ready", group="prod")
    for number in range(8):
        add_cluster(f"dev-{number}", "not_ready", group="dev")
    run(3.5)
    assert sent() == [("Not ready: 8 clusters", "dev_chat"), ("Not ready: east", "pager")]


def test_the_alert_that_stands_in_for_unknown_clusters_reaches_their_channels(run):  # noqa: F811
    Route.objects.create(group="prod", kinds=["unknown"], channels=["pager"])
    add_cluster("east", group="prod"), add_cluster("other")
    run(12, polled=False)
    assert [audience for _, audience in sent()] == ["alerts", "pager"]
    assert Alert.objects.get().kind == "cannot_see"


@pytest.mark.django_db(transaction=True)
def test_a_named_channel_gets_the_message(run, listen, settings):  # noqa: F811
    usual, pager = listen(), listen()
    settings.ALERT_URLS, settings.CHANNEL_URLS = [usual.patient_url], {"pager": [pager.patient_url]}
    register_channels()
    Route.objects.create(group="prod", channels=["pager"])
    add_cluster("east", "not_ready", group="prod")
    run(4)
    for sender in start_delivery():
        sender.join()
    assert Counter(Delivery.objects.values_list("channel_name", "status")) == {("pager 1 (json)", "sent"): 1}
    assert (len(usual.taken), len(pager.taken)) == (0, 1)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("pagr", 'no channel "pagr". The channels are alerts, dev_chat, pager. To add it, set SCHEDWATCH_CHANNEL_PAGR'),
        ("notices", "set SCHEDWATCH_NOTICE_URLS"),
        ("bad", "SCHEDWATCH_CHANNEL_BAD has no usable URL"),
    ],
)
def test_a_channel_that_would_reach_nobody_is_refused(settings, name, said):
    settings.ALERT_URLS, settings.CHANNEL_URLS = [], {}  # As in the web process, which knows only what workers stored.
    check_channels(["pager", "dev-chat", "alerts"])
    with pytest.raises(ValidationError, match=said):
        check_channels([name])


@pytest.mark.parametrize("fields", [{"kinds": ["notready"]}, {"kinds": ["recovered"]}, {"channels": []}])
def test_a_route_that_could_never_deliver_names_its_field(fields):
    with pytest.raises(ValidationError) as raised:
        Route(**{"channels": ["pager"]} | fields).full_clean()
    assert list(raised.value.message_dict) == list(fields)

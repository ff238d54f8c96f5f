"""Services that keep incidents: real Apprise, with every HTTP request caught before it leaves."""

import json
from io import BytesIO

import pytest
import requests
from apprise.plugins import N_MGR

from dashboard.services.alerts import channels, send_test
from scheduling.models import Delivery
from tests.alerts.sending import deliver, let_time_pass, rows, store

pytestmark = pytest.mark.django_db(transaction=True)

UUID = "00000000-0000-4000-8000-000000000000"
ULID = "01" + "A" * 24
# The URL, the field with the key, the field with the action, and its values that open and close.
KEYED = {
    "amonit": ("amonit://" + "a" * 32 + "@team", "alias", "action", "trigger", "resolve"),
    "firehydrant": (f"firehydrant://{UUID}", "idempotency_key", "status", "OPEN", "CLOSED"),
    "goalert": (f"goalert://localhost/{UUID}", "dedup", "action", None, "close"),
    "goalerts": (f"goalerts://localhost/{UUID}", "dedup", "action", None, "close"),
    "ilert": ("ilert://il1api" + "a" * 32, "alertKey", "eventType", "ALERT", "RESOLVE"),
    "incidentio": (f"incidentio://{ULID}/token", "deduplication_key", "status", "firing", "resolved"),
    "opsimate": ("opsimate://key@localhost", "id", "status", "firing", "resolved"),
    "opsimates": ("opsimates://key@localhost", "id", "status", "firing", "resolved"),
    "pagerduty": ("pagerduty://integration@key", "dedup_key", "event_action", "trigger", "resolve"),
    "pagertree": ("pagertree://int_0123456789", "id", "event_type", "create", "resolve"),
    "signl4": ("signl4://secret", "X-S4-ExternalID", "X-S4-Status", None, "resolved"),
    "splunk": ("splunk://route@key", "entity_id", "message_type", "CRITICAL", "RECOVERY"),
    "squadcast": ("squadcast://" + "a" * 40, "event_id", "status", "trigger", "resolve"),
    "teampager": (f"teampager://{ULID}/tpwh_" + "a" * 32, "dedupKey", "status", "firing", "resolved"),
    "victorops": ("victorops://route@key", "entity_id", "message_type", "CRITICAL", "RECOVERY"),
}
BY_ALIAS = {
    "opsgenie": "https://api.eu.opsgenie.com/v2/alerts",
    "jira": "https://api.atlassian.com/jsm/ops/integration/v2/alerts",
}
OWN_KEYS = "dedup=x&entity_id=x&alias=x&thirdparty=x&external_id=x&status=new&:success=critical"


class Service(list):
    status = 200

    def bodies(self):
        return [json.loads(request.body) for request in self]


@pytest.fixture(autouse=True)
def service(monkeypatch):
    asked = Service()

    def answer(adapter, request, **options):
        asked.append(request)
        response = requests.Response()
        response.status_code, response.raw = asked.status, BytesIO(b'{"requestId": "1"}')
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    return asked


def two_fail_and_the_first_recovers():
    store(title="Not ready: east", incident="east")
    store(title="Not ready: west", incident="west")
    store("recovered", title="Recovered: east", incident="east")
    deliver()


@pytest.mark.parametrize("options", ["", f"?{OWN_KEYS}"], ids=["plain", "with a key of its own"])
@pytest.mark.parametrize(("url", "key", "action", "opens", "closes"), KEYED.values(), ids=list(KEYED))
@pytest.mark.slow
def test_a_recovery_closes_its_own_incident_and_no_other(use, service, options, url, key, action, opens, closes):
    use(url + options)
    two_fail_and_the_first_recovers()
    assert rows() == [("sent", 1, "")] * 3
    assert [(body.get(key), body.get(action)) for body in service.bodies()] == [
        ("schedwatch-east", opens),
        ("schedwatch-west", opens),
        ("schedwatch-east", closes),
    ]


def test_splunk_keeps_the_severity_that_the_url_asks_for(use, service):
    use("splunk://route@key?action=warning")
    two_fail_and_the_first_recovers()
    assert [body["message_type"] for body in service.bodies()] == ["WARNING", "WARNING", "RECOVERY"]


@pytest.mark.parametrize("options", ["", "&action=new&alias=x"])
@pytest.mark.parametrize(("scheme", "alerts"), BY_ALIAS.items(), ids=list(BY_ALIAS))
def test_an_alert_for_all_responders_is_closed_by_its_alias(use, service, scheme, alerts, options):
    use(f"{scheme}://key/@first/@second?region=eu{options}")
    two_fail_and_the_first_recovers()
    assert [request.url for request in service] == [
        alerts,
        alerts,
        f"{alerts}/schedwatch-east/close?identifierType=alias",
    ]
    opened = [(body["alias"], len(body["responders"])) for body in service.bodies()[:2]]
    assert opened == [("schedwatch-east", 2), ("schedwatch-west", 2)]
    assert service[2].headers["Authorization"] == "GenieKey key"
    assert rows() == [("sent", 1, "")] * 3


@pytest.mark.parametrize("scheme", BY_ALIAS)
def test_a_refused_close_is_tried_again(use, service, scheme):
    use(f"{scheme}://key")
    service.status = 503
    store("recovered"), deliver()
    assert rows() == [("waiting", 1, "The service answered HTTP 503.")]


@pytest.mark.parametrize("scheme", BY_ALIAS)
def test_a_test_opens_an_alert(use, service, scheme):
    use(f"{scheme}://key")
    send_test(actor="operator"), deliver()
    assert [body["message"] for body in service.bodies()] == ["A test from Schedwatch"]


@pytest.mark.parametrize("url", ["betterstack://token", "spike://" + "a" * 32, f"xmatters://key@team/{UUID}"])
def test_a_recovery_is_kept_from_a_service_that_would_page_for_it(use, service, url):
    use(url)
    two_fail_and_the_first_recovers()
    let_time_pass(), deliver()
    assert ["Not ready" in str(body) for body in service.bodies()] == [True, True]
    recovery = Delivery.objects.last()
    assert (recovery.status, recovery.sent_at) == ("failed", None)
    assert "Close the incident there" in recovery.error
    assert channels().values_list("unsent", "error").get() == (0, "")


def test_better_stack_logs_get_the_recovery(use, service):
    use("betterstack://token@logs.example.com")
    two_fail_and_the_first_recovers()
    assert service.bodies()[-1]["title"] == "Recovered: east"


def test_every_service_in_apprise_that_can_close_an_incident_is_tried_here():
    closing = {
        plugin.service_name
        for plugin in N_MGR.plugins()
        if {"resolve", "close"} & set(plugin.template_args.get("action", {}).get("values", ()))
    }
    assert len(closing) > 10
    assert closing <= {N_MGR[scheme].service_name for scheme in (*KEYED, *BY_ALIAS)}

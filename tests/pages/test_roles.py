import re
from html import unescape
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.urls import resolve, reverse

from scheduling.models import Event, Policy
from tests.pages import seed
from tests.pages.site import NAMES, addresses
from tests.support.losses import lose_gpus

ROLES = ["viewer", "operator", "admin"]
NEEDS = {
    **dict.fromkeys(("override", "end_override", "delete", "recalculate", "pause", "resume"), "operator"),
    **dict.fromkeys(("test_alert", "dismiss"), "operator"),
    **dict.fromkeys(("change_policy", "change_modes", "change_link", "lift_taint", "forget"), "admin"),
    **dict.fromkeys(("change_labels", "edit_policy"), "admin"),
}
FORM = {"reason": "Testing", "minutes": 60, "taint_mode": "enforce", "chosen_effect": "NoExecute", "loss": "gpus"}
FORM |= {"own_labels": "env=prod", "file": "groups: [{name: all}]", "apply": "true"}


def may(role, name):
    return ROLES.index(role) >= ROLES.index(NEEDS.get(name, "viewer"))


@pytest.fixture
def urls(db):
    cluster = seed.fleet()
    lose_gpus(cluster)
    member = cluster.memberships.get()
    seed.member(member.hub, seed.cluster("recovered", recovering_since=cluster.judged_at), tainted=True)
    stale = member.hub.members.get(tainted=True)
    member.hub.findings.create(kind="stale_taint", subject="member", name=stale.name)
    gone = seed.cluster("gone", has_context=False, removed_at=cluster.judged_at)
    return addresses(cluster) | {
        "lift_taint": reverse("lift_taint", args=[stale.pk]),
        "forget": reverse("forget", args=[gone.pk]),
    }


def test_anonymous_visitors_are_sent_to_sign_in(client, urls):
    for url in urls.values():
        for response in (client.get(url), client.post(url, FORM)):
            assert (response.status_code, urlsplit(response.url).path) == (302, "/accounts/login/"), url


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.slow
def test_each_role_reads_what_it_may(client_for, urls, role):
    client = client_for(role)
    got = {name: client.get(url).status_code for name, url in urls.items()}
    assert got == {name: 200 if may(role, name) else 403 for name in NAMES}


@pytest.mark.parametrize("role", ROLES)
def test_only_the_named_roles_change_anything(client_for, urls, role):
    client, changed = client_for(role), set()
    policy = {name: value for name, value in vars(Policy(poll_seconds=20)).items() if isinstance(value, int)}
    for name, url in urls.items():
        before = Event.objects.count()
        response = client.post(url, FORM | policy)
        assert (response.status_code == 403) == (not may(role, name)), name
        if Event.objects.count() > before:
            changed.add(name)
    assert changed == {name for name in NEEDS if may(role, name)}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.slow
def test_pages_offer_exactly_the_buttons_that_the_role_may_use(client_for, urls, role):
    client, offered = client_for(role), set()
    for paused in (False, True):
        Policy(pk=1, paused=paused).save()
        for url in (urls["forget"].removesuffix("forget/"), *(urls[name] for name in set(NAMES) - set(NEEDS))):
            html = client.get(url).text
            targets = re.findall(r'<a [^>]*href="(/[^"]*)"', html)
            targets += re.findall(r'action="(/[^"]*)"', html)
            offered |= {resolve(urlsplit(unescape(target)).path).url_name for target in targets}
    assert offered & set(NEEDS) == {name for name in NEEDS if may(role, name)}


def test_a_change_needs_the_csrf_token(admin, urls):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = admin.cookies
    assert {strict.post(urls[name], FORM).status_code for name in NEEDS} == {403}

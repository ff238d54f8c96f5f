"""The workers' pool is real, and stands in this process."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.test import Client
from django.utils import timezone

from dashboard.accounts.models import User
from scheduling.models import Worker
from scheduling.tasks import limits
from scheduling.tasks.app import app
from scheduling.tasks.pool import Pool
from tests.api import rows
from tests.api.client import Api, token_for
from tests.fit.builders import cluster_usage, node


@pytest.fixture
def fleet(db, monkeypatch):
    """Three clusters on one worker, which are asked in the order of their names."""
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", 60)
    Worker.objects.create(name="worker", expires_at=timezone.now() + timedelta(hours=1))
    clusters = [rows.add_cluster(name, owner="worker", node_count=size) for size, name in enumerate("abc", 1)]
    sessions = {cluster.name: SimpleNamespace(cluster_usage=lambda: cluster_usage(node("n"))) for cluster in clusters}
    pool, sent = Pool({cluster.pk: sessions[cluster.name] for cluster in clusters}), []

    def send_task(name, arguments, **options):
        sent.append(arguments[1])
        pool.submit(*arguments)

    monkeypatch.setattr(app, "send_task", send_task)
    return SimpleNamespace(clusters=clusters, sessions=sessions, pool=pool, sent=sent)


@pytest.fixture
def api(db):
    return Api(token_for("viewer"))


@pytest.fixture
def signed_in(api):
    client = Client()
    client.force_login(User.objects.get(username="viewer"), "django.contrib.auth.backends.ModelBackend")
    return client

"""A `rediss://` URL, against a Redis that speaks TLS."""

import pytest

from dashboard.demo.certificates import Authority
from dashboard.demo.processes import free_port
from tests.support.product import environment, run_python
from tests.support.services import Redis

pytestmark = pytest.mark.real

REACH_BROKER_AND_RESULTS = """
import contextlib, redis, kombu.exceptions
from scheduling.tasks.app import app
with contextlib.suppress(kombu.exceptions.OperationalError):
    app.connection().ensure_connection(max_retries=0)
    print("broker")
with contextlib.suppress(redis.ConnectionError):
    app.backend.client.ping()
    print("results")
"""


def test_only_a_trusted_certificate_gets_the_password(tmp_path):
    authority, port = Authority(tmp_path), free_port()
    pair = authority.issue("redis")
    tls = [f"tls-port {port}", f"tls-cert-file {pair.certificate}", f"tls-key-file {pair.key}", "tls-auth-clients no"]
    with Redis(*tls) as redis:
        url = f"rediss://:{redis.password}@127.0.0.1:{port}/0"
        reached = [
            run_python(REACH_BROKER_AND_RESULTS, environment(tmp_path, REDIS_URL=each)).split()
            for each in (url, f"{url}?ssl_ca_certs={authority.certificate}")
        ]
    assert reached == [[], ["broker", "results"]]

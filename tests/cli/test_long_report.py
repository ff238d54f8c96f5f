"""A report on a large fleet ends minutes after it has read the first cluster."""

from datetime import UTC, datetime, timedelta

import pytest

from dashboard.demo import manifests as m
from scheduling import one_off_poll
from scheduling.kube.config.kubeconfig import Catalog


@pytest.mark.real
def test_a_cluster_is_judged_as_of_the_time_when_it_was_read(cluster, lab, tmp_path, monkeypatch, time_machine):
    cluster.api.create(m.node("node"))
    cluster.api.create(m.lease(renewed=datetime.now(UTC) + timedelta(minutes=10)))  # However slow the test is.
    read_all = one_off_poll.read_all

    def read_slowly(*arguments):
        observations = read_all(*arguments)
        time_machine.move_to(datetime.now(UTC) + timedelta(hours=1))
        return observations

    monkeypatch.setattr(one_off_poll, "read_all", read_slowly)
    (view,) = one_off_poll.poll_fleet(
        Catalog([str(lab.kubeconfig(tmp_path / "config", [cluster]))]).read().contexts.values()
    )
    assert "kube-scheduler holds its Lease." in [check.detail for check in view.readiness.checks]

"""Many requests on one HTTP/2 connection, when their answers arrive before libcurl has gone back to the loop."""

import random
import time

import pycurl
import pytest

from dashboard.demo.plane import write_kubeconfig
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.kube.multi import Multi
from tests.support.reading import read_once

pytestmark = pytest.mark.real


def test_no_answer_is_left_waiting_in_libcurls_buffer(cluster, tmp_path, monkeypatch):
    add, chance = Multi.add, random.Random(1)

    def stall(kind, _):
        """As on a busy machine, between sending a request and reading."""
        if kind == pycurl.INFOTYPE_HEADER_OUT and chance.random() < 0.1:
            time.sleep(0.03)

    def add_with_stalls(multi, curl, on_done):
        curl.setopt(pycurl.VERBOSE, 1)
        curl.setopt(pycurl.DEBUGFUNCTION, stall)
        add(multi, curl, on_done)

    monkeypatch.setattr(Multi, "add", add_with_stalls)
    context = Catalog([str(write_kubeconfig(tmp_path / "kubeconfig", [cluster]))]).read().contexts[cluster.name]
    for _ in range(150):  # Few reads get their answers in the order that matters.
        observation = read_once(context)
        assert (observation.problem, observation.unread) == ("", {})

"""A control plane that admits, creates and schedules pods as a real cluster does, and can tell when it has settled."""

import json
import os
import re
import subprocess
import time
from base64 import b64encode
from collections import Counter
from contextlib import closing, contextmanager

import urllib3

from dashboard.demo import lab
from dashboard.demo.plane import ADMIN, Context, ControlPlane, write_kubeconfig
from dashboard.demo.processes import write_private
from dashboard.demo.programs import DEFAULT_KUBERNETES, program
from tests.differential.standins import StandIns
from tests.support.waiting import eventually

KUBERNETES = os.environ.get("SCHEDWATCH_TEST_KUBERNETES", DEFAULT_KUBERNETES)
CONTROLLERS = (
    *("deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job"),
    *("resourcequota", "serviceaccount", "disruption", "garbagecollector"),
    *("persistentvolume-binder", "ephemeral-volume", "pvc-protection"),
)
# The controller manager's work queues, each with the objects that it goes through when it starts.
QUEUES = {
    "deployment": "/apis/apps/v1/deployments",
    "replicaset": "/apis/apps/v1/replicasets",
    "replicationmanager": "/api/v1/replicationcontrollers",
    "statefulset": "/apis/apps/v1/statefulsets",
    "daemonset": "/apis/apps/v1/daemonsets",
    "job": "/apis/batch/v1/jobs",
    "resource_quota_controller_resource_changes": None,
    "resourcequota_primary": "/api/v1/resourcequotas",
    "resourcequota_priority": None,
    "serviceaccount": "/api/v1/namespaces",
    "disruption": "/apis/policy/v1/poddisruptionbudgets",
    "claims": "/api/v1/persistentvolumeclaims",
    "volumes": None,
    "ephemeral_volume": None,
    "pvcprotection": None,
    "garbage_collector_attempt_to_delete": None,
}
TIMEOUT = 900
_STORED_UNDER = {"nodes": "minions", "replicationcontrollers": "controllers", "services": "services/specs"}
# Long enough for the scheduler's backoff and the Job controller's batching. It only saves restarts.
_PATIENCE_SECONDS = 1.5
_SAMPLE = re.compile(r'^(workqueue_\w+|scheduler_\w+)\{(\w+="[^"]*")[^}]*\} (\S+)$', re.MULTILINE)


def is_refusal(message):
    """Whether admission gave this error. A LimitRange's default limit can make a valid pod invalid."""
    return any(words in message for words in ("Forbidden", "failed calling webhook", "must be less than or equal to"))


class FullPlane(ControlPlane):
    """Use it inside `working()`. The stand-ins act only in `step`, which `settle` calls."""

    controllers = CONTROLLERS
    environment = {"GOGC": "400"}  # It lives for minutes, so memory is cheaper than CPU.

    def disabled_admission(self):
        # No kubelet reports on nodes, so nothing would take this plugin's taint off.
        return ["TaintNodesByCondition"]

    def extra_apiserver_flags(self):
        return [*super().extra_apiserver_flags(), "--allow-privileged", "--enable-priority-and-fairness=false"]

    @contextmanager
    def working(self):
        with closing(StandIns(self)) as self.stand_ins:
            self._restart()
            yield self

    def restore(self, objects):
        """Store objects, each given with its plural. The API would give them new uids and times, and judge them."""
        identity = {"cert_file": str(self.identity.certificate), "key_file": str(self.identity.key)}
        with urllib3.PoolManager(ca_certs=str(self.authority), retries=False, timeout=TIMEOUT, **identity) as etcd:
            for plural, item in objects:
                parts = (
                    self.name,
                    _STORED_UNDER.get(plural, plural),
                    *map(item["metadata"].get, ("namespace", "name")),
                )
                entry = {"key": "/" + "/".join(filter(None, parts)), "value": json.dumps(item)}
                body = {name: b64encode(text.encode()).decode() for name, text in entry.items()}
                reply = etcd.request("POST", f"{self._etcd_url}/v3/kv/put", json=body)
                assert reply.status == 200, reply.data

    def kubeconfig(self):
        return write_kubeconfig(self.folder / "kubeconfig", [Context(self, user=ADMIN)])

    def kubectl(self, *arguments):
        """The command line, for `subprocess`."""
        options = (f"--kubeconfig={self.kubeconfig()}", f"--cache-dir={self.folder / 'kubectl'}")
        return [program("kubectl", self.kubernetes), *options, *arguments]

    def apply(self, objects):
        """Returns what admission refused. Any other error is the test's own mistake."""
        if not objects:
            return []
        command = self.kubectl("apply", "--validate=false", "--filename=-")
        text = "\n".join(map(json.dumps, objects))
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=TIMEOUT)
        refusals = [line for line in done.stderr.splitlines() if not line.startswith("Warning:")]
        assert all(map(is_refusal, refusals)), done.stderr
        return refusals

    def await_namespaces(self):
        """Until then a namespace refuses pods for want of a ServiceAccount, and its quotas hold nothing back."""

        def prepared():
            accounts = self.api.items("/api/v1/serviceaccounts?fieldSelector=metadata.name=default")
            quotas = self.api.items("/api/v1/resourcequotas")
            return len(accounts) == len(self.api.items("/api/v1/namespaces")) and all(q["status"] for q in quotas)

        eventually(prepared, TIMEOUT, 0.2)

    def step(self):
        """Let the stand-ins act once. Real ones take seconds, so the controllers and the scheduler finish first."""
        eventually(lambda: self._controllers_idle() and not self._scheduler_queue("active"), TIMEOUT, 0.25)
        return self.stand_ins.act()

    def run_until_quiet(self):
        """Step until nothing happens. A controller that has backed off may still try again later."""
        deadline = time.monotonic() + TIMEOUT
        seen, since = None, 0.0
        while True:
            assert time.monotonic() < deadline, f"The cluster does not settle: {self.stand_ins.last_change}"
            if self.step() or seen != self.stand_ins.changes:
                seen, since = self.stand_ins.changes, time.monotonic()
            elif time.monotonic() - since > _PATIENCE_SECONDS and self._scheduler_idle():
                if not self.stand_ins.end_job_backoffs():
                    return
                since = time.monotonic()
            time.sleep(0.2)

    def settle(self):
        """Step until a new controller manager and scheduler go through every object, and change nothing.

        Both put off what has failed, for up to minutes. A restart has them try all of it again at once.
        """
        for _ in range(30):
            self.run_until_quiet()
            before = self._state()
            self._restart()
            self._await_first_pass()
            if not self.stand_ins.act() and self._state() == before:
                return
        raise AssertionError(f"Each restart changes something: {self.stand_ins.last_change}")

    def _restart(self):
        connection = {"kubeconfig": str(self.kubeconfig()), "qps": 2000, "burst": 2000}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": connection,
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
        }
        metrics = "--authorization-always-allow-paths=/metrics"
        path = write_private(self.folder / "scheduler.json", json.dumps(config))
        self._start_component("kube-scheduler", "/healthz", metrics, f"--config={path}")
        self._start_component(
            "kube-controller-manager",
            "/healthz",
            metrics,
            f"--controllers={','.join(self.controllers)}",
            "--leader-elect=false",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
            "--pvclaimbinder-sync-period=5s",
            f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",
        )

    def _await_first_pass(self):
        objects = {queue: len(self.api.items(path)) for queue, path in QUEUES.items() if path}

        def all_tried():
            if self.stand_ins.act():  # The scheduler may be waiting for a volume. Another round follows.
                return True
            samples = self._samples("kube-controller-manager")
            done = {queue: samples["workqueue_work_duration_seconds_count", queue] for queue in objects}
            done["resourcequota_primary"] += samples["workqueue_work_duration_seconds_count", "resourcequota_priority"]
            attempts = self._samples("kube-scheduler")["scheduler_schedule_attempts_total", "default-scheduler"]
            tried = attempts >= self.stand_ins.unbound() and all(
                done[queue] >= count for queue, count in objects.items()
            )
            return tried and self._controllers_idle() and self._scheduler_idle()

        eventually(all_tried, TIMEOUT, 0.2)

    def _state(self):
        """Read from the server, since a watch may lag."""
        pods = {
            pod["metadata"]["uid"]: (
                pod["spec"].get("nodeName"),
                pod["status"]["phase"],
                pod["status"].get("nominatedNodeName"),
                "deletionTimestamp" in pod["metadata"],
            )
            for pod in self.api.items("/api/v1/pods")
        }
        paths = ("/api/v1/persistentvolumeclaims", "/api/v1/resourcequotas")
        statuses = {each["metadata"]["uid"]: each["status"] for path in paths for each in self.api.items(path)}
        sizes = {each["metadata"]["uid"]: each["spec"]["replicas"] for each in self.api.items(QUEUES["replicaset"])}
        return pods, statuses, sizes

    def _controllers_idle(self):
        samples = self._samples("kube-controller-manager")
        return all(
            samples["workqueue_adds_total", queue] == samples["workqueue_work_duration_seconds_count", queue]
            for queue in QUEUES
        )

    def _scheduler_queue(self, name):
        return self._samples("kube-scheduler")["scheduler_pending_pods", name]

    def _scheduler_idle(self):
        samples = self._samples("kube-scheduler")
        queued = samples["scheduler_pending_pods", "active"] + samples["scheduler_pending_pods", "backoff"]
        return not queued and not samples["scheduler_goroutines", "binding"]

    def _samples(self, component):
        """Added up by the metric's name and the value of its first label."""
        samples = Counter()
        for name, label, value in _SAMPLE.findall(self._clients[component].text("/metrics")):
            samples[name, label.split('"')[1]] += float(value)
        return samples


class Lab(lab.Lab):
    plane_class = FullPlane


@contextmanager
def working_plane(folder, lab_class=Lab):
    """A new control plane of the version under test, which works in `folder`."""
    with lab_class(folder, KUBERNETES) as running, running.plane("cluster").working() as plane:
        yield plane

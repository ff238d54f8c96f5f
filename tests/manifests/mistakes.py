"""Valid workloads that use most fields, and seeded changes to them. A real API server says which are mistakes."""

import copy
import json
import random
import subprocess

import yaml

from dashboard.demo.plane import ADMIN, Context, write_kubeconfig
from dashboard.demo.programs import program
from scheduling.manifests.documents import ManifestError
from tests.support.reading import read_request

POD = yaml.safe_load("""
metadata:
  labels: {app: web, example.com/tier: front}
  annotations: {example.com/Note: any text}
spec:
  serviceAccountName: default
  hostname: web
  dnsPolicy: ClusterFirst
  terminationGracePeriodSeconds: 30
  nodeSelector: {kubernetes.io/os: linux}
  securityContext: {runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
  imagePullSecrets: [{name: registry}]
  tolerations:
    - {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [a, b]}]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 10, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaces: [default]
            labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
  initContainers:
    - {name: setup, image: setup, command: [sh, -c, "true"]}
    - {name: proxy, image: proxy, restartPolicy: Always, startupProbe: {tcpSocket: {port: 15000}}}
  containers:
    - name: app
      image: registry.example/app:1
      imagePullPolicy: IfNotPresent
      args: [--port, "80"]
      ports: [{name: http, containerPort: 80, protocol: TCP}, {name: metrics, containerPort: 9090, hostPort: 9090}]
      env:
        - {name: MODE, value: fast}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: main}}}
      envFrom: [{configMapRef: {name: settings}}]
      resources:
        requests: {cpu: 100m, memory: 1Gi, nvidia.com/gpu: 1}
        limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 1}
      volumeMounts: [{name: config, mountPath: /config, subPath: app}, {name: data, mountPath: /data, readOnly: true}]
      livenessProbe: {httpGet: {path: /, port: http, scheme: HTTP}, periodSeconds: 5, successThreshold: 1}
      readinessProbe: {exec: {command: ["true"]}, successThreshold: 2}
      lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  volumes:
    - {name: config, configMap: {name: settings, defaultMode: 420, items: [{key: app, path: app}]}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
    - {name: keys, secret: {secretName: keys}}
    - {name: logs, hostPath: {path: /var/log, type: Directory}}
""")
SPECS = yaml.safe_load("""
Deployment:
  replicas: 2
  minReadySeconds: 5
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}
StatefulSet:
  serviceName: web
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  volumeClaimTemplates:
    - {metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
DaemonSet:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
ReplicaSet: {replicas: 1}
Job: {parallelism: 2, completions: 4, completionMode: Indexed, backoffLimit: 3}
CronJob: {schedule: "*/5 1-3 * jan,6 MON-fri", concurrencyPolicy: Forbid, successfulJobsHistoryLimit: 1}
""")
KINDS = (*SPECS, "Pod")
GONE = object()
VALUES = (GONE, GONE, GONE, "", "Not_Valid!", "other", "x" * 64, "80", "150%", 0, -1, 70_000, 0.5, True, [], {}, ["x"])


def valid(kind):
    pod, spec = copy.deepcopy((POD, SPECS.get(kind)))
    if kind == "Pod":
        return {"apiVersion": "v1", "kind": kind, **pod}
    if kind.endswith("Job"):
        pod["spec"]["restartPolicy"] = "Never"
        spec |= {"template": pod} if kind == "Job" else {"jobTemplate": {"spec": {"template": pod}}}
    else:
        spec |= {"selector": {"matchLabels": {"app": "web"}}, "template": pod}
    version = "batch/v1" if kind.endswith("Job") else "apps/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"namespace": "default"}, "spec": spec}


def changed(kind, path, value):
    """`path` has its steps between spaces. `pod` stands for the way to the pod's spec, and `app` for its container."""
    to_pod = {"Pod": "spec", "CronJob": "spec jobTemplate spec template spec"}.get(kind, "spec template spec")
    first, _, rest = path.partition(" ")
    start = {"pod": to_pod, "app": f"{to_pod} containers 0"}.get(first, first)
    *steps, last = (int(step) if step.isdigit() else step for step in f"{start} {rest}".split())
    parent = manifest = valid(kind)
    for step in steps:
        parent = parent[step]
    if value is GONE:
        del parent[last]
    else:
        parent[last] = copy.deepcopy(value)
    return manifest


def seeded(seed):
    """A field is dropped, misspelt or given another value."""
    chance = random.Random(seed)
    kind = chance.choice(KINDS)
    places = [each for each in _places(valid(kind)) if each[0] not in (("kind",), ("metadata",))]
    outside = [each for each in places if "template" not in each[0]]
    path, old = chance.choice(outside if chance.random() < 0.25 else places)
    text = " ".join(map(str, path))
    if isinstance(path[-1], str) and chance.random() < 0.1:
        text, value = chance.choice((f"{text}s", f"{text[:-1]}{text[-1].upper()}")), old
    else:
        value = chance.choice(VALUES)
        if value == 70_000 and path[-1] in ("replicas", "parallelism"):
            value = 7_000  # The limit on replicas is our own.
    return f"{kind} {text}: {'gone' if value is GONE else value!r:.70}", changed(kind, text, value)


def _places(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key), child
        yield from _places(child, (*path, key))


def our_objection(manifest, minor):
    try:
        (pod_set,) = read_request(json.dumps(manifest, indent=1).encode()).pod_sets
    except ManifestError as error:
        return str(error)
    return " ".join(each.sentence for each in pod_set.objections if (each.until_minor or 0) > minor)


def accepted_by_kubectl(plane, manifests, folder):
    """It names each manifest that has no name."""
    (files := folder / "manifests").mkdir()
    for number, manifest in enumerate(manifests):
        manifest["metadata"].setdefault("name", f"case-{number}")
        (files / f"{number}.json").write_text(json.dumps(manifest))
    kubeconfig = write_kubeconfig(folder / "kubeconfig", [Context(plane, user=ADMIN)])
    command = [program("kubectl", plane.kubernetes), "--kubeconfig", kubeconfig, "--cache-dir", folder / "cache"]
    command += ["apply", "--dry-run=server", "--output=name", "--filename", files]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3600)
    (folder / "refusals.txt").write_text(done.stderr)
    names = {line.partition("/")[2] for line in done.stdout.splitlines()}
    return [manifest["metadata"]["name"] in names for manifest in manifests]

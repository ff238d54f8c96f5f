"""Valid input to start from, and words that mean something to each parser."""

import yaml

from dashboard.demo import kueue
from scheduling.manifests.contents import KINDS
from tests.manifests import mistakes, operators

_SUPPORTING = """
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: sizes}
spec: {limits: [{type: Container, default: {cpu: 1}, max: {cpu: 4}, maxLimitRequestRatio: {cpu: 20}}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: team}
spec:
  hard: {pods: 10, requests.cpu: 5}
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100, globalDefault: true}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: kata, overhead: {podFixed: {cpu: 1}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {minReplicas: 3, scaleTargetRef: {kind: Deployment, name: web}}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: canary
  annotations: {helm.sh/hook: pre-install}
  ownerReferences: [{kind: App, name: shop, controller: true}]
spec: {replicas: 2, selector: {matchLabels: {app: web}}, workloadRef: {kind: Deployment, name: web, scaleDown: never}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {app: text}}
---
{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {replicas: 2, image: postgres}}
"""


def _named(kind):
    workload = mistakes.valid(kind)
    return workload | {"metadata": workload["metadata"] | {"name": "web"}}


MANIFESTS = [
    *([_named(kind)] for kind in mistakes.KINDS),
    *([yaml.safe_load(yaml.safe_dump(sample))] for sample, _ in operators.SAMPLES.values()),
    *([_named("Deployment"), each] for each in yaml.safe_load_all(_SUPPORTING)),
    [kueue.job("train", "team", 2, {"cpu": "1"})],
    [{"apiVersion": "v1", "kind": "List", "items": [_named("Job"), *yaml.safe_load_all(_SUPPORTING)]}],
]
MANIFEST_WORDS = (*KINDS, "List", "PodList", "v1", "Gt", "Exists", "Always", "Recreate", "volcano", "@every 1h", "*/0")

POLICY = yaml.safe_load("""
defaults: {min_ready_percent: 80, max_deletes_per_hour: 5, poll_seconds: 10, paused: false}
groups:
  - name: prod
    match: {names: ["prod-*", east], labels: {env: prod}}
    policy: {taint_after_seconds: 60, max_tainted_percent: 30}
    modes: {taint_mode: enforce, cleanup_mode: manual}
  - {name: rest}
windows:
  - {name: patching, group: prod, cron: "0 2 * * SAT", timezone: Europe/Berlin, minutes: 120, overrides: [silence]}
  - {name: freeze, cron: "*/5 1-3 L jan,6 *", minutes: 10080, overrides: [protect, taint]}
routes:
  - {group: prod, kinds: [not_ready, loss], channels: [pager]}
""")
POLICY_WORDS = (
    "prod",
    "rest",
    "observe",
    "untaint",
    "recovered",
    "Pacific/Apia",
    "../UTC",
    "no",
    "1.10",
    "[a-",
    "[z-a]",
)
CRON_PARTS = (
    *("*", "*", "*", "*", "0", "1", "2", "5", "7", "29", "31", "60", "L", "LW", "5L", "1#5", "1#0", "FEB", "sat"),
    *("*/2", "*/0", "5-1", "1-5/2", "1,2", "1,", "-", "/", "#", "?", "²", "٣", "*/²", "1#²", "L-1", "L/2", "9" * 90),
)

"""What somebody is about to apply to a random cluster: new workloads, and changes to those that run."""

from copy import deepcopy

from dashboard.demo import manifests as m
from tests.differential.workloads import Author, template_of, weighted

_MISTAKES = 0.06


def random_manifest(cluster):
    rng = cluster.rng
    namespace, objects = cluster.team, []
    if cluster.chance(0.08):  # A first install, which brings its own namespace.
        namespace = cluster.random_namespace("new")
        objects = [*cluster.rules(namespace), cluster.service_account(namespace)]
    author = Author(rng, cluster, namespace, mistakes=_MISTAKES)
    running = [each for each in namespace.workloads if each["kind"] in ("Deployment", "StatefulSet", "DaemonSet")]
    rng.shuffle(running)
    count = rng.choices([1, 2, 3, 4], [70, 18, 9, 3])[0]
    share = cluster.millicores * rng.choice([0.05, 0.1, 0.2, 0.3, 0.5, 0.8]) / count
    for name in ("shop", "worker", "store", "proxy")[:count]:
        if running and cluster.chance(0.45):
            objects.append(_changed(author, running.pop()))
        else:
            objects += _new(author, name, share)
    return objects


def _new(author, name, millicores):
    rng, cluster = author.rng, author.cluster
    kind = weighted(
        rng, Deployment=45, StatefulSet=20, DaemonSet=9, Job=10, CronJob=4, Pod=7, ReplicaSet=3, ReplicationController=2
    )
    replicas = rng.choice([1, 2, 2, 3, 3, 3, 4, 5, 6, 8, 12])
    size = min(millicores / replicas, cluster.pools[0].cores * 800)
    objects = author.workload(kind, name, replicas, rng.choice([100, 250, 500]) if kind == "DaemonSet" else size)
    if cluster.chance(0.04):
        own = m.manifest("scheduling.k8s.io/v1", "PriorityClass", f"{cluster.name}-{name}", value=5000)
        template_of(objects[-1])["spec"]["priorityClassName"] = own["metadata"]["name"]
        objects.insert(0, own)
    return objects


def _changed(author, running):
    rng, workload = author.rng, deepcopy(running)
    spec, container = workload["spec"], template_of(workload)["spec"]["containers"][0]
    change = weighted(rng, image=38, resources=20, scale=12, image_and_scale=12, env=7, checksum=6, nothing=5)
    if change in ("image", "resources", "image_and_scale"):
        container["image"] = "registry.example/app:2"
    if change == "env":
        container["env"] = [{"name": "LOG_LEVEL", "value": "debug"}]
    if change == "checksum":
        template_of(workload)["metadata"]["annotations"] = {"checksum/config": "2"}
    if workload["kind"] == "Deployment" and author.chance(0.1):
        spec["strategy"] = author.deployment_strategy() or spec["strategy"]
    if change == "resources":
        factor = rng.choice([0.5, 1.5, 2, 2, 3])
        for section in container["resources"].values():
            for name in section.keys() & {"cpu", "memory"}:
                number = section[name].rstrip("mMi")
                section[name] = section[name].replace(number, str(int(int(number) * factor)))
        container["resources"] = container["resources"] or author.resources(500)
    if "scale" in change and "replicas" in spec:
        spec["replicas"] = max(1, spec["replicas"] + rng.choice([-1, 1, 1, 2, 3, 5]))
    return workload

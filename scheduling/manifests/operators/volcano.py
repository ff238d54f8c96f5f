"""Volcano's Job: each task is some pods of one template."""

from scheduling.manifests.documents import count
from scheduling.manifests.operators.base import Reading, Role, with_spec
from scheduling.simulator.podset import VOLCANO_SCHEDULER, Gang


def read(reading: Reading) -> None:
    spec = reading.spec
    reading.understands(
        spec,
        "tasks schedulerName minAvailable queue priorityClassName policies plugins runningEstimate maxRetry minSuccess "
        "ttlSecondsAfterFinished",
    )
    if spec["plugins"].mapping().keys() & {"svc", "mpi", "pytorch", "tensorflow", "ray"}:
        reading.creates("services")
    queue = spec["queue"].read(str, "") or "default"
    least = 0
    for index, task in enumerate(spec["tasks"]):
        reading.understands(task, "name replicas minAvailable template policies maxRetry dependsOn")
        if task["dependsOn"]:
            reading.doubt("starts some tasks only after others, which we do not model", voids_no=True)
        name, own = task["name"].read(str, "") or f"default{index}", task["template"]["spec"]
        template = with_spec(
            task["template"],
            schedulerName=own["schedulerName"].value or spec["schedulerName"].read(str, "") or VOLCANO_SCHEDULER,
            priorityClassName=own["priorityClassName"].value or spec["priorityClassName"].read(str, ""),
        )
        labels = {"volcano.sh/job-name": reading.name, "volcano.sh/task-spec": name, "volcano.sh/queue-name": queue}
        reading.add(Role(name, template, count(task["replicas"], 0), labels))
        least += count(task["minAvailable"], reading.roles[-1].replicas)
    if count(spec["minAvailable"], 0) > sum(each.replicas for each in reading.roles):
        raise spec["minAvailable"].error("this must not be above the replicas of all tasks together.")
    reading.gang = Gang(queue=queue, min_member=count(spec["minAvailable"], 0) or least)

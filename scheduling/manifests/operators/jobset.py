"""JobSet: each replicated job is some Jobs of one template."""

from scheduling.manifests.documents import count, parallel_pods
from scheduling.manifests.operators.base import Reading, Role

_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_JOB_FIELDS = (
    "template parallelism completions completionMode activeDeadlineSeconds ttlSecondsAfterFinished backoffLimit "
    "backoffLimitPerIndex maxFailedIndexes podFailurePolicy podReplacementPolicy successPolicy suspend"
)


def read(reading: Reading) -> None:
    spec = reading.spec
    reading.understands(
        spec,
        "replicatedJobs network successPolicy failurePolicy startupPolicy suspend coordinator managedBy "
        "ttlSecondsAfterFinished",
    )
    reading.suspended = spec["suspend"].read(bool, False)
    reading.managed_by(spec["managedBy"], "jobset.sigs.k8s.io/jobset-controller")
    if spec["network"]["enableDNSHostnames"].read(bool, True):
        reading.creates("services")
    claims = tuple(
        claim["metadata"]["name"].read(str, "") for each in spec["volumeClaimPolicies"] for claim in each["templates"]
    )
    for job in spec["replicatedJobs"]:
        name, jobs, job_spec = job["name"].convert(str), count(job["replicas"], 1), job["template"]["spec"]
        reading.understands(job, "name groupName template replicas dependsOn")
        reading.understands(job_spec, _JOB_FIELDS)
        reading.creates("jobs.batch", jobs)
        if any(each["status"].value == "Complete" for each in job["dependsOn"]):
            reading.runs_in_stages()
        for owner in (reading.field, job["template"]):
            if annotations := owner["metadata"]["annotations"][_EXCLUSIVE] and owner["metadata"]["annotations"]:
                tolerates = bool(annotations["alpha.jobset.sigs.k8s.io/node-selector"])
                reading.doubt("wants a topology domain for each Job, which we do not check", voids_no=tolerates)
        if job_spec["completionMode"].read(str, "Indexed") == "Indexed":
            if job_spec["parallelism"] and not job_spec["completions"]:
                raise job_spec["completions"].error("this field is required, since a JobSet's Jobs are Indexed.")
            last_pod = f"{reading.name}-{name}-{jobs - 1}-{count(job_spec['completions'], 1) - 1}-abcde"
            if len(last_pod) > 63:
                raise job["name"].error("with the JobSet's name, this gives pod names of over 63 characters.")
        labels = {"jobset.sigs.k8s.io/jobset-name": reading.name, "jobset.sigs.k8s.io/replicatedjob-name": name}
        reading.add(Role(name, job_spec["template"], jobs * parallel_pods(job_spec), labels, "Job", claims=claims))

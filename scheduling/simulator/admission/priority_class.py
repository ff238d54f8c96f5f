"""Priority: a pod gets the value and preemption policy of its PriorityClass, or of the default one."""

from collections.abc import Mapping

from scheduling.kinds.priority_class import PRIORITY_CLASSES, PriorityClass
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.results import Cause

# Every API server makes these, so they are known even where classes cannot be read.
_SYSTEM = {
    "system-cluster-critical": PriorityClass(name="system-cluster-critical", value=2_000_000_000),
    "system-node-critical": PriorityClass(name="system-node-critical", value=2_000_001_000),
}
_NONE = PriorityClass(name="")


def admit(admission: Admission) -> None:
    spec, name = admission.spec, admission.spec.priority_class_name
    classes = _SYSTEM if name in _SYSTEM else admission.read(PRIORITY_CLASSES, voids_no=True)
    if classes is None:
        return
    found = classes.get(name) if name else _default(classes)
    if found is None:
        fix = Fix("Remove priorityClassName, or create that class", admission.with_spec(priority_class_name=""))
        admission.refuse(Cause.REFUSED, f"Its PriorityClass {name} does not exist.", fix)
        return
    source = f"the PriorityClass {found.name}" if found.name else "having no PriorityClass"
    template = admission.pod_set.template
    if template and template.states_priority and spec.priority != found.value:
        sentence = f"It states the priority {spec.priority}, but gets {found.value} from {source}."
        admission.refuse(Cause.REFUSED, sentence, Fix("Remove priority", admission.with_spec(priority=found.value)))
    if spec.preemption_policy not in ("", found.preemption_policy):
        sentence = f"It states the preemptionPolicy {spec.preemption_policy}, which differs from that of {source}."
        admission.refuse(
            Cause.REFUSED, sentence, Fix("Remove preemptionPolicy", admission.with_spec(preemption_policy=""))
        )
    admission.change(priority_class_name=found.name, priority=found.value, preemption_policy=found.preemption_policy)


def _default(classes: Mapping[str, PriorityClass]) -> PriorityClass:
    """A race can leave several, and then the lowest counts."""
    return min((each for each in classes.values() if each.global_default), key=lambda each: each.value, default=_NONE)

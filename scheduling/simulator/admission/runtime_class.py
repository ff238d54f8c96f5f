"""RuntimeClass: a pod gets its overhead, node selector and tolerations."""

from scheduling.kinds.common.quantities import exact
from scheduling.kinds.runtime_class import RUNTIME_CLASSES, RuntimeClass
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.admission.node_selector import refuse_conflict
from scheduling.simulator.results import Cause

_NONE = RuntimeClass(name="")


def admit(admission: Admission) -> None:
    spec, name = admission.spec, admission.spec.runtime_class_name
    classes = admission.read(RUNTIME_CLASSES, voids_no=True) if name else {"": _NONE}
    if classes is None:
        return
    if (found := classes.get(name)) is None:
        admission.refuse(Cause.REFUSED, f"Its RuntimeClass {name} does not exist.", Fix(f"Install the runtime {name}"))
        return
    if spec.overhead and exact(spec.overhead) != exact(found.overhead):
        sentence = "It states an overhead that no RuntimeClass gives it."
        admission.refuse(Cause.REFUSED, sentence, Fix("Remove overhead", admission.with_spec(overhead=None)))
    if name:
        refuse_conflict(admission, found.node_selector, f"the RuntimeClass {name}")
        admission.change(
            overhead=found.overhead or None,
            node_selector=(spec.node_selector or {}) | found.node_selector or None,
            tolerations=tuple(dict.fromkeys(spec.tolerations + found.tolerations)),
        )

"""Checks selectors, affinity, tolerations and topology spread."""

from scheduling.manifests.documents import Field
from scheduling.manifests.validation.fields import check_choice, check_range, require
from scheduling.manifests.validation.names import DNS_LABEL, LABEL_KEY, LABEL_VALUE, check_labels
from scheduling.manifests.validation.schema import PREFERRED, REQUIRED

MAX_ENTRIES = 100  # In any one list or mapping that the filters go through.
MAX_LABEL_VALUES = 1_000

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def bounded(field: Field, most: int = MAX_ENTRIES) -> Field:
    if field and len(field.value) > most:
        raise field.error(f"there are more entries than the limit of {most:,}.")
    return field


def check_placement(spec: Field) -> None:
    check_labels(bounded(spec["nodeSelector"]))
    _check_node_affinity(spec["affinity"]["nodeAffinity"])
    for affinity in (spec["affinity"]["podAffinity"], spec["affinity"]["podAntiAffinity"]):
        for term in (*bounded(affinity[REQUIRED]), *_weighted(affinity, "podAffinityTerm")):
            _check_pod_term(term)
            check_selector(term["namespaceSelector"])
            for namespace in bounded(term["namespaces"], MAX_LABEL_VALUES):
                DNS_LABEL.check(namespace, namespace.value)
            LABEL_KEY.check(term["topologyKey"])
    for toleration in bounded(spec["tolerations"]):
        _check_toleration(toleration)
    _check_spread(bounded(spec["topologySpreadConstraints"]))


def check_selector(selector: Field) -> None:
    check_labels(bounded(selector["matchLabels"]))
    for requirement in bounded(selector["matchExpressions"]):
        _check_requirement(requirement, _OPERATORS)
        for value in requirement["values"]:
            LABEL_VALUE.check(value)


def _check_requirement(requirement: Field, operators: tuple[str, ...]) -> None:
    require(requirement, "key")
    LABEL_KEY.check(requirement["key"])
    check_choice(requirement["operator"], *operators)
    operator, count = requirement["operator"].value, len(bounded(requirement["values"], MAX_LABEL_VALUES).value or ())
    if operator in ("In", "NotIn") and not count:
        raise requirement.error(f"{operator} needs values.")
    if operator in ("Exists", "DoesNotExist") and count:
        raise requirement.error(f"{operator} takes no values.")
    if operator in ("Gt", "Lt") and count != 1:
        raise requirement.error(f"{operator} needs exactly one value.")


def _weighted(affinity: Field, key: str) -> list[Field]:
    for each in bounded(affinity[PREFERRED]):
        require(each, "weight")
        check_range(each["weight"], 1, 100)
    return [each[key] for each in affinity[PREFERRED]]


def _check_node_affinity(affinity: Field) -> None:
    if affinity[REQUIRED]:
        require(affinity[REQUIRED], "nodeSelectorTerms")
    required = list(bounded(affinity[REQUIRED]["nodeSelectorTerms"]))
    for position, term in enumerate((*required, *_weighted(affinity, "preference"))):
        for requirement in bounded(term["matchExpressions"]):
            _check_requirement(requirement, (*_OPERATORS, "Gt", "Lt"))
            for value in requirement["values"] if position < len(required) else ():
                LABEL_VALUE.check(value)
        for requirement in bounded(term["matchFields"]):
            _check_requirement(requirement, ("In", "NotIn"))
            if requirement["key"].value != "metadata.name" or len(requirement["values"].value) != 1:
                raise requirement.error("matchFields can only compare metadata.name with one value.")


def _check_pod_term(term: Field) -> None:
    """An affinity term or a spread constraint."""
    require(term, "topologyKey")
    check_selector(term["labelSelector"])
    for key in (*bounded(term["matchLabelKeys"]), *bounded(term["mismatchLabelKeys"])):
        LABEL_KEY.check(key)
        if not term["labelSelector"]:
            raise key.error("this needs a labelSelector beside it.")


def _check_toleration(toleration: Field) -> None:
    check_choice(toleration["operator"], "", "Equal", "Exists", "Gt", "Lt")
    LABEL_KEY.check(toleration["key"])
    LABEL_VALUE.check(toleration["value"])
    exists = toleration["operator"].value == "Exists"
    if not toleration["key"].value and not exists:
        raise toleration.error("a toleration without a key needs the operator Exists.")
    if toleration["value"].value and exists:
        raise toleration.error("Exists takes no value.")
    if toleration["tolerationSeconds"] and toleration["effect"].value != "NoExecute":
        raise toleration["tolerationSeconds"].error("this needs the effect NoExecute.")


def _check_spread(constraints: Field) -> None:
    seen = set()
    for each in constraints:
        _check_pod_term(each)
        require(each, "maxSkew", "whenUnsatisfiable")
        check_range(each["maxSkew"], 1)
        check_range(each["minDomains"], 1)
        action = each["whenUnsatisfiable"].value
        if each["minDomains"] and action != "DoNotSchedule":
            raise each["minDomains"].error("this needs whenUnsatisfiable: DoNotSchedule.")
        if (each["topologyKey"].value, action) in seen:
            raise each.error("another constraint has the same topologyKey and whenUnsatisfiable.")
        seen.add((each["topologyKey"].value, action))

"""Manifests of a given size, shaped like a rendered chart or made to be costly."""

import json

import yaml

from tests.fit.builders import cpu, deployment

_WORDS = "Says how the operator treats this part of the resource, and what it does when the field is left out. "


def _properties(depth):
    if not depth:
        return {"description": _WORDS, "type": "string"}
    return {"type": "object", "properties": {f"field{n}": _properties(depth - 1) for n in range(5)}}


def chart(size, dump=yaml.safe_dump):
    """Ten Deployments, and CRDs with about as many values to the byte as real ones."""
    schema = {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": _properties(4)}}]}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    one = dump(definition | {"metadata": {"name": "NAME"}, "spec": schema})
    workloads = [dump(json.loads(json.dumps(deployment(f"app-{n}", **cpu("100m"))))) for n in range(10)]
    count = (size - len("".join(workloads))) // (len(one) + 20)
    definitions = [one.replace("NAME", f"kind{n}.example.com") for n in range(count)]
    return ("---\n" if dump is yaml.safe_dump else "\n").join(definitions + workloads).encode()


def costly(size):
    """By name. Each is refused, or is skipped but for one Deployment."""
    web = f"---\n{yaml.safe_dump(deployment())}"
    custom = "apiVersion: example.com/v1\nkind: Thing\n"

    def filled(start, unit, end):
        return f"{start}{unit * ((size - len(start + end + web)) // len(unit))}{end}{web}".encode()

    account = "---\nkind: ServiceAccount\nmetadata: {{name: account-{:07}}}\n"
    laughs = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
    return {
        "one flat list": filled(f"{custom}spec: [", "[],", "]\n"),
        "the same in a workload": filled("apiVersion: v1\nkind: Pod\nspec: [", "[],", "]\n"),
        "small objects": filled("", "---\nkind: Service\n", ""),
        "small workloads": filled("", "---\nkind: Pod\n", ""),
        "service accounts": (web + "".join(account.format(n) for n in range(size // 60))).encode(),
        "deep nesting": filled("", "[", "\n"),
        "aliases that multiply": filled(f"kind: Pod\na0: &a0 x\n{laughs}", "#", "\n"),
    }

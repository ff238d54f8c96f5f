"""The names that programs rely on: the API's requests, parameters and fields, and the metrics with their labels."""

from prometheus_client.parser import text_string_to_metric_families


def names_in(schema, metrics):
    """For each request and each metric, its names."""
    names = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            found = {f"?{each['name']}" for each in operation.get("parameters", ()) if each["in"] == "query"}
            found.update(_fields(schema, _json(operation.get("requestBody", {})), "<"))
            for status, answer in operation["responses"].items():
                if status.startswith("2"):
                    found.update([status, *_fields(schema, _json(answer), "")])
            names[f"{method.upper()} {path}"] = found
    for family in text_string_to_metric_families(metrics):
        names |= {sample.name: set(sample.labels) for sample in family.samples}
    return names


def as_text(names):
    return "".join(f"{subject}: {' '.join(sorted(found))}".rstrip() + "\n" for subject, found in sorted(names.items()))


def from_text(text):
    return {subject: set(found.split()) for subject, _, found in (line.partition(":") for line in text.splitlines())}


def _json(body):
    return body.get("content", {}).get("application/json", {}).get("schema", {})


def _fields(schema, shape, prefix):
    if "$ref" in shape:
        shape = schema["components"]["schemas"][shape["$ref"].rpartition("/")[2]]
    for name, field in shape.get("properties", {}).items():
        if not (prefix.startswith("<") and field.get("readOnly")):
            yield prefix + name
            yield from _fields(schema, field, f"{prefix}{name}.")
    parts = [
        *shape.get("allOf", ()),
        *shape.get("oneOf", ()),
        *shape.get("anyOf", ()),
        *filter(None, [shape.get("items")]),
    ]
    for part in parts:
        yield from _fields(schema, part, prefix)

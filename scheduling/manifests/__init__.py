"""Parses and validates the manifests that users submit. `workloads.read_manifest` is the way in."""

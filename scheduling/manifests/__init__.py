"""Parses and validates the manifests that users submit. `workloads.read_request` is the way in."""

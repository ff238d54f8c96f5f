"""The product's readers, for one manifest and for one cluster."""

from scheduling.kube.reading import DEADLINE_SECONDS, read_all
from scheduling.manifests.sources import Source
from scheduling.manifests.workloads import read_manifest


def read_request(data, **options):
    return read_manifest([Source(data)], **options).request


def read_once(context, seconds=DEADLINE_SECONDS):
    return read_all([context], seconds)[0]

"""`schedwatch check`: whether each cluster can be reached, and what we may do there."""

import argparse
import json
from collections.abc import Iterator

import msgspec

from dashboard.cli import contexts
from scheduling.kube.config.kubeconfig import Context
from scheduling.kube.reading import review_all
from scheduling.rbac.access import Access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    contexts.add_arguments(parser)
    contexts.add_timeout(parser, default=120)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.epilog = "Exit status: 1 if a cluster is unreachable or not usable, or a kubeconfig has a fault."


def run(args: argparse.Namespace) -> int:
    chosen, whole = contexts.choose(args)
    with contexts.progress(len(chosen)) as advance:
        results = list(zip(chosen, review_all(chosen, args.timeout, advance), strict=True))
    if args.json:
        clusters = [
            {"name": context.name, "server": context.server, "usable": access.usable, **msgspec.to_builtins(access)}
            for context, access in results
        ]
        print(json.dumps({"clusters": clusters}, indent=2))
    else:
        print("\n\n".join("\n".join(map(contexts.printable, _describe(*result))) for result in results))
    return 0 if whole and all(access.usable for _, access in results) else 1


def _describe(context: Context, access: Access) -> Iterator[str]:
    verdict = "ok" if access.usable else "not usable" if access.reachable else "unreachable"
    yield f"{context.name}: {verdict}"
    detected = ", ".join(access.detected) or ("" if access.problem else "no hub or add-on")
    facts = {
        "Server": context.server,
        "Version": access.version,
        "User": access.user,
        "Detected": detected,
        "Problem": access.problem,
    }
    yield from (f"  {label:<9} {value}" for label, value in facts.items() if value)
    for feature in access.features:
        yield f"  {'on' if feature.on else 'OFF':<9} {feature.title}{' (required)' * feature.required}"
        if not feature.on:
            yield f"{'':12}Missing: {', '.join(feature.missing)}"
            yield f"{'':12}To grant it, with kubectl set to an admin of this cluster:"
            yield from (f"{'':14}{line}" for line in feature.grant.split("\n"))
    yield from (f"  {'unknown':<9} {title}" for title in access.unknown)
    if access.unknown:
        yield f"{'':12}The server refuses questions about our rights, so only reads were tried."

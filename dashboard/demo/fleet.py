"""The demo fleet: a hub and three members that play a story."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from dashboard.demo import crds, kueue, standins, story
from dashboard.demo import manifests as m
from dashboard.demo.errors import LabError
from dashboard.demo.lab import Lab
from dashboard.demo.members import EU_WEST, GPU_LAB, MEMBERS, US_EAST, DemoMember
from dashboard.demo.plane import ControlPlane
from dashboard.demo.scenes import Loop

HUB = "central"
TICK_SECONDS = 0.5
LABELS = {
    EU_WEST.name: {"env": "prod", "region": "eu"},
    US_EAST.name: {"env": "prod", "region": "us"},
    GPU_LAB.name: {"env": "research", "region": "eu"},
}


class DemoFleet:
    """Every start makes new clusters, with new identities. `kubeconfig` reaches them until exit."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self.kubeconfig = self._folder / "demo.kubeconfig"
        self.planes: dict[str, ControlPlane] = {}
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            lab = stack.enter_context(Lab(self._claim_folder(stack)))
            lab.start(HUB, *(member.name for member in MEMBERS))
            self.planes = lab.planes
            with ThreadPoolExecutor() as pool:
                jobs = [pool.submit(self._set_up_hub), *(pool.submit(self._set_up, member) for member in MEMBERS)]
            for job in jobs:
                job.result()
            lab.kubeconfig(self.kubeconfig, list(self.planes.values()))
            stack.callback(self.kubeconfig.unlink, missing_ok=True)

            self._stopping.clear()
            player = threading.Thread(target=self._play, name="demo-story", daemon=True)
            player.start()
            # Not joined for long: it may be waiting on a server that the next step kills.
            stack.callback(player.join, 2)
            stack.callback(self._stopping.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _claim_folder(self, stack: ExitStack) -> Path:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(self._folder / "demo.lock", blocking=False))
        except Timeout:
            raise LabError(f"Another demo is running in {self._folder}. Stop it first.") from None
        planes = self._folder / "demo-planes"
        shutil.rmtree(planes, ignore_errors=True)  # What a killed demo left behind.
        return planes

    def _set_up_hub(self) -> None:
        hub = self.planes[HUB]
        hub.install_crds(crds.KARMADA)
        for member in MEMBERS:
            # Someone else's taint, which Schedwatch shows and leaves alone.
            taints = [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}] if member is GPU_LAB else []
            server, labels = self.planes[member.name].url, LABELS[member.name]
            hub.api.create(m.member("karmada", member.name, server=server, labels=labels, taints=taints))

    def _set_up(self, member: DemoMember) -> None:
        plane = self.planes[member.name]
        if member is not US_EAST:  # A cluster without Koordinator is normal.
            plane.install_crds(crds.RESERVATIONS)
        member.populate(plane.api)
        if member is GPU_LAB:
            plane.install_crds(*crds.KUEUE)
            kueue.populate(plane.api)
        standins.start_components(plane)

    def _loops(self) -> list[Loop]:
        apis = {name: plane.api for name, plane in self.planes.items()}
        loops = [
            Loop(partial(story.reservations, apis[EU_WEST.name])),
            Loop(partial(story.leak, apis[GPU_LAB.name])),
            Loop(partial(story.outage, apis[US_EAST.name], US_EAST)),
            Loop(partial(story.dead_webhook, apis[GPU_LAB.name])),
            Loop(partial(story.orphan, apis[EU_WEST.name]), due=5),
        ]
        for member in MEMBERS:
            api = apis[member.name]
            loops += [
                Loop(partial(standins.static_pods, self.planes[member.name])),
                Loop(partial(standins.kubelet, api)),
                Loop(partial(standins.provisioner, api)),
                Loop(partial(standins.heartbeats, api, member)),
                Loop(partial(standins.autoscaler, api, member)),
                Loop(partial(standins.hub_health, apis[HUB], self.planes[member.name])),
            ]
        return loops

    def _play(self) -> None:
        loops, start = self._loops(), time.monotonic()
        while True:
            for loop in loops:
                if self._stopping.is_set():
                    return
                loop.advance(time.monotonic() - start)
            self._stopping.wait(TICK_SECONDS)

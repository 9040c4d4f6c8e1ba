"""The Kubernetes backend: a pod for each workspace, reached only through the API server."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from machinist_config.sandbox import SandboxSettings
from machinist_events.tasks import beside
from machinist_sandbox.backend import Mounts, Runtime, Volume
from machinist_sandbox.kubernetes import causes, enforcement, layout, manifest, orphans
from machinist_sandbox.kubernetes.api import Api, open_api
from machinist_sandbox.kubernetes.archives import Archives
from machinist_sandbox.kubernetes.commands import Shell
from machinist_sandbox.kubernetes.manifest import COMMAND
from machinist_sandbox.kubernetes.pod import open_pod
from machinist_sandbox.kubernetes.site import PodSite
from machinist_sandbox.programs import Parcels
from machinist_sandbox.steward import Steward


class Kubernetes:
    kind = "kubernetes"
    has_fixed_paths = True

    def __init__(self, settings: SandboxSettings, folder: Path, api: Api) -> None:
        self._settings = settings
        self._api = api
        self._archives = Archives(folder / "lots")
        self._parcels = Parcels(folder / "programs")
        self._runtimes: dict[str, Runtime] = {}
        self._references: dict[str, str] = {}  # by an image's name, and by its digest
        self._resolving = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def runtime(self, image: str) -> Runtime:
        """Only a node can say what a name stands for. Its answer holds until we restart."""
        async with self._resolving[image]:
            if image not in self._runtimes:
                identity = await self._identify(image)
                digest = identity[identity.rfind("sha256:") :]
                self._references[image] = self._references[digest] = pinned(image, identity)
                machine = manifest.architecture(self._settings)
                self._runtimes[image] = Runtime(digest, digest, machine)
        return self._runtimes[image]

    async def volumes(self) -> set[Volume]:
        return self._archives.volumes()

    async def remove(self, lot: str) -> None:
        await asyncio.to_thread(self._archives.remove, lot)

    @asynccontextmanager
    async def site(self, mounts: Mounts, runtime: Runtime) -> AsyncIterator[PodSite]:
        wanted = layout.workspace_pod(self._settings, mounts, self._references[runtime.fingerprint])
        async with (
            open_pod(self._api, self._settings.kubernetes, wanted) as pod,
            AsyncExitStack() as held,
        ):
            stores = (self._archives, self._parcels, self._references)
            site = PodSite(pod, Steward(pod.explain), Shell(pod, held), mounts, *stores)
            async with site.furnished():
                yield site

    async def _identify(self, image: str) -> str:
        settings = self._settings
        wanted = manifest.pod(
            settings, [manifest.helper(settings), manifest.command(settings, image)]
        )
        async with open_pod(self._api, settings.kubernetes, wanted) as pod:
            pulled = await pod.until(COMMAND, lambda now: now.get("imageID"))
        return str(causes.containers(pulled)[COMMAND]["imageID"])


def pinned(image: str, identity: str) -> str:
    """A reference that gives every node the same image, if its registry has given it a digest."""
    repository, _, digest = identity.rpartition("@")
    folder, slash, last = image.partition("@")[0].rpartition("/")
    name = f"{folder}{slash}{last.partition(':')[0]}"
    return f"{name}@{digest}" if f"/{repository}".endswith(f"/{name}") else image


@asynccontextmanager
async def open_kubernetes(settings: SandboxSettings, folder: Path) -> AsyncIterator[Kubernetes]:
    async with open_api(settings.kubernetes.namespace) as api:
        await orphans.collect(api)
        if not settings.kubernetes.accept_unenforced_network_policies:
            await enforcement.require(api, settings)
        async with beside(orphans.keep_collecting(api)):
            yield Kubernetes(settings, folder, api)

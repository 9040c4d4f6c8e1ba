"""The API server, for the pods of one namespace, with its errors as faults."""

import os
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

import httpx2
import yaml
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.config import client_adapter
from lightkube.resources.core_v1 import Event, Pod

from machinist_events.faults import FaultError
from machinist_sandbox.kubernetes import causes
from machinist_sandbox.kubernetes.manifest import OURS, Json

_TIMEOUT_S = 30
_LOG_LINES = 40


@dataclass(frozen=True)
class Api:
    namespace: str
    client: AsyncClient
    # The client's own `exec` sends all input before it reads any output, so it cannot relay.
    sockets: httpx2.AsyncClient

    async def create(self, manifest: Json) -> None:
        with self.faults():
            await self.client.create(cast(Pod, Pod.from_dict(manifest)))

    async def get(self, name: str) -> Json | None:
        with self.faults(), _unless_gone():
            return _plain(await self.client.get(Pod, name))
        return None

    async def ours(self) -> list[Json]:
        with self.faults():
            return [_plain(pod) async for pod in self.client.list(Pod, labels=dict(OURS))]

    async def delete(self, name: str) -> None:
        with self.faults(), _unless_gone():
            await self.client.delete(Pod, name)

    async def add_container(self, name: str, container: Json) -> None:
        with self.faults():
            patch = {"spec": {"ephemeralContainers": [container]}}
            await self.client.patch(Pod.Ephemeralcontainers, name, patch)

    async def warnings(self, name: str) -> list[str]:
        """Some things that hold a pod up show only in its events."""
        fields: Json = {"involvedObject.name": name, "type": "Warning"}
        with self.faults():
            return [event.message or "" async for event in self.client.list(Event, fields=fields)]

    async def log(self, name: str, container: str, size_max: int) -> bytes:
        """The end of a container's output, or nothing if that cannot be had."""
        query: Json = {"container": container, "tailLines": _LOG_LINES, "limitBytes": 64 * size_max}
        with suppress(httpx2.HTTPError):
            response = await self.sockets.get(self.path(name, "log"), params=query)
            return response.raise_for_status().content[-size_max:]
        return b""

    def path(self, name: str, subresource: str) -> str:
        return f"api/v1/namespaces/{self.namespace}/pods/{name}/{subresource}"

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            raise causes.refusal(error.response.status_code, str(error), self.namespace) from error
        except (httpx2.HTTPError, ConfigError, OSError) as error:
            raise FaultError(
                f"The Kubernetes API does not answer at {self.sockets.base_url}: {error!r}",
                "Check the cluster, and that network policy lets this pod reach its API server.",
                kind="transient",
            ) from error


@asynccontextmanager
async def open_api(namespace: str) -> AsyncIterator[Api]:
    # No proxy: the variables that name one are meant for the gateway's way out.
    timeout = httpx2.Timeout(_TIMEOUT_S)
    try:
        named = os.environ.get("KUBECONFIG")
        config = (KubeConfig.from_file(named) if named else KubeConfig.from_env()).get()
        assert config
        options = client_adapter.ConnectionParams(timeout, trust_env=False).httpx_params(config)
        # Some clusters' authorities lack extensions that Python asks for and kubectl does not.
        options["verify"].verify_flags &= ~ssl.VERIFY_X509_STRICT
        transport = httpx2.AsyncHTTPTransport(verify=options["verify"])
        client = AsyncClient(config, namespace, timeout, trust_env=False, transport=transport)
        # Each stream holds a connection for as long as it lasts, so there is no limit on them.
        sockets = httpx2.AsyncClient(**options, limits=httpx2.Limits(max_connections=None))
    except (ConfigError, OSError, KeyError, TypeError, AssertionError, yaml.YAMLError) as error:
        raise FaultError(
            f"No Kubernetes cluster is configured: {error}",
            "Run in a pod that has its service account's token, or set KUBECONFIG to one file.",
        ) from error
    async with aclosing(sockets):
        try:
            yield Api(namespace, client, sockets)
        finally:
            await client.close()


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.response.status_code != httpx2.codes.NOT_FOUND:
            raise


def _plain(pod: Any) -> Json:
    description: Json = pod.to_dict()
    return description

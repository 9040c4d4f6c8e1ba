"""The Docker SDK without blocking, and with its errors as faults."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound

from machinist_events.faults import FaultError
from machinist_events.tasks import finish

# A thread waits on each running container, so the default pool would soon be used up.
_THREADS_MAX = 1024
_ANSWER_WAIT_S = 10
_CALL_WAIT_S = 300


class Engine:
    def __init__(self, api: docker.APIClient, threads: ThreadPoolExecutor) -> None:
        self.api = api
        self._threads = threads

    async def call[**P, T](self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Always to its end: a call that was abandoned could create what nobody removes."""
        return await finish(self.await_call(partial(method, *args, **kwargs)))

    async def await_call[T](self, call: Callable[[], T]) -> T:
        """For a call that only waits, and so may be abandoned."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except (DockerException, OSError) as error:
            raise FaultError(
                f"Docker failed: {_explain(error)}",
                "Check that the engine runs and has room, and that the image has /bin/sh.",
                kind="transient",
            ) from error

    async def attempt(self, call: Callable[[], object]) -> bool:
        """Whether the engine did it, where a refusal is an ordinary answer."""

        def succeeds() -> bool:
            try:
                call()
            except APIError:
                return False
            return True

        return await self.call(succeeds)

    async def image(self, name: str) -> dict[str, Any]:
        """The image's description, after a pull if the engine lacks it."""
        abandoned = threading.Event()
        try:
            return await self.await_call(partial(self._obtain, name, abandoned))
        finally:
            abandoned.set()

    def _obtain(self, name: str, abandoned: threading.Event) -> dict[str, Any]:
        inspect: Callable[[str], dict[str, Any]] = self.api.inspect_image
        try:
            try:
                return inspect(name)
            except NotFound:
                for progress in self.api.pull(name, stream=True, decode=True):
                    if "error" in progress or abandoned.is_set():
                        raise DockerException(progress.get("error")) from None
                return inspect(name)
        except DockerException as error:
            raise FaultError(
                f"The image {name} could not be pulled: {_explain(error)}",
                "Check its name and the registry, or run `docker login` or `docker pull`.",
                kind="permanent" if isinstance(error, NotFound) else "transient",
            ) from error


@asynccontextmanager
async def open_engine() -> AsyncIterator[Engine]:
    client = await asyncio.to_thread(_connect)
    threads = ThreadPoolExecutor(_THREADS_MAX, thread_name_prefix="docker")
    with closing(client):
        try:
            yield Engine(client.api, threads)
        finally:
            threads.shutdown(wait=False)


def _connect() -> docker.DockerClient:
    try:
        client = docker.from_env(timeout=_ANSWER_WAIT_S, max_pool_size=64)
    except (DockerException, OSError) as error:
        raise FaultError(
            f"No Docker engine answers ({_explain(error)}).",
            "Start Docker, or point DOCKER_HOST or the docker context at an engine.",
        ) from error
    if client.api.base_url.startswith(("https://", "http+docker://ssh")):
        client.close()
        raise FaultError(
            "The Docker engine is reached over TLS or SSH, which cannot carry a command's input.",
            "Forward the engine's socket to this machine (`ssh -L`) and set DOCKER_HOST to it.",
        )
    client.api.timeout = _CALL_WAIT_S
    return client


def _explain(error: BaseException) -> str:
    if isinstance(error, APIError):
        return str(error.explanation)
    # The SDK wraps the system's plain words in several layers of its HTTP libraries.
    while not isinstance(error.__context__, NotFound | None):
        error = error.__context__
    return str(error)

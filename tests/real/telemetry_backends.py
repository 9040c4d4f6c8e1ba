"""Other people's backends, on loopback: Arize Phoenix for traces, and VictoriaMetrics."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.scene import wait_for
from tests.telemetry.receiver import Seen

CACHE = Path(__file__).parents[2] / ".cache"


def program(name, folder):
    return shutil.which(name, path=CACHE / folder / "bin") or pytest.skip(
        f"{name} is not in .cache/{folder}: run scripts/telemetry-backends"
    )


@contextmanager
def phoenix(folder):
    port = _free_port()
    env = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(_free_port()),
        "PHOENIX_WORKING_DIR": str(folder / "phoenix"),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_MODEL_COST_AUTO_UPDATE": "true",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    command = [program("phoenix", "phoenix"), "serve"]
    with _serving(command, env, folder / "phoenix.log", port, "/healthz") as client:
        yield client


@contextmanager
def victoria(folder):
    port = _free_port()
    command = [
        program("victoria-metrics", "metrics"),
        f"-httpListenAddr=127.0.0.1:{port}",
        f"-storageDataPath={folder}/victoria",
        "-opentelemetry.usePrometheusNaming",
        "-search.latencyOffset=1ms",
        "-search.disableCache",
    ]
    with _serving(command, {}, folder / "victoria.log", port, "/health") as client:
        yield client


def spans_in(phoenix):
    page = phoenix.get("/v1/projects/default/spans?limit=1000").raise_for_status().json()
    assert page["next_cursor"] is None
    return [
        Seen(
            s["name"],
            **s["context"],
            parent_id=s["parent_id"],
            service="",
            attributes=s["attributes"],
        )
        for s in page["data"]
    ]


def query(victoria, expression):
    victoria.get("/internal/force_flush").raise_for_status()
    answer = victoria.get("/api/v1/query", params={"query": expression})
    assert answer.is_success, answer.text
    return answer.json()["data"]["result"]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _serving(command, env, log, port, probe):
    env = env | {"HOME": str(log.parent), "PATH": os.defpath}
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env, cwd=log.parent, stdout=output, stderr=output) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as client,
    ):

        def is_up():
            assert server.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return client.get(probe).is_success

        try:
            wait_for(is_up, 300)
            yield client
            sockets = psutil.Process(server.pid).net_connections()
            ends = {end.ip for s in sockets for end in (s.laddr, s.raddr) if end}
            assert {ip.removeprefix("::ffff:") for ip in ends} == {"127.0.0.1"}
        finally:
            server.kill()

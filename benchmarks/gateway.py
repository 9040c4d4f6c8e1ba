"""What the gateway adds to a streamed reply from the scripted model, beside a direct call.

The model, the gateway and the client are three processes. Calls alternate between the two ways,
each on its own kept-alive connection. Exits 1 if the paced stream takes 10% longer or more.
"""

import asyncio
import json
import multiprocessing
import socket
import sys
import time
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from statistics import median

from machinist_config.gateway import GatewaySettings
from machinist_gateway.gateway import open_gateway
from machinist_gateway.permit import Allowance, ModelAccess, Permit, Upstream
from machinist_testkit.model import ScriptedModel

TARGET = 0.10
TOKEN = "step-token"
DELTAS = 200
# The pause between events, and the number of calls each way.
STREAMS = {"paced": (0.005, 10), "unpaced": (0.0, 200)}
CONVERSATION = [{"role": "user", "content": [{"type": "text", "text": "word " * 200}]}] * 100


def serve_model(parent: Connection) -> None:
    reply = {"text": "word" * DELTAS, "deltas": DELTAS}
    with ScriptedModel(lambda call: reply | {"pace_s": STREAMS[call.body["model"]][0]}) as model:
        parent.send(model.server_port)
        parent.recv()


def serve_gateway(listener: socket.socket, model_port: int) -> None:
    key = frozendict({"x-api-key": "the-real-key-of-the-benchmark"})
    upstream = Upstream("anthropic", f"http://127.0.0.1:{model_port}", key)
    permit = Permit(model=ModelAccess((upstream,), Allowance(10**9), TOKEN))

    async def serve(sock: socket.socket) -> None:
        async with open_gateway(GatewaySettings(), ()) as gateway, gateway.admit(permit) as visit:
            await visit.serve(sock)

    asyncio.run(serve(listener.accept()[0]))


def time_call(connection: HTTPConnection, path: str, stream: str) -> tuple[float, float]:
    """Seconds to the first event, and to the last."""
    body = json.dumps({"model": stream, "stream": True, "messages": CONVERSATION}).encode()
    started_s = time.perf_counter()
    connection.request("POST", path, body, {"x-api-key": TOKEN})
    response = connection.getresponse()
    response.readline()
    first_s = time.perf_counter() - started_s
    rest = response.read()
    whole_s = time.perf_counter() - started_s
    if rest.count(b"text_delta") != DELTAS:
        raise RuntimeError(f"the stream is incomplete: {rest[-200:]!r}")
    return first_s, whole_s


def compare(direct: HTTPConnection, gateway: HTTPConnection, stream: str) -> float:
    ways = {"direct": (direct, "/v1/messages"), "gateway": (gateway, "/anthropic/v1/messages")}
    rounds = [
        {name: time_call(*way, stream) for name, way in ways.items()}
        for _ in range(STREAMS[stream][1] + 1)
    ][1:]  # The first opens the connections.
    whole_s = {name: median(each[name][1] for each in rounds) for name in ways}
    for name in ways:
        first_ms = median(each[name][0] for each in rounds) * 1000
        print(f"{stream:8} {name:8} first {first_ms:5.1f} ms  whole {whole_s[name] * 1000:7.1f} ms")
    return whole_s["gateway"] / whole_s["direct"] - 1


def main() -> int:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve_model, args=(theirs,), daemon=True).start()
    model_port = ours.recv()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener, model_port)
        multiprocessing.Process(target=serve_gateway, args=arguments, daemon=True).start()
        direct = HTTPConnection("127.0.0.1", model_port, timeout=30)
        gateway = HTTPConnection("127.0.0.1", listener.getsockname()[1], timeout=30)
        added = {stream: compare(direct, gateway, stream) for stream in STREAMS}
    print(json.dumps({f"{stream}_added": round(share, 4) for stream, share in added.items()}))
    return int(added["paced"] >= TARGET)


if __name__ == "__main__":
    sys.exit(main())

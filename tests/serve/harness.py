"""A running server, and plain ways to talk to it."""

import http.client
import json
import os
import re
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.grpc
import tritonclient.http
from numpy.typing import NDArray
from tritonclient.utils import np_to_triton_dtype

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("LOBULA_BUILD", ROOT / "build"))
LOBULA = BUILD / "bin/lobula"
PATIENCE = 60  # Seconds. Only a failing test waits this long.
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]

Array = NDArray[Any]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def cap_memory(pid: int) -> None:
    """The process may then take 64 MiB more than it has."""
    (kib,) = re.findall(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    resource.prlimit(pid, resource.RLIMIT_DATA, (int(kib) * 1024 + 64 * 2**20,) * 2)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    def expect_error(self, status: int, *words: str) -> None:
        assert self.status == status, self.body
        for word in words:
            assert word in self.json["error"]


class Server:
    def __init__(self, repository: Path, log: Path, *flags: str, env: Mapping[str, str] = {}) -> None:
        self.log_file = log
        command = [str(LOBULA), "serve", f"--model-repository={repository}", "--device=cpu", *FREE_PORTS, *flags]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stderr=file, env={**os.environ, **env})
        self.wait_for("Metrics are at")
        self.port, self.grpc_port, self.metrics_port = map(int, re.findall(r" at \S*127\.0\.0\.1:(\d+)", self.log))

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_for(self, text: str) -> None:
        wait_until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log

    def stop(self) -> None:
        """Fails if the server had crashed."""
        status = self.process.poll()
        self.process.kill()
        self.process.wait()
        assert status is None or status >= 0, self.log

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def call(self, path: str, body: Any = None, headers: Mapping[str, str] = {}, port: int | None = None) -> Reply:
        """A GET without a body, and a POST with one. A dictionary goes as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=PATIENCE)
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, dict(headers))
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        connection.close()
        return reply

    def post(self, model: str, x: Array, **parameters: object) -> Reply:
        return self.call(f"/v2/models/{model}/infer", {"inputs": [json_tensor("x", x)], "parameters": parameters})

    def states(self) -> dict[str, Any]:
        return {entry["name"]: entry for entry in self.call("/v2/repository/index", {}).json}

    def metrics(self) -> dict[str, float]:
        lines = self.call("/metrics", port=self.metrics_port).body.decode().splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def wait_for_queue(self, model: str, count: int) -> None:
        name = f'nv_inference_pending_request_count{{model="{model}",version="1"}}'
        wait_until(lambda: self.metrics()[name] == count)


def json_tensor(name: str, array: Array) -> dict[str, object]:
    return {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape, "data": array.tolist()}


def rows(*values: float) -> Array:
    """A batch for the model `scale`, with one row for each value."""
    return np.array([[value, value + 1, value + 2] for value in values], np.float32)


class Client:
    """Triton's own client, for either protocol."""

    def __init__(self, server: Server, protocol: str, **options: object) -> None:
        self.is_grpc = protocol == "grpc"
        self.module: Any = tritonclient.grpc if self.is_grpc else tritonclient.http
        port = server.grpc_port if self.is_grpc else server.port
        self.triton = self.module.InferenceServerClient(f"127.0.0.1:{port}", **options)

    def tensor(self, name: str, array: Array) -> Any:
        tensor = self.module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        return tensor.set_data_from_numpy(array)

    def infer(self, model: str, inputs: Mapping[str, Array], **options: object) -> Any:
        return self.triton.infer(model, [self.tensor(*entry) for entry in inputs.items()], **options)

    def ask(self, method: str, *arguments: object) -> Any:
        """The answer as JSON, in which gRPC's 64-bit numbers are text."""
        return getattr(self.triton, method)(*arguments, **({"as_json": True} if self.is_grpc else {}))


Start = Callable[..., Server]

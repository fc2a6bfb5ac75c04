from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from . import models
from .harness import Client, Server, Start

TYPES = ["float", "float16", "double", "int64", "int32", "int8", "uint8", "bool"]


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """For tests that change nothing."""
    folder = tmp_path_factory.mktemp("common")
    files: dict[str, bytes | str] = {
        "scale.onnx": models.scale(),
        "fixed.onnx": models.scale(shape="1,3"),
        "any_width.onnx": models.scale(shape="N,W"),
        "row_sums.onnx": models.ROW_SUMS,
        "total.onnx": models.TOTAL,
        "places.onnx": models.PLACES,
        "pair/1/model.onnx": models.PAIR,
        "tao/1/model.onnx": models.TAO,
        "colours.lobula": models.DETECTOR,
        **{f"{t}.onnx": models.network(f"({t}[N,3] x) => ({t}[N,3] y) {{ y = Identity(x) }}") for t in TYPES},
        **models.configured("labelled", 'output { name: "y" label_filename: "labels.txt" }'),
        "labelled/labels.txt": "\ufeffant\r\nbee\r\ncat\r\n",
    }
    running = Server(models.write(folder / "models", files), folder / "log", "--allow-client-shm")
    running.wait_for("Started")
    yield running
    running.stop()


@pytest.fixture(params=["http", "grpc"])
def protocol(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def client(server: Server, protocol: str) -> Client:
    return Client(server, protocol)


@pytest.fixture
def repository(tmp_path: Path) -> Path:
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def pool() -> Iterator[ThreadPoolExecutor]:
    with ThreadPoolExecutor(64) as threads:
        yield threads


@pytest.fixture
def start(repository: Path, tmp_path: Path, pool: ThreadPoolExecutor) -> Iterator[Start]:
    """Writes files to the repository, and serves it. The servers stop before the pool waits for their clients."""
    servers: list[Server] = []

    def serve(files: dict[str, bytes | str], *flags: str, env: Mapping[str, str] = {}, wait: bool = True) -> Server:
        servers.append(Server(models.write(repository, files), tmp_path / f"log{len(servers)}", *flags, env=env))
        if wait:
            servers[-1].wait_for("Started")
        return servers[-1]

    yield serve
    for running in servers:
        running.stop()

"""Flags, limits, TLS and the token."""

import gzip
import http.client
import queue
import socket
import ssl
import subprocess
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from . import models
from .harness import FREE_PORTS, LOBULA, PATIENCE, Client, Server, Start, cap_memory, rows, wait_until

FILES = {"scale.onnx": models.scale(shape="N,W"), "colours.lobula": models.DETECTOR}
INFER = "/v2/models/scale/infer"
HEAD = f"POST {INFER} HTTP/1.1\r\nHost: x\r\n".encode()


def status_on(connection: socket.socket) -> int:
    response = http.client.HTTPResponse(connection)
    response.begin()
    response.read()
    return response.status


def status_for(server: Server, sent: bytes) -> int:
    with server.connect() as connection:
        connection.sendall(sent)
        return status_on(connection)


def run(*flags: str) -> subprocess.CompletedProcess[str]:
    command = [str(LOBULA), "serve", *FREE_PORTS, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


@pytest.fixture
def certificate(tmp_path: Path) -> tuple[Path, Path]:
    """With its key."""
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(["openssl", *request, "-out", files[0], "-keyout", files[1]], capture_output=True, check=True)
    return files


def test_it_listens_on_loopback(server: Server) -> None:
    lines = [line.split() for table in ("tcp", "tcp6") for line in Path("/proc/net", table).read_text().splitlines()]
    listening = [fields[1] for fields in lines if fields[3] == "0A"]
    for port in (server.port, server.grpc_port, server.metrics_port):
        (address,) = [address for address in listening if address.endswith(f":{port:04X}")]
        assert address.split(":")[0].endswith("0100007F")


def test_the_flags_of_triton_start_it(start: Start) -> None:
    flags = ["--strict-model-config=false", "--allow-grpc", "true", "--allow-model-control=true", "--load-model=scale"]
    more = ["--log-verbose", "1", "--pinned-memory-pool-byte-size=1", "--backend-config=default-max-batch-size=2"]
    server = start(FILES, *flags, *more)
    assert server.call("/v2/models/scale/config").json["max_batch_size"] == 2
    assert "--pinned-memory-pool-byte-size has no effect" in server.log
    assert "GET /v2/models/scale/config 200" in server.log


def pings_answered(server: Server, count: int) -> int:
    """Of HTTP/2's pings, sent one after another on a gRPC connection that makes no call."""
    settings, ping, go_away = 4, 6, 7
    with socket.create_connection(("127.0.0.1", server.grpc_port), PATIENCE) as connection:
        frames = connection.makefile("rb")
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, settings]) + bytes(5))
        for answered in range(count):
            connection.sendall(bytes([0, 0, 8, ping]) + bytes(13))
            while (header := frames.read(9)) and header[3] != go_away:
                frames.read(int.from_bytes(header[:3], "big"))
                if header[3:5] == bytes([ping, 1]):
                    break
            else:
                return answered
    return count


def test_the_keepalive_flags_of_triton_let_a_client_ping(start: Start) -> None:
    assert pings_answered(start(FILES), 10) < 10
    flags = ["--grpc-keepalive-permit-without-calls=true", "--grpc-http2-min-recv-ping-interval-without-data=0"]
    assert pings_answered(start(FILES, *flags, "--grpc-max-connection-age=0"), 10) == 10


def test_wrong_flags_are_told_why(server: Server, repository: Path) -> None:
    folder = f"--model-repository={repository}"
    for flags, status, words in [
        ([], 2, "needs --model-repository"),
        ([folder, "--colour"], 2, "no flag --colour"),
        ([folder, "--http-port=70000"], 2, "--http-port: it takes a whole number"),
        ([folder, "--host=here"], 2, "not an IP address"),
        ([folder, "--load-model=a"], 2, "--model-control-mode=explicit"),
        ([folder, "--tls-cert=a"], 2, "--tls-key"),
        ([folder, "--tls-cert=a", "--tls-key=b"], 1, "a: it cannot be read"),
        ([folder + "/absent"], 1, "cannot be read"),
        ([folder, f"--http-port={server.port}"], 1, "--http-port"),
        ([folder, f"--grpc-port={server.grpc_port}"], 1, "--grpc-port"),
    ]:
        result = run(*flags)
        assert result.returncode == status and words in result.stderr, result.stderr
    assert "--max-queue-size" in run("--help").stdout


@pytest.mark.parametrize("memory", ["free", "little_memory"])
def test_limits_on_size(start: Start, memory: str) -> None:
    server = start(FILES, "--max-body-bytes=1000000", "--max-pixels=8000")
    if memory == "little_memory":
        cap_memory(server.process.pid)
    assert status_for(server, HEAD + b"Content-Length: 1000001\r\n\r\n") == 413
    server.call(INFER, bytes(100_000_000)).expect_error(413, "--max-body-bytes")
    server.call(INFER, iter([bytes(600_000)] * 2)).expect_error(413, "1000000 bytes")
    server.call(INFER, gzip.compress(bytes(10**8)), {"Content-Encoding": "gzip"}).expect_error(413, "decompressed")
    server.call("/v2", headers={"Padding": "x" * 20_000}).expect_error(413, "headers")
    assert status_for(server, HEAD + b"A: b\r\n" * 4000 + b"\r\n") == 413
    server.call(INFER, b'{"a":' + b"[" * 100_000).expect_error(400, "nested past the limit of 32")
    server.call(INFER, {"a": [0] * 200_000}).expect_error(413, "values")
    server.call("/v1/models/colours/predict", models.photo()).expect_error(413, "128x64", "--max-pixels")
    with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
        Client(server, "grpc").infer("scale", {"x": np.zeros((1, 300_000), np.float32)})
    assert server.post("scale", rows(1)).status == 200


def test_requests_share_a_limit_on_memory(start: Start) -> None:
    server = start(FILES, "--max-request-memory=100000")
    with server.connect() as holder:
        holder.sendall(HEAD + b"Content-Length: 99999\r\n\r\n" + bytes(99_990))
        wait_until(lambda: server.post("scale", rows(1)).status == 503)
    wait_until(lambda: server.post("scale", rows(1)).status == 200)
    client = Client(server, "grpc")
    with pytest.raises(InferenceServerException, match="UNAVAILABLE.*--max-request-memory"):
        client.infer("scale", {"x": np.zeros((1, 30_000), np.float32)})
    assert client.infer("scale", {"x": rows(1)}).as_numpy("y")[0, 0] == 2


def test_connections_past_the_limit_are_refused(start: Start) -> None:
    server = start(FILES, "--max-connections=2")
    with server.connect(), server.connect():
        server.call("/v2").expect_error(503, "--max-connections")
    wait_until(lambda: server.call("/v2").status == 200)

    streams = [Client(server, "grpc") for _ in range(2)]
    for client in streams:
        answers: queue.Queue[Any] = queue.Queue()
        client.triton.start_stream(lambda result, error, answers=answers: answers.put(error))
        client.triton.async_stream_infer("scale", [client.tensor("x", rows(1))])
        assert answers.get(timeout=PATIENCE) is None
    with pytest.raises(InferenceServerException, match="limit of 2 calls"):
        Client(server, "grpc").infer("scale", {"x": rows(1)})
    for client in streams:
        client.triton.stop_stream()


def test_slow_clients_are_dropped_while_others_are_served(start: Start) -> None:
    server = start(FILES, "--client-timeout-secs=1")
    with server.connect() as silent, server.connect() as in_headers, server.connect() as in_body:
        in_headers.sendall(HEAD)
        in_body.sendall(HEAD + b"Content-Length: 100\r\n\r\n{")
        assert server.post("scale", rows(1)).status == 200
        assert (silent.recv(1), status_on(in_headers), status_on(in_body)) == (b"", 408, 408)

    nothing: queue.Queue[None] = queue.Queue()
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel, pytest.raises(grpc.RpcError) as raised:
        channel.stream_unary("/inference.GRPCInferenceService/ModelReady")(iter(nothing.get, None))
    nothing.put(None)
    assert "too slowly" in raised.value.details()


def test_the_details_of_http(server: Server) -> None:
    assert status_for(server, b"not HTTP\r\n\r\n") == 400
    assert status_for(server, HEAD + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n") == 400
    assert server.call("/v1/models/colours/predict", iter([models.photo()[:9], models.photo()[9:]])).status == 200
    with server.connect() as connection:
        connection.sendall(b"POST /v2/repository/index HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        assert status_on(connection) == 200
        connection.sendall(b"HEAD /v2 HTTP/1.1\r\n\r\nGET /v2/models/scale HTTP/1.0\r\n\r\n")
        answers = connection.makefile("rb").read()
    assert answers.count(b"200 OK") == 2 and b"extensions" not in answers and answers.endswith(b"}")


def test_a_page_of_another_site_cannot_post(server: Server) -> None:
    server.call("/v2/repository/index", {}, {"Sec-Fetch-Site": "cross-site"}).expect_error(403, "another origin")
    for origin in ("http://example.test", "http://a.lobula.test:8000", "http://lobula.test:8001", "null"):
        headers = {"Host": "lobula.test:8000", "Origin": origin}
        server.call("/v2/repository/index", {}, headers).expect_error(403, "another origin")
    assert server.call("/v2/repository/index", {}, headers | {"Origin": "http://Lobula.test:8000"}).status == 200


def test_the_token_covers_both_protocols(start: Start, tmp_path: Path, protocol: str) -> None:
    (tmp_path / "token").write_text("\ufeffsesame\r\n")
    server = start(FILES, f"--token-file={tmp_path / 'token'}")
    client = Client(server, protocol)
    assert client.triton.is_server_live() and client.triton.is_server_ready()
    for headers in ({}, {"authorization": "Bearer sesamE"}, {"authorization": "sesame"}, {"authorization": "Bearer"}):
        with pytest.raises(InferenceServerException, match="401|UNAUTHENTICATED"):
            client.infer("scale", {"x": rows(1)}, headers=headers)
    with pytest.raises(InferenceServerException, match="needs its token"):
        client.triton.get_model_repository_index()
    assert client.infer("scale", {"x": rows(1)}, headers={"authorization": "Bearer sesame"}).as_numpy("y")[0, 0] == 2
    assert "sesame" not in server.log


def test_tls_covers_both_protocols(start: Start, certificate: tuple[Path, Path]) -> None:
    server = start(FILES, f"--tls-cert={certificate[0]}", f"--tls-key={certificate[1]}")
    x = np.arange(300_000, dtype=np.float32)[None]
    trust = ssl.create_default_context(cafile=certificate[0])
    connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
    for _ in range(2):
        connection.request("POST", INFER, x.tobytes(), {"Inference-Header-Content-Length": "0"})
        assert connection.getresponse().read().endswith((2 * x).tobytes())
    secure = Client(server, "grpc", ssl=True, root_certificates=certificate[0])
    assert (secure.infer("scale", {"x": x}).as_numpy("y") == 2 * x).all()
    with pytest.raises((OSError, http.client.HTTPException)):
        server.call("/v2")
    with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
        Client(server, "grpc").triton.is_server_live()


def test_mutual_tls_on_grpc(start: Start, certificate: tuple[Path, Path]) -> None:
    chain, key = certificate
    flags = [f"--grpc-server-cert={chain}", f"--grpc-server-key={key}", f"--grpc-root-cert={chain}"]
    server = start(FILES, "--grpc-use-ssl-mutual=true", *flags)
    known = Client(server, "grpc", ssl=True, root_certificates=chain, private_key=key, certificate_chain=chain)
    assert known.triton.is_server_live()
    with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
        Client(server, "grpc", ssl=True, root_certificates=chain).triton.is_server_live()

"""Three servers behind deploy/nginx.conf, one of which is killed while it holds requests."""

import http.client
import io
import json
import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import PIL.Image
import pytest

from .harness import BUILD, PATIENCE, ROOT, Server, wait_until

NGINX = shutil.which(BUILD / "nginx/usr/sbin/nginx") or shutil.which("nginx")
CLIENTS = 12
ANSWERS_IN_A_PHASE = 300


def start_replica(stack: ExitStack, models: Path, log: Path) -> Server:
    server = Server(models, log, "--threads=1")
    stack.enter_context(server.process)
    stack.callback(server.process.kill)
    server.wait_for("Started, with 1 model")
    return server


def start_nginx(stack: ExitStack, folder: Path, replicas: list[str]) -> int:
    """Its port. Only the addresses differ from the file that users get."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port: int = spare.getsockname()[1]
    addresses = iter([*replicas, f"127.0.0.1:{port}"])
    site, count = re.subn(r"127\.0\.0\.1:\d+", lambda _: next(addresses), (ROOT / "deploy/nginx.conf").read_text())
    assert count == 4
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{ {temporary} log_format tried $upstream_addr; access_log tried.log tried; {site} }}""")
    process = stack.enter_context(subprocess.Popen([str(NGINX), "-p", folder, "-c", "nginx.conf"]))
    stack.callback(process.kill)
    wait_until((folder / "nginx.pid").exists)  # It is written once the port is open.
    return port


def ask_until(done: threading.Event, port: int, client: int, answers: list[int]) -> None:
    """Each client's red square lies in a cell of its own. The client itself never retries."""
    left, top = 16 * (client % 6), 16 * (client // 6)
    picture, png = PIL.Image.new("RGB", (128, 64)), io.BytesIO()
    picture.paste("red", (left, top, left + 16, top + 16))
    picture.save(png, "png")
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        while not done.is_set():
            connection.request("POST", "/v1/models/colours/predict", png.getvalue(), {"Content-Type": "image/png"})
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, body
            (found,) = json.loads(body)["results"]
            x1, y1, x2, y2 = found["box"]
            assert left < (x1 + x2) / 2 < left + 16
            assert top < (y1 + y2) / 2 < top + 16
            answers.append(client)


@pytest.mark.skipif(NGINX is None, reason="nginx is neither on the PATH nor unpacked by scripts/test")
def test_no_request_is_lost_when_a_replica_is_killed(tmp_path: Path) -> None:
    models = tmp_path / "models"
    models.mkdir()
    shutil.copy(ROOT / "tests/engine/format1.lobula", models / "colours.lobula")
    answers: list[int] = []
    done = threading.Event()

    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(done.set)
        servers = [start_replica(stack, models, tmp_path / f"{i}.log") for i in range(3)]
        replicas = [f"127.0.0.1:{server.port}" for server in servers]
        port = start_nginx(stack, tmp_path, replicas)
        clients = [pool.submit(ask_until, done, port, client, answers) for client in range(CLIENTS)]

        def let_clients_run() -> None:
            goal = len(answers) + ANSWERS_IN_A_PHASE
            wait_until(lambda: len(answers) >= goal or any(client.done() for client in clients))

        let_clients_run()
        # Requests gather on a frozen replica, so that it surely dies with some that were sent and not answered.
        servers[0].process.send_signal(signal.SIGSTOP)
        let_clients_run()
        servers[0].process.kill()
        let_clients_run()
        done.set()
        for client in clients:
            client.result()

    assert set(answers) == set(range(CLIENTS))
    tried = (tmp_path / "tried.log").read_text().splitlines()
    assert set(replicas) <= set(tried)
    assert any(line.startswith(f"{replicas[0]}, ") for line in tried)

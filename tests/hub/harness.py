"""A broker, a hub and a client of both, each on a port of its own."""

import getpass
import http.client
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import paho.mqtt.client
import paho.mqtt.enums
import pytest
from serve.harness import BUILD, LOBULA, PATIENCE, ROOT, Reply, wait_until

HERE = Path(__file__).parent
PASSWORD = "pass word;#"
# The user's own settings would send the programs to the user's own broker.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("MQTT_", "MASKCAM_", "LOBULA_TOKEN"))}


def mosquitto_program(name: str) -> str:
    folders = [BUILD / "mosquitto/usr/sbin", BUILD / "mosquitto/usr/bin", os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=":".join(map(str, folders))) or pytest.skip(f"{name} is absent")


def make_certificate(folder: Path, name: str, address: str = "127.0.0.1") -> Path:
    """It signs itself. Its key lies beside it."""
    path = folder / f"{name}.pem"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
    files = ["-out", str(path), "-keyout", str(path.with_suffix(".key"))]
    subprocess.run([*command, "-addext", f"subjectAltName=IP:{address}", *files], check=True, capture_output=True)
    return path


def fetch(address: str, method: str = "GET", body: Any = None, headers: Mapping[str, str] = {}) -> Reply:
    """`address` is as "http://127.0.0.1:80/path". A dictionary goes as JSON."""
    port, path = address.removeprefix("http://127.0.0.1:").split("/", 1)
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=PATIENCE)
    connection.request(method, f"/{path}", json.dumps(body) if isinstance(body, dict) else body, dict(headers))
    response = connection.getresponse()
    reply = Reply(response.status, response.headers, response.read())
    connection.close()
    return reply


def report(device: str, timestamp: float, total: int = 3, masked: int = 2, unmasked: int = 1) -> dict[str, object]:
    people = {"people_total": total, "people_with_mask": masked, "people_without_mask": unmasked}
    return {"device_id": device, "timestamp": timestamp, **people}


class Program:
    """Its log comes through a pipe, which a full disk does not stop."""

    def __init__(self, command: Sequence[object], folder: Path, env: Mapping[str, object] = {}) -> None:
        self.lines: list[str] = []
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env={**ENVIRONMENT, **{name: str(value) for name, value in env.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.reader = threading.Thread(target=lambda: self.lines.extend(self.process.stdout or []), daemon=True)
        self.reader.start()

    @property
    def log(self) -> str:
        return "".join(self.lines)

    def wait_for(self, pattern: str, count: int = 1) -> Any:
        """The last match in the log, once there are that many."""
        wait_until(lambda: len(re.findall(pattern, self.log)) >= count or not self.reader.is_alive())
        found = re.findall(pattern, self.log)
        assert len(found) >= count, self.log
        return found[-1]

    def wait(self) -> int:
        self.reader.join(PATIENCE)
        return self.process.wait(PATIENCE)

    def stop(self) -> None:
        self.process.terminate()
        assert self.wait() == 0, self.log

    def kill(self) -> None:
        """Fails if it had crashed."""
        self.process.kill()
        status = self.wait()
        print(self.log)
        assert status >= 0 or status == -signal.SIGKILL

    def set_disk_full(self, full: bool) -> None:
        """Each of its writes to a file then fails."""
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (0 if full else unlimited, unlimited))

    def listening_addresses(self) -> set[str]:
        own = {entry.readlink().name for entry in Path(f"/proc/{self.process.pid}/fd").iterdir() if entry.exists()}
        tables = [Path(f"/proc/{self.process.pid}/net/{name}") for name in ("tcp", "tcp6")]
        rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
        hosts = {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}
        return {socket.inet_ntoa(bytes.fromhex(host)[::-1]) if len(host) == 8 else host for host in hosts}


class Broker:
    """Mosquitto, set as deploy/mosquitto.conf advises."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program: Program | None = None
        # Bound but not listening, this keeps the port from other programs while the broker is down.
        self.claim = socket.socket()
        self.claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.claim.bind(("127.0.0.1", 0))
        self.port: int = self.claim.getsockname()[1]

    def start(self, certificate: Path | None = None) -> None:
        """With a certificate it speaks TLS, and lets in only the user "camera"."""
        lines = [(ROOT / "deploy/mosquitto.conf").read_text(), f"user {getpass.getuser()}"]
        lines += [f"listener {self.port} 127.0.0.1", f"allow_anonymous {'false' if certificate else 'true'}"]
        if certificate:
            command = [mosquitto_program("mosquitto_passwd"), "-c", "-b", "passwords", "camera", PASSWORD]
            subprocess.run(command, cwd=self.folder, check=True)
            lines += [
                "password_file passwords",
                f"certfile {certificate}",
                f"keyfile {certificate.with_suffix('.key')}",
            ]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.program = Program([mosquitto_program("mosquitto"), "-c", "mosquitto.conf"], self.folder)
        self.program.wait_for("version .* running")

    def stop(self) -> None:
        assert self.program
        self.program.stop()

    def kill(self) -> None:
        if self.program:
            self.program.kill()


class Peer:
    """Another client of the broker, which hears all topics. The broker holds its messages while it is away."""

    def __init__(self, broker: Broker) -> None:
        self.heard: list[tuple[str, bytes]] = []
        subscribed = threading.Event()
        self.client = paho.mqtt.client.Client(paho.mqtt.enums.CallbackAPIVersion.VERSION2, "peer", clean_session=False)
        self.client.on_message = lambda _client, _data, message: self.heard.append(
            (message.topic, bytes(message.payload))
        )
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.reconnect_delay_set(1, 1)
        self.client.connect("127.0.0.1", broker.port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE)

    def publish(self, topic: str, *payloads: Mapping[str, object] | bytes, retain: bool = False) -> None:
        """Returns once the broker has them."""
        texts = [payload if isinstance(payload, bytes) else json.dumps(payload) for payload in payloads]
        for sent in [self.client.publish(topic, text, qos=1, retain=retain) for text in texts]:
            wait_until(sent.is_published)

    def on(self, *topics: str) -> list[Any]:
        return [json.loads(payload) for topic, payload in list(self.heard) if topic in topics]

    def wait_for(self, topic: str, count: int = 1) -> Any:
        """The last message, once there are that many."""
        wait_until(lambda: len(self.on(topic)) >= count)
        return self.on(topic)[-1]

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()


class Hub(Program):
    def __init__(self, broker: Broker, *flags: object, env: Mapping[str, object] = {}) -> None:
        super().__init__([LOBULA, "hub", "--port=0", f"--broker-port={broker.port}", *flags], broker.folder, env)

    @property
    def url(self) -> str:
        return str(self.wait_for(r"The dashboard is at (\S+)/,"))

    def connected(self, times: int = 1) -> "Hub":
        self.wait_for("MQTT: connected", times)
        return self

    def call(self, path: str, method: str = "GET", body: Any = None, headers: Mapping[str, str] = {}) -> Reply:
        return fetch(self.url + path, method, body, headers)

    def get(self, path: str) -> Any:
        reply = self.call(path)
        assert reply.status == 200, reply.body
        return reply.json

    def wait_for_rows(self, path: str, count: int = 1) -> Any:
        wait_until(lambda: (reply := self.call(path)).status == 200 and len(reply.json) >= count)
        return self.get(path)

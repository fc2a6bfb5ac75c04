"""The pipeline's limits in docs/limits.md."""

import re
import resource
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cli.harness import DETECTOR, lobula

from .harness import PATIENCE, Start

MIB = 2**20
CAMERA = "videotestsrc is-live=true ! video/x-raw,width=64,height=64,framerate=10/1"


def config(text: str) -> list[str]:
    Path("pipeline.yaml").write_text(f"model: {DETECTOR}\n{text}")
    return ["pipeline.yaml"]


# The arguments, and the limit as the message must have it.
CASES: dict[str, tuple[Callable[[], list[str]], int]] = {
    "sources": (lambda: [str(DETECTOR), *[CAMERA] * 257], 256),
    "name": (lambda: config(f"sources:\n  - {{name: {'a' * 65}, address: {CAMERA!r}}}"), 64),
    "config": (lambda: config("#" * (MIB + 1)), MIB),
    "nesting": (lambda: config("sources: " + "[" * 17 + "]" * 17), 16),
    "aliases": (
        lambda: config("v0: &v0 [a, a]\n" + "".join(f"v{i + 1}: &v{i + 1} [{f'*v{i},' * 9}]\n" for i in range(12))),
        16 * MIB,
    ),
    "side": (lambda: [str(DETECTOR), CAMERA, "--video-size=16386x2", "--record=a.mp4"], 16_384),
}


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit_in_little_memory(name: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    arguments, limit = CASES[name]
    outcome = lobula("stream", *arguments(), "--device=cpu", limits={resource.RLIMIT_AS: 512 * MIB}, timeout=PATIENCE)
    assert outcome.returncode in (1, 2), outcome.stderr
    assert re.search(rf" {limit}\b", outcome.stderr)


def test_the_viewer_past_the_limit_is_refused(start: Start, model: Path) -> None:
    stream = start(model, CAMERA, "--rtsp", 0)
    url = stream.url("rtsp")
    statuses = []
    with ExitStack() as viewers:
        for _ in range(65):
            viewer = viewers.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE))
            viewer.sendall(
                f"SETUP {url}/stream=0 RTSP/1.0\r\nCSeq: 1\r\nTransport: RTP/AVP/TCP;unicast\r\n\r\n".encode()
            )
            statuses += re.findall(r"RTSP/1.0 (\d+)", viewer.recv(4096).decode())
        assert statuses == ["200"] * 64 + ["503"]
        stream.stop()

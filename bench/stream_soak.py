#!/usr/bin/env python3
"""Runs `lobula stream` with every output while its cameras, broker and viewers fail, and prints what it holds.

It borrows the tests' cameras and broker, so run scripts/test first, and then:
PYTHONPATH=tests build/venv/bin/python bench/stream_soak.py
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from hub.harness import Broker, Hub
from stream.harness import Camera, Stream, make_video, moving, read_video, write_detector

CONFIG = """
model: squares.onnx
sources:
  - name: door
    address: {door}
    timeout: 2
    retry_interval: 0.5
    lines: [{{ends: [[100, 0], [100, 240]], alert: true}}]
  - {{name: yard, address: "{yard}", timeout: 2, retry_interval: 0.5}}
rtsp: 0
http_port: 0
record: all.mp4
json: frames.jsonl
clips: {{folder: clips, before: 1, after: 1, quota: 2MB}}
chunks: {{folder: saved, open_folder: ram, period: 3, duration: 4, quota: 2MB}}
mqtt: {{host: 127.0.0.1, port: {broker}, device: soak, outbox: outbox.db}}
"""


def one_round_of_faults(stream: Stream, door: Camera, yard: Camera, broker: Broker) -> None:
    door.stop()
    yard.freeze()
    broker.stop()
    time.sleep(5)
    door.start()
    yard.freeze(False)
    stream.call(f"/sources?name=guest&address={quote(door.url)}", "POST", 201)
    stream.wait_until(lambda: all(stream.source(name)["state"] == "running" for name in ("door", "yard", "guest")))
    with stream.open("/mjpeg/door"):  # A viewer that never reads.
        read_video(stream.url("rtsp"), (320, 240), 5, "-rtsp_transport", "tcp")
        time.sleep(3)
    broker.start()
    stream.call("/sources/guest", "DELETE")
    time.sleep(8)


def least_usage(stream: Stream) -> dict[str, int]:
    """Over a few seconds, in which clips and chunks open and close. Memory is in kilobytes."""
    samples = []
    for _ in range(40):
        samples.append(stream.usage())
        time.sleep(0.1)
    return {name: min(sample[name] for sample in samples) for name in samples[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    end = time.monotonic() + 60 * parser.parse_args().minutes
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        write_detector(folder / "squares.onnx")
        video = make_video(folder / "walk.mp4", moving(60))
        door, yard = Camera(folder, video), Camera(folder, video)
        broker = Broker(folder)
        broker.start()
        hub = Hub(broker).connected()
        (folder / "site.yaml").write_text(CONFIG.format(door=door.url, yard=yard.url, broker=broker.port))
        stream = Stream(folder, "site.yaml")
        for stop in (door.close, yard.close, broker.kill, hub.process.kill, stream.kill):
            cleanup.callback(stop)
        stream.wait_for("is up", 2)
        while time.monotonic() < end:
            one_round_of_faults(stream, door, yard, broker)
            print(json.dumps(least_usage(stream)), flush=True)
        stream.stop()
        time.sleep(3)
        raised = (folder / "frames.jsonl").read_text().count("line_crossed")
        stored = sum(event["kind"] == "line_crossed" for event in hub.get("/devices/soak/events?limit=10000"))
        print(json.dumps({"crossings": raised, "crossings_at_the_hub": stored}))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times `lobula stream` on copies of one video file, beside what its parts allow alone. Prints lines of JSON.

Decoding alone is the same pipeline with no frame inferred or tracked. On a GPU, that is the limit. On a CPU, decoding
and inference share the cores, so the limit adds their times. Further flags go to `lobula stream`.

A video to try: ffmpeg -loop 1 -i PHOTO -vf scale=2400:1350,crop=1920:1080:n:n/2 -r 30 -t 10 -pix_fmt yuv420p a.mp4
"""

import argparse
import json
import re
import signal
import statistics
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any


def counts(url: str) -> tuple[float, list[Any]]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    sources = json.load(direct.open(f"{url}/status"))["sources"]
    return time.monotonic(), sources


def measure(command: list[str], seconds: float) -> dict[str, Any]:
    """Rates from a second after each source has had a frame."""
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as writer:
        process = subprocess.Popen([*command, "--loop", "--http=0"], stderr=writer)
        try:
            while not (
                (urls := re.findall(r"HTTP is at (\S+)", Path(log.name).read_text()))
                and min((source["analysed"] for source in counts(urls[0])[1]), default=0) > 0
            ):
                if process.poll() is not None or "has failed" in Path(log.name).read_text():
                    raise SystemExit(log.read())
                time.sleep(0.2)
            time.sleep(1)
            start, before = counts(urls[0])
            time.sleep(seconds)
            end, after = counts(urls[0])
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()

    def rates(count: str) -> list[float]:
        return [(late[count] - early[count]) / (end - start) for early, late in zip(before, after, strict=True)]

    return {
        "fps": round(sum(rates("analysed")), 1),
        "inferred_fps": round(sum(rates("inferred")), 1),
        "slowest_stream_fps": round(min(rates("analysed")), 1),
        "dropped_fps": round(sum(rates("dropped")), 1),
        "decoder": after[0]["decoder"],
    }


def inference_rate(lobula: str, model: str, picture: str, seconds: float) -> float:
    command = [lobula, "bench", model, picture, "--device=cpu", "--scope=pixels", f"--seconds={seconds}", "--json"]
    return float(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["images_per_s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("video")
    parser.add_argument("--lobula", default="build/bin/lobula")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--picture", help="a frame of the video, on which the CPU's inference is timed alone")
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=1)
    given, flags = parser.parse_known_args()
    if (given.device == "cpu") != (given.picture is not None):
        parser.error("--device cpu and --picture go together")

    command = [given.lobula, "stream", given.model, *[given.video] * given.streams, f"--device={given.device}", *flags]
    shares = []
    for _ in range(given.rounds):
        whole = measure(command, given.seconds)
        limit = whole["decoding_alone_fps"] = measure([*command, "--skip=1000000", "--no-track"], given.seconds)["fps"]
        if given.picture is not None:
            inference = inference_rate(given.lobula, given.model, given.picture, given.seconds)
            whole["inference_alone_fps"] = round(inference, 1)
            limit = 1 / (1 / limit + 1 / inference)
        shares.append(whole["fps"] / limit)
        print(json.dumps(whole | {"streams": given.streams, "share_of_limit": round(shares[-1], 3)}), flush=True)
    if given.rounds > 1:
        print(json.dumps({"median_share_of_limit": round(statistics.median(shares), 3)}))


if __name__ == "__main__":
    main()

"""A running pipeline, an RTSP camera, and videos made and read by FFmpeg, which shares no code with their muxers."""

import http.client
import io
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import PIL.Image
from numpy.typing import NDArray

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("LOBULA_BUILD", ROOT / "build"))
ZOO = Path(os.environ.get("LOBULA_ZOO", ROOT.parent / "shared/zoo"))
PATIENCE = 20  # Seconds. Only a failing test waits this long.
FFMPEG = ["ffmpeg", "-nostdin", "-y", "-v", "error"]
RED, GREEN, BLUE = (230, 20, 20), (20, 230, 20), (20, 20, 230)

Pixels = NDArray[np.uint8]
Colour = tuple[int, int, int]


def wait_until(condition: Callable[[], object], explain: Callable[[], str] = str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"the condition never held\n{explain()}"
        time.sleep(0.02)


def write_detector(path: Path) -> Path:
    """A model that boxes all red pixels, all green ones and all blue ones. A score is that channel's mean there."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    squares (float[1,3,160,160] images) => (float[1,7,21] output0)
    <int64[1] channel = {1}, int64[3] row = {1,1,3},
     int64[6] spare = {0,0,0,0,0,18}, float one = {1}, float two = {2}, float far = {160},
     float[1,3,3] own = {1,0,0,0,1,0,0,0,1}>
    {
      total = ReduceSum(images, channel)
      twice = Mul(images, two)
      lead = Sub(twice, total)
      fifth = Constant<value = float {0.2}>()
      is_in = Greater(lead, fifth)
      mask = Cast<to = 1>(is_in)
      more = Add(far, one)
      rising = Range(one, more, one)
      falling = Sub(more, rising)
      columns = ReduceMax<axes = [2], keepdims = 0>(mask)
      rows = ReduceMax<axes = [3], keepdims = 0>(mask)
      both = Concat<axis = 1>(columns, rows)
      from_start = Mul(both, rising)
      from_end = Mul(both, falling)
      ends = ReduceMax<axes = [2]>(from_start)
      rests = ReduceMax<axes = [2]>(from_end)
      starts = Sub(far, rests)
      sums = Add(starts, ends)
      centres = Div(sums, two)
      sides = Sub(ends, starts)
      stacked = Concat<axis = 1>(centres, sides)
      table = Constant<value = int64[3] {1,4,3}>()
      boxes = Reshape(stacked, table)
      inside = Mul(images, mask)
      level = ReduceMean<axes = [2,3]>(inside)
      share = ReduceMean<axes = [2,3]>(mask)
      least = Constant<value = float {0.002}>()
      enough = Max(share, least)
      mean = Div(level, enough)
      means = Reshape(mean, row)
      scores = Mul(means, own)
      found = Concat<axis = 1>(boxes, scores)
      output0 = Pad(found, spare)
    }""")
    names = "{0: 'red', 1: 'green', 2: 'blue'}"
    onnx.helper.set_model_props(model, {"task": "detect", "names": names, "stride": "32", "imgsz": "[160, 160]"})
    onnx.save(model, path)
    return path


def square(
    left: int, top: int = 80, colour: Colour = RED, side: int = 64, size: tuple[int, int] = (320, 240)
) -> Pixels:
    """A dark picture with one square."""
    pixels = np.full((size[1], size[0], 3), 32, np.uint8)
    pixels[top : top + side, left : left + side] = colour
    return pixels


def moving(count: int, colour: Colour = RED) -> list[Pixels]:
    """Frames of 320x240, in which a square's left side is at twice the frame's number, up to 128 of them."""
    return [square(2 * (number % 128), colour=colour) for number in range(count)]


def make_video(path: Path, frames: Iterable[Pixels], fps: int = 10, *options: str) -> Path:
    """H.264 with B-frames and a keyframe each second, unless FFmpeg's `options` say otherwise."""
    pictures = np.stack(list(frames))
    size = f"{pictures.shape[2]}x{pictures.shape[1]}"
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", str(fps), "-i", "-"]
    h264 = ["-c:v", "libx264", "-preset", "superfast", "-crf", "16", "-pix_fmt", "yuv420p", "-g", str(fps)]
    subprocess.run([*FFMPEG, *raw, *h264, *options, path], input=pictures.tobytes(), check=True)
    return path


def as_camera_sends(video: Path) -> bytes:
    """Bare H.264 with no B-frames, a keyframe in every 10, and a delimiter before each. Two may be joined."""
    options = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", "18", "-g", "10", "-x264-params", "aud=1"]
    return subprocess.run([*FFMPEG, "-i", video, *options, "-f", "h264", "-"], capture_output=True, check=True).stdout


def probe(video: Path | str) -> dict[str, Any]:
    """codec_name, width, height and so on, with `times`, which has the second at which each frame plays."""
    command = [
        "ffprobe",
        "-v",
        "error",
        "-select_streams",
        "v",
        "-of",
        "json",
        "-show_entries",
        "stream:frame=pts_time",
    ]
    found = json.loads(subprocess.run([*command, video], capture_output=True, check=True).stdout)
    return {**found["streams"][0], "times": [float(frame["pts_time"]) for frame in found["frames"]]}


def read_video(video: Path | str, size: tuple[int, int] = (320, 240), most: int = 10_000, *options: str) -> Pixels:
    """Its first frames, from a file or an address. `options` are FFmpeg's for the input."""
    raw = ["-frames:v", str(most), "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    quick = ["-probesize", "32", "-analyzeduration", "0", "-fpsprobesize", "0", "-threads", "1"]
    done = subprocess.run(
        [*FFMPEG, *quick, *options, "-i", video, *raw], capture_output=True, timeout=PATIENCE, check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.uint8).reshape(-1, size[1], size[0], 3)


class Camera:
    """A real RTSP server that plays a video without end. It starts at once, and keeps its port while it is stopped."""

    def __init__(
        self, folder: Path, video: Path | bytes, fps: int = 10, transport: str = "any", login: Iterable[str] = ()
    ) -> None:
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.port: int = self.reservation.getsockname()[1]
        self.url = f"rtsp://127.0.0.1:{self.port}/camera"
        file = folder / f"camera{self.port}.h264"
        file.write_bytes(video if isinstance(video, bytes) else as_camera_sends(video))
        self.command = [str(BUILD / "bin/lobula-test-camera"), str(file), str(fps), str(self.port), transport, *login]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE)
        assert self.process.stdout is not None
        with self.process.stdout as output:
            assert int(output.readline()) == self.port

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def freeze(self, frozen: bool = True) -> None:
        """Its connections stay open, and carry nothing."""
        self.process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def close(self) -> None:
        self.stop()
        self.reservation.close()


class Stream:
    """`lobula stream`, running in a folder. It is on the CPU unless the arguments name a device."""

    def __init__(self, folder: Path, *arguments: object, env: Mapping[str, str] = {}) -> None:
        self.log_file = folder / f"stream{len(list(folder.glob('stream*.log')))}.log"
        self.output = self.log_file.with_suffix(".jsonl")
        command = [str(BUILD / "bin/lobula"), "stream", *map(str, arguments)]
        command += [] if "--device" in command else ["--device", "cpu", "--threads", "1"]
        with self.log_file.open("w") as log, self.output.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=log, cwd=folder, env={**os.environ, **env})

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    @property
    def frames(self) -> list[Any]:
        """The whole lines that --json has printed."""
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    def wait_until(self, condition: Callable[[], object]) -> None:
        wait_until(lambda: self.process.poll() is not None or condition(), lambda: self.log)
        assert self.process.poll() is None or condition(), self.log

    def wait_for(self, text: str, count: int = 1) -> None:
        self.wait_until(lambda: self.log.count(text) >= count)

    def wait_for_frames(self, count: int, source: str = "0") -> list[Any]:
        """That many more of one source."""
        start = len(self.frames)
        self.wait_until(lambda: sum(frame["source"] == source for frame in self.frames[start:]) >= count)
        return [frame for frame in self.frames[start:] if frame["source"] == source]

    def url(self, scheme: str) -> str:
        """Of --http or --rtsp."""
        self.wait_for(f"{scheme.upper()} is at")
        return str(re.findall(rf"is at ({scheme}://\S+)", self.log)[-1])

    def open(self, path: str, method: str = "GET", headers: Mapping[str, str] = {}) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection(self.url("http").removeprefix("http://"), timeout=PATIENCE)
        connection.request(method, path, headers={"Connection": "close", **headers})
        return connection.getresponse()

    def first_picture(self, path: str) -> Pixels:
        """Of an MJPEG route."""
        with self.open(path) as response:
            head = b"".join(response.readline() for _ in range(4)).decode()
            jpeg = response.read(int(re.findall(r"Length: (\d+)", head)[0]))
        return np.asarray(PIL.Image.open(io.BytesIO(jpeg)))

    def call(self, path: str, method: str = "GET", status: int = 200) -> Any:
        """The JSON of the answer, which must have that status."""
        with self.open(path, method) as response:
            body = response.read()
        assert response.status == status, body
        return json.loads(body)

    def source(self, name: str = "0") -> dict[str, Any]:
        """Its status, which is empty until it has been added."""
        return next((source for source in self.call("/status")["sources"] if source["name"] == name), {})

    def usage(self) -> dict[str, int]:
        """Resident kilobytes, threads and open files."""
        process = Path(f"/proc/{self.process.pid}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        files = len(os.listdir(process / "fd"))
        return {"memory": int(status["VmRSS"].split()[0]), "threads": int(status["Threads"]), "files": files}

    def wait(self, status: int = 0) -> "Stream":
        assert self.process.wait(PATIENCE) == status, self.log
        assert not re.search("CRITICAL|WARNING", self.log), self.log
        return self

    def stop(self, how: signal.Signals = signal.SIGINT, status: int = 0) -> "Stream":
        self.process.send_signal(how)
        return self.wait(status)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


Start = Callable[..., Stream]
Film = Callable[..., Camera]

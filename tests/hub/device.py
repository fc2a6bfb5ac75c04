"""`lobula stream` as a MaskCam device."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from serve.harness import LOBULA, ROOT

from .harness import Broker, Peer, Program

STATISTICS = ("receive-from-jetson", "alerts")
CONFIG = """
[maskcam]
output-video-width=128
output-video-height=64
camera-framerate=10
statistics-period=0.2
fileserver-video-period=1
fileserver-video-duration=2
[property]
model-engine-file=masks.trt
"""
# To the model below, a square of the first, second or third channel is such a face.
FACES = ["no_mask", "mask", "not_visible"]


def write_scene(folder: Path, faces: list[str]) -> list[str]:
    """Gives the arguments for a camera that keeps seeing those faces, up to eight."""
    pixels = np.zeros((64, 128, 3), np.uint8)
    for i, face in enumerate(faces):
        top, left = 32 * (i // 4), 32 * (i % 4)
        pixels[top : top + 16, left : left + 16, FACES.index(face)] = 255
    PIL.Image.fromarray(pixels).save(folder / "scene.png")
    shutil.copy(ROOT / "tests/engine/format1.lobula", folder / "colours.lobula")
    (folder / "labels.txt").write_text("\n".join(FACES))
    (folder / "maskcam_config.txt").write_text(CONFIG)
    camera = "filesrc location=scene.png ! pngdec ! imagefreeze is-live=true ! video/x-raw,framerate=10/1"
    return ["maskcam_config.txt", camera, "--model=colours.lobula", "--labels=labels.txt"]


class Device(Program):
    """Its name is "door". MaskCam's variables keep it to free ports and to the broker's folder."""

    def __init__(self, broker: Broker, arguments: list[str], env: Mapping[str, object]) -> None:
        self.saved = broker.folder / "saved"
        self.outbox = broker.folder / "lobula/outbox-door.db"
        own = {
            "XDG_STATE_HOME": broker.folder,
            "MQTT_BROKER_IP": "127.0.0.1",
            "MQTT_BROKER_PORT": broker.port,
            "MQTT_DEVICE_NAME": "door",
            "MASKCAM_STREAMING_PORT": 0,
            "MASKCAM_FILESERVER_PORT": 0,
            "MASKCAM_FILESERVER_RAM_DIR": broker.folder / "open",
            "MASKCAM_FILESERVER_HDD_DIR": self.saved,
        }
        super().__init__([LOBULA, "stream", *arguments, "--device=cpu", "--threads=1"], broker.folder, {**own, **env})

    @property
    def periods(self) -> int:
        return self.log.count("People: ")

    def wait_for_periods(self, more: int) -> None:
        self.wait_for("People: ", self.periods + more)


def command(peer: Peer, name: str) -> Any:
    """Gives the reply."""
    before = len(peer.on("device-status"))
    peer.publish("commands", {"device_id": "door", "command": name})
    return peer.wait_for("device-status", before + 1)


def counts(statistic: Mapping[str, Any]) -> list[int]:
    return [statistic[f"people_{name}"] for name in ("total", "with_mask", "without_mask")]

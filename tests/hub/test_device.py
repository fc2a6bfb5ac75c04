"""What a MaskCam device says, does and serves."""

import re
import time
from collections.abc import Callable
from pathlib import Path

from serve.harness import wait_until

from .device import Device, command, counts, write_scene
from .harness import PASSWORD, Broker, Hub, Peer, fetch, make_certificate

Start = Callable[..., Device]


def test_a_quiet_scene_is_reported_and_keeps_no_video(peer: Peer, start_device: Start, tmp_path: Path) -> None:
    device = start_device(write_scene(tmp_path, ["mask", "not_visible", "mask"]), MQTT_DEVICE_DESCRIPTION='"A" é')
    assert peer.wait_for("hello") == {"device_id": "door", "description": '"A" é'}
    port = device.wait_for(r"Saved videos are at http://127.0.0.1:(\d+)")
    server = f"http://<device-address-not-configured>:{port}"
    assert peer.wait_for("video-files") == {"device_id": "door", "file_server": server, "file_list": []}
    wait_until(lambda: [counts(report) for report in peer.on("receive-from-jetson")].count([3, 2, 0]) >= 5)
    report = peer.wait_for("receive-from-jetson")
    assert set(report) == {"device_id", "people_total", "people_with_mask", "people_without_mask", "timestamp"}
    assert abs(report["timestamp"] - time.time()) < 60
    device.stop()
    assert peer.on("alerts") == []
    assert [*tmp_path.glob("saved/*"), *tmp_path.glob("open/*")] == []
    wait_until(lambda: peer.wait_for("lobula/events/health")["running"] is False)


def test_an_alert_keeps_video_behind_the_token(peer: Peer, start_device: Start, tmp_path: Path) -> None:
    scene = write_scene(tmp_path, ["mask", "no_mask", "mask"])
    device = start_device(scene, LOBULA_TOKEN="sesame", MASKCAM_DEVICE_ADDRESS="127.0.0.1", MASKCAM_HTTP_PORT=0)
    wait_until(lambda: counts(peer.wait_for("alerts")) == [3, 2, 1])
    wait_until(lambda: peer.wait_for("video-files")["file_list"])
    files = peer.wait_for("video-files")
    server, name = files["file_server"], files["file_list"][0]
    assert re.fullmatch(r"\d{8}_\d{6}_\d+\.mp4", name)
    assert device.listening_addresses() == {"127.0.0.1"}

    for address in (f"{server}/", f"{server}/{name}", peer.wait_for("lobula/events/health")["http"] + "/mjpeg/0"):
        fetch(address).expect_error(401, "token")
    video = (device.saved / name).read_bytes()
    assert fetch(f"{server}/{name}?token=sesame").body == video
    assert fetch(f"{server}/{name}?token=sesame", headers={"Range": "bytes=4-7"}).body == b"ftyp"

    (device.saved / "<b> #.mp4").write_text("odd")
    (device.saved / "notes.txt").write_text("private")
    (device.saved / "link.mp4").symlink_to("notes.txt")
    (tmp_path / "outside.mp4").write_text("private")
    page = fetch(f"{server}/?token=sesame").body.decode()
    assert '<a href="%3Cb%3E%20%23.mp4?token=sesame">&lt;b> #.mp4</a>' in page
    assert name in page and "notes" not in page and "link" not in page
    assert fetch(f"{server}/%3Cb%3E%20%23.mp4?token=sesame").body == b"odd"
    for other in ("notes.txt", "link.mp4", "../outside.mp4", "..%2Foutside.mp4"):
        fetch(f"{server}/{other}?token=sesame").expect_error(404)
    assert not any(b"sesame" in payload for _, payload in peer.heard)


def test_the_six_commands(peer: Peer, start_device: Start, tmp_path: Path) -> None:
    peer.publish("commands", {"device_id": "door", "command": "streaming_stop"}, retain=True)
    device = start_device(MASKCAM_DEVICE_ADDRESS="127.0.0.1", MASKCAM_FILESERVER_VIDEO_DURATION=3)
    device.wait_for_periods(10)
    peer.wait_for("hello")
    others = [{"device_id": "gate", "command": "streaming_stop"}, {"device_id": "door", "command": "reboot"}]
    peer.publish("commands", *others, b"[", {"device_id": "door", "command": 1})
    status = command(peer, "status_request")
    assert (len(peer.on("device-status")), len(peer.on("video-files"))) == (1, 2)
    shapes = {
        "device_id": "door",
        "inference_runtime": r"0:\d\d:\d\d",
        "fileserver_runtime": r"0:\d\d:\d\d",
        "streaming_address": r"rtsp://127\.0\.0\.1:\d+/maskcam",
        "device_address": "127.0.0.1",
        "save_current_files": "0/[1-4]",
        "time": r"\d\d:\d\d:\d\d",
    }
    assert set(status) == set(shapes)
    assert [name for name, shape in shapes.items() if not re.fullmatch(shape, status[name])] == []
    assert "there is no command 'reboot'" in device.log

    assert command(peer, "streaming_stop")["streaming_address"] == "N/A"
    assert command(peer, "streaming_start")["streaming_address"].endswith("/maskcam")
    assert not command(peer, "save_file")["save_current_files"].startswith("0/")
    wait_until(lambda: peer.wait_for("video-files")["file_list"])

    status = command(peer, "status_request")
    assert command(peer, "fileserver_restart")["fileserver_runtime"] < status["fileserver_runtime"]
    assert fetch(peer.wait_for("video-files")["file_server"] + "/").status == 200
    assert command(peer, "inference_restart")["inference_runtime"] < status["inference_runtime"]
    (tmp_path / "colours.lobula").unlink()
    assert "colours.lobula" in command(peer, "inference_restart")["error"]
    device.wait_for_periods(2)
    device.stop()


def test_it_logs_in_over_tls(
    stopped_broker: Broker, start_hub: Callable[..., Hub], start_device: Start, tmp_path: Path
) -> None:
    stopped_broker.start(make_certificate(tmp_path, "broker"))
    login = {"MQTT_USER": "camera", "MQTT_PASSWORD": PASSWORD, "MQTT_CA_FILE": "broker.pem"}
    hub = start_hub(env=login).connected()
    device = start_device(**login)
    assert hub.wait_for_rows("/statistics")[0]["device_id"] == "door"
    assert PASSWORD not in device.log + hub.log

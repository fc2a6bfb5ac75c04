"""From the broker into the database, whatever fails."""

import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pytest
from serve.harness import wait_until

from .harness import HERE, PASSWORD, Broker, Hub, Peer, make_certificate, report

Start = Callable[..., Hub]


def publish_numbered(peer: Peer, numbers: range) -> None:
    peer.publish("receive-from-jetson", *(report("door", 1e9 + i, total=i) for i in numbers))


def expect_numbered(hub: Hub, count: int) -> None:
    assert [row["people_total"] for row in hub.wait_for_rows("/statistics", count)] == list(range(count))


def test_maskcams_messages_are_stored(hub: Hub, peer: Peer) -> None:
    files = {"device_id": "nano", "file_server": "http://<device-address-not-configured>:8080"}
    peer.publish("hello", {"device_id": "nano", "description": "MaskCam @ Jetson Nano"})
    peer.publish("video-files", {**files, "file_list": ["old.mp4"]}, {**files, "file_list": ["b.mp4", "a.mp4"]})
    peer.publish("device-status", {"device_id": "nano", "save_current_files": "1/2"})
    peer.publish("receive-from-jetson", *[report("nano", 1772366400.123456, 4, 4, 0)] * 2)
    peer.publish("alerts", report("nano", 1772366415, 3, 1, 2))
    assert [list(row.values()) for row in hub.wait_for_rows("/statistics", 2)] == [
        ["nano", "2026-03-01T12:00:00.123456+00:00", "REPORT", 4, 0, 4],
        ["nano", "2026-03-01T12:00:15+00:00", "ALERT", 1, 2, 3],
    ]
    device = {"id": "nano", "description": "MaskCam @ Jetson Nano", "file_server_address": files["file_server"]}
    assert hub.get("/devices") == [device]
    assert hub.get("/files/nano") == [{"device_id": "nano", "video_name": name} for name in ("a.mp4", "b.mp4")]
    [state] = hub.get("/status")["devices"]
    assert (state["online"], state["reply"]["save_current_files"]) == (True, "1/2")

    peer.publish("lobula/events/health", {"device_id": "nano", "running": False})
    wait_until(lambda: not hub.get("/status")["devices"][0]["online"])


def test_wrong_messages_are_named_and_passed_over(hub: Hub, peer: Peer) -> None:
    good = report("door", 1e9, total=0)
    wrong: list[tuple[dict[str, object] | bytes, str]] = [
        (b"", "not a JSON object"),
        (b'{"device_id": "\xff"}', "not a JSON object"),
        (b"[" * 100_000, "not a JSON object"),
        (b" " * 200_000, "over the limit"),
        ({**good, "device_id": "a\nb"}, "device_id needs a name"),
        ({**good, "timestamp": 1e300}, "timestamp must be"),
        ({**good, "timestamp": None}, "timestamp must be"),
        ({**good, "people_total": "3"}, "people_total must be"),
        ({**good, "people_with_mask": 0.5}, "people_with_mask must be"),
        ({"device_id": "other"}, "timestamp is missing"),
    ]
    peer.publish("alerts", *(payload for payload, _ in wrong), good)
    expect_numbered(hub, 1)
    hub.wait_for("is ignored", len(wrong))
    for line, (_, words) in zip([line for line in hub.lines if "is ignored" in line], wrong, strict=True):
        assert words in line
    assert [device["id"] for device in hub.get("/devices")] == ["door"]


def test_it_waits_for_a_broker_that_comes_late(stopped_broker: Broker, start_hub: Start) -> None:
    hub = start_hub()
    hub.wait_for("cannot connect to the broker .* Connection refused")
    assert hub.get("/status")["broker_connected"] is False
    stopped_broker.start()
    assert hub.connected().get("/status")["broker_connected"] is True


def test_a_killed_hub_loses_nothing(broker: Broker, hub: Hub, peer: Peer, start_hub: Start) -> None:
    hub.kill()
    publish_numbered(peer, range(1500))
    broker.stop()
    broker.start()
    hub = start_hub()
    hub.wait_for("New device")
    hub.kill()
    expect_numbered(start_hub(), 1500)


def test_a_full_disk_leaves_messages_with_the_broker(hub: Hub, peer: Peer) -> None:
    publish_numbered(peer, range(5))
    expect_numbered(hub, 5)
    hub.set_disk_full(True)
    publish_numbered(peer, range(5, 50))
    hub.wait_for("cannot be stored: lobula-hub.db")
    assert len(hub.get("/statistics")) == 5
    hub.call("/devices", "POST", {"id": "gate"}).expect_error(500, "lobula-hub.db")
    hub.set_disk_full(False)
    expect_numbered(hub, 50)
    assert len(hub.get("/devices")) == 1


def test_old_rows_are_deleted_on_request(hub: Hub, peer: Peer, start_hub: Start) -> None:
    times = [time.time() - days * 86400 for days in (3, 1)]
    peer.publish("alerts", *(report("door", at, total=i) for i, at in enumerate(times)))
    peer.publish("lobula/events", *({"device_id": "door", "kind": "source_up", "timestamp": at} for at in times))
    hub.wait_for_rows("/devices/door/events", 2)
    hub.stop()
    hub = start_hub("--keep-days=2")
    assert [row["people_total"] for row in hub.get("/statistics")] == [1]
    assert [row["timestamp"] for row in hub.get("/devices/door/events")] == times[1:]


def test_it_logs_in_over_tls(stopped_broker: Broker, start_hub: Start, tmp_path: Path) -> None:
    stopped_broker.start(make_certificate(tmp_path, "broker"))
    make_certificate(tmp_path, "stranger")
    for flags, password, words in [
        (["--broker-ca=broker.pem"], PASSWORD, "MQTT: connected"),
        (["--broker-ca=broker.pem"], "wrong", "cannot connect .* not authorised"),
        (["--broker-ca=stranger.pem"], PASSWORD, "cannot connect .*certificate"),
        (["--broker-tls"], PASSWORD, "cannot connect .*certificate"),
        ([], PASSWORD, "cannot connect .*TLS"),
    ]:
        hub = start_hub("--broker-user=camera", *flags, env={"MQTT_PASSWORD": password})
        hub.wait_for(words)
        hub.kill()
        assert password not in hub.log


def test_a_certificate_for_another_host_is_refused(stopped_broker: Broker, start_hub: Start, tmp_path: Path) -> None:
    stopped_broker.start(make_certificate(tmp_path, "broker", address="127.0.0.2"))
    hub = start_hub("--broker-user=camera", "--broker-ca=broker.pem", env={"MQTT_PASSWORD": PASSWORD})
    hub.wait_for("cannot connect .*host name")


def test_a_database_of_version_1_opens(start_hub: Start, tmp_path: Path) -> None:
    shutil.copy(HERE / "hub1.db", tmp_path / "lobula-hub.db")
    hub = start_hub()
    device = hub.get("/devices/door")
    assert (device["description"], device["file_server_address"]) == ("Front door", "http://door.example:8080")
    assert [list(row.values()) for row in device["statistics"]] == [
        ["door", "2026-03-01T12:00:00.250000+00:00", "REPORT", 4, 0, 5],
        ["door", "2026-03-01T12:00:15+00:00", "ALERT", 1, 2, 3],
    ]
    assert hub.get("/files/door") == [{"device_id": "door", "video_name": "20260301_120000_1.mp4"}]
    assert [alert["kind"] for alert in hub.get("/devices/door/alerts")] == ["zone_dwell", "people_alert"]
    [state] = hub.get("/status")["devices"]
    assert (state["health"]["running"], state["reply"]["save_current_files"]) == (False, "1/2")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("PRAGMA user_version = 99", "use a newer Lobula"),
        ("PRAGMA application_id = 0", "it is not a hub's database"),
        (None, "file is not a database"),
    ],
)
def test_other_files_are_left_alone(start_hub: Start, tmp_path: Path, change: str | None, words: str) -> None:
    file = tmp_path / "lobula-hub.db"
    if change:
        shutil.copy(HERE / "hub1.db", file)
        with closing(sqlite3.connect(file)) as database:
            database.execute(change)
    else:
        file.write_text("Some notes\n" * 100)
    before = file.read_bytes()
    hub = start_hub()
    assert hub.wait() == 1
    assert words in hub.log
    assert file.read_bytes() == before

"""From a device to the broker, whatever fails."""

import json
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from serve.harness import wait_until

from .device import STATISTICS, Device, counts
from .harness import HERE, Broker, Hub, Peer

Start = Callable[..., Device]
NO_VIDEO = {"MASKCAM_FILESERVER_ENABLED": 0, "MASKCAM_STREAMING_START_DEFAULT": 0}


def stored(device: Device) -> list[tuple[str, Any]]:
    with closing(sqlite3.connect(device.outbox)) as outbox:
        return [
            (row[0], json.loads(row[1])) for row in outbox.execute("SELECT topic, payload FROM message ORDER BY id")
        ]


def expect_every_period(device: Device, peer: Peer) -> None:
    """Stops the device, once it has caught up."""
    periods = device.periods
    wait_until(lambda: len({report["timestamp"] for report in peer.on(*STATISTICS)}) >= periods)
    device.stop()
    wait_until(lambda: peer.wait_for("lobula/events/health")["running"] is False)
    left = [message for topic, message in stored(device) if topic in STATISTICS]
    times = list(dict.fromkeys(report["timestamp"] for report in peer.on(*STATISTICS) + left))
    assert len(times) == device.periods
    assert times == sorted(times)


def test_outages_at_the_start_and_later_lose_nothing(broker: Broker, peer: Peer, start_device: Start) -> None:
    broker.stop()
    device = start_device(**NO_VIDEO)
    for outages in (1, 2):
        device.wait_for_periods(3)
        broker.start()
        peer.wait_for("hello", outages)
        broker.stop()
    broker.start()
    peer.wait_for("hello", 3)
    expect_every_period(device, peer)
    assert "cannot connect to the broker" in device.log


def test_a_kill_loses_nothing_that_was_stored(broker: Broker, peer: Peer, start_device: Start) -> None:
    broker.stop()
    device = start_device(**NO_VIDEO)
    device.wait_for_periods(1)
    wait_until(lambda: len(stored(device)) >= 8)
    device.kill()
    # A copy is read, so that it is the device that recovers the journal.
    shutil.copytree(device.outbox.parent, device.outbox.parent.with_name("copy"))
    device.outbox = device.outbox.parent.with_name("copy") / device.outbox.name
    waiting = stored(device)
    assert {topic for topic, _ in waiting} == {"lobula/events", "receive-from-jetson"}

    broker.start()
    device = start_device(**NO_VIDEO)
    wait_until(lambda: len(peer.on("lobula/events", *STATISTICS)) >= len(waiting))
    assert peer.on("lobula/events", *STATISTICS)[: len(waiting)] == [message for _, message in waiting]
    wait_until(lambda: waiting[-1] not in stored(device))


def test_a_full_disk_stops_no_message(broker: Broker, peer: Peer, start_device: Start) -> None:
    device = start_device(MASKCAM_FILESERVER_FORCE_SAVE=1)
    peer.wait_for("receive-from-jetson")
    device.set_disk_full(True)
    device.wait_for("events wait in memory, since the outbox cannot be written")
    peer.wait_for("receive-from-jetson", device.periods + 10)
    broker.stop()
    device.wait_for_periods(3)
    device.set_disk_full(False)
    videos = len(list(device.saved.glob("*.mp4")))
    wait_until(lambda: len(stored(device)) >= 6 and len(list(device.saved.glob("*.mp4"))) > videos)
    broker.start()
    expect_every_period(device, peer)


def test_two_devices_cannot_share_an_outbox(start_device: Start) -> None:
    start_device(**NO_VIDEO).wait_for_periods(1)
    second = start_device(**NO_VIDEO)
    assert second.wait() == 1
    assert "outbox-door.db: another program uses this outbox" in second.log


def test_an_outbox_of_version_1_is_sent(hub: Hub, start_device: Start, tmp_path: Path) -> None:
    shutil.copy(HERE / "outbox1.db", tmp_path / "old.db")
    start_device(MQTT_OUTBOX=tmp_path / "old.db", MQTT_DEVICE_NAME="new", **NO_VIDEO)
    hub.wait_for_rows("/devices/new/statistics")
    last = hub.get("/devices/door/statistics")[-1]
    assert (last["statistic_type"], counts(last)) == ("ALERT", [2, 1, 1])
    assert "source_up" in [event["kind"] for event in hub.get("/devices/door/events")]

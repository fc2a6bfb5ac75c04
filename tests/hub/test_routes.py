"""MaskCam's REST routes, the hub's own, and who may call them."""

import json
import sqlite3
import ssl
import urllib.request
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from serve.harness import cap_memory

from .harness import Broker, Hub, Peer, make_certificate, report

NOON = 1772366400  # 2026-03-01T12:00:00Z
PEOPLE = {"people_total": 5, "people_with_mask": 3, "people_without_mask": 1}


def test_devices_are_made_changed_and_deleted(hub: Hub) -> None:
    assert hub.get("/") == {"statusCode": 200}
    name = "hall/1 'é\"; DROP TABLE device; --%"
    path = f"/devices/{quote(name, safe='')}"
    device = {"id": name, "description": "North", "file_server_address": None}
    assert hub.call("/devices", "POST", {"id": name, "description": "North"}).json == {**device, "statistics": []}
    hub.call("/devices", "POST", {"id": name}).expect_error(400, "already")
    assert hub.get("/devices") == hub.get("/devices/") == [device]

    added = hub.call(f"{path}/statistics", "POST", {"datetime": NOON, "statistic_type": "alerts", **PEOPLE}).json
    changed = {**device, "description": None, "statistics": [added]}
    assert hub.call(path, "PUT", {"description": None, "id": "ignored"}).json == changed
    assert hub.get(path) == changed

    assert hub.call(path, "DELETE").json["id"] == name
    for method in ("GET", "PUT", "DELETE"):
        reply = hub.call(path, method)
        reply.expect_error(404, "no device")
        assert reply.json["detail"] == reply.json["error"]
    hub.call("/devices", "POST", {"id": name})
    assert hub.get("/statistics") == []


def test_statistics_are_made_changed_and_deleted(hub: Hub) -> None:
    hub.call("/devices", "POST", {"id": "door"})
    body = {"datetime": NOON + 0.25, "statistic_type": "REPORT", **PEOPLE}
    stored = {**body, "device_id": "door", "datetime": "2026-03-01T12:00:00.250000+00:00"}
    assert hub.call("/devices/door/statistics", "POST", body).json == stored
    hub.call("/devices/door/statistics", "POST", body).expect_error(400, "already")
    hub.call("/devices/gate/statistics", "POST", body).expect_error(404, "gate")

    path = f"/devices/door/statistics/{NOON}.25"
    assert hub.get(path) == stored
    change = {"people_total": 9, "statistic_type": "ALERT"}
    assert hub.call(path, "PUT", change).json == {**stored, **change}
    hub.call(path, "PUT", {"people_total": 1, "people_with_mask": -1}).expect_error(400, "people_with_mask")
    assert hub.call(path, "DELETE").json == {**stored, **change}
    hub.call(path).expect_error(404, "no statistic")


def test_a_period_is_chosen_by_dates_or_timestamps(hub: Hub, peer: Peer) -> None:
    peer.publish("receive-from-jetson", *(report("door", NOON + 3600 * hour, total=hour) for hour in range(5)))
    hub.wait_for_rows("/statistics", 5)
    for query, hours in {
        f"timestampfrom={NOON + 3600}&timestampto={NOON + 7200}": [1, 2],
        "datefrom=2026-03-01T15:00:00": [3, 4],
        "datefrom=2026-03-01%2015:00:00.000001Z": [4],
        "dateto=2026-03-01T14:00:00+01:00": [0, 1],
        "dateto=2026-03-01T08:30-0530&datefrom=": [0, 1, 2],
        "datefrom=2026-03-02": [],
    }.items():
        assert [row["people_total"] for row in hub.get(f"/devices/door/statistics?{query}")] == hours, query
    for query in ("datefrom=2026-02-30", "dateto=yesterday", "timestampfrom=nan", "timestampto=1e300"):
        hub.call(f"/devices/door/statistics?{query}").expect_error(400, query.split("=")[0])


def test_long_lists_are_whole(hub: Hub, tmp_path: Path) -> None:
    counts = {"a": 1000, "b": 0, "c": 2501, "d": 1}
    for device in counts:
        hub.call("/devices", "POST", {"id": device})
    rows = [(device, i) for device, count in counts.items() for i in range(count)]
    with closing(sqlite3.connect(tmp_path / "lobula-hub.db")) as database, database:
        database.executemany("INSERT INTO statistic VALUES (?, ?, 0, ?, 0, 0)", [(*row, row[1]) for row in rows])
    assert [(row["device_id"], row["people_total"]) for row in hub.get("/statistics")] == rows
    for device, count in counts.items():
        assert len(hub.get(f"/devices/{device}")["statistics"]) == count


def test_totals_events_and_alerts(hub: Hub, peer: Peer) -> None:
    event = {"device_id": "door", "kind": "line_crossed", "name": "gate", "timestamp": NOON + 1.5, "alert": False}
    alarm = {**event, "kind": "zone_dwell", "timestamp": NOON + 70, "alert": True}
    peer.publish("receive-from-jetson", report("door", NOON, 2, 2, 0), report("door", NOON + 59.9, 4, 3, 1))
    peer.publish("alerts", report("door", NOON + 60.5, 3, 0, 3))
    peer.publish("lobula/events", event, alarm)
    assert hub.wait_for_rows("/devices/door/events", 2) == [alarm, event]
    assert hub.get("/devices/door/events?limit=1") == [alarm]
    assert hub.get("/devices/door/alerts") == [alarm, {**report("door", NOON + 60.5, 3, 0, 3), "kind": "people_alert"}]

    totals = hub.get(f"/devices/door/totals?step=60&timestampfrom={NOON}&timestampto={NOON + 600}")
    assert [list(row.values()) for row in totals["people"]] == [
        [NOON, "REPORT", 2, 6, 5, 1],
        [NOON + 60, "ALERT", 1, 3, 0, 3],
    ]
    assert [list(row.values()) for row in totals["events"]] == [[NOON, "line_crossed", 1], [NOON + 60, "zone_dwell", 1]]
    assert [row["periods"] for row in hub.get("/devices/door/totals")["people"]] == [2, 1]
    hub.call("/devices/door/totals?step=0").expect_error(400, "step")


def test_commands_go_to_the_broker(broker: Broker, hub: Hub, peer: Peer) -> None:
    hub.call("/devices", "POST", {"id": 'a "b"'})
    path = "/devices/a%20%22b%22/commands"
    assert hub.call(path, "POST", {"command": "save_file"}).status == 202
    assert peer.wait_for("commands") == {"device_id": 'a "b"', "command": "save_file"}
    hub.call(path, "POST", {"command": "reboot"}).expect_error(400, "reboot", "status_request")
    broker.stop()
    hub.wait_for("lost the broker")
    hub.call(path, "POST", {"command": "save_file"}).expect_error(503, "broker")
    assert hub.get("/status")["broker_connected"] is False


def test_huge_requests_are_refused_in_little_memory(hub: Hub) -> None:
    cap_memory(hub.process.pid)
    hub.call("/devices", "POST", " " * 100_000_000).expect_error(413, "131072")
    hub.call("/devices", "POST", '{"id": "a", "x": ' + "[" * 60_000 + "]" * 60_000 + "}").expect_error(400, "16 levels")
    assert hub.get("/devices") == []


def test_wrong_requests_are_refused(hub: Hub) -> None:
    for body, words in {
        "": "id is missing",
        "[]": "not a JSON object",
        '{"id": 7}': "needs a name",
        '{"id": ".."}': "needs a name",
        json.dumps({"id": "x" * 256}): "255",
        '{"id": "a", "description": 1}': "description",
        '{"id": "a", "x": ' + "[" * 50000 + "]" * 50000 + "}": "levels deep",
    }.items():
        hub.call("/devices", "POST", body).expect_error(400, words)
    hub.call("/devices", "POST", " " * 200_000).expect_error(413, "131072")
    hub.call("/devices", "DELETE").expect_error(405)
    hub.call("/devices/%zz").expect_error(400, "%25")
    hub.call("/assets/..%2Flobula-hub.db").expect_error(404)
    hub.call("/devices", "POST", {"id": "a"}, {"Sec-Fetch-Site": "cross-site"}).expect_error(403, "origin")
    assert hub.get("/devices") == []


def test_it_listens_on_loopback_and_can_demand_a_token(start_hub: Callable[..., Hub]) -> None:
    hub = start_hub(env={"LOBULA_TOKEN": "se+same"})
    assert hub.url.startswith("http://127.0.0.1:")
    assert hub.listening_addresses() == {"127.0.0.1"}
    hub.call("/devices", "POST", {"id": "door"}).expect_error(401, "token")
    assert hub.call("/devices", "POST", {"id": "door"}, {"Authorization": "Bearer se+same"}).status == 200
    parts = ["", "/statistics", "/statistics/1", "/events", "/alerts", "/totals"]
    for path in ["/status", "/devices", "/statistics", "/files/door", *(f"/devices/door{part}" for part in parts)]:
        hub.call(path).expect_error(401, "token")
        hub.call(f"{path}?token=sesame").expect_error(401, "token")
    hub.call("/devices/door", "DELETE").expect_error(401)
    hub.call("/devices/door/commands", "POST", {"command": "save_file"}).expect_error(401)
    assert len(hub.get("/devices?token=se+same")) == 1
    assert "se+same" not in hub.log


def test_it_serves_https(start_hub: Callable[..., Hub], tmp_path: Path) -> None:
    certificate = make_certificate(tmp_path, "hub")
    hub = start_hub("--tls-cert=hub.pem", "--tls-key=hub.key")
    secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), secure).open(f"{hub.url}/devices") as response:
        assert (response.url[:6], response.read()) == ("https:", b"[]")


@pytest.mark.parametrize(
    ("flag", "status", "words"),
    [
        ("--host=everywhere", 2, "not an IP address"),
        ("--keep-days=0", 2, "--keep-days"),
        ("--token-file=absent", 2, "absent: cannot be read"),
        ("--topic=a/#", 1, "cannot be a topic"),
        ("--broker-ca=absent.pem", 1, "absent.pem: cannot be read"),
        ("--database=.", 1, "unable to open"),
    ],
)
def test_wrong_flags_are_named(start_hub: Callable[..., Hub], flag: str, status: int, words: str) -> None:
    hub = start_hub(flag)
    assert hub.wait() == status
    assert words in hub.log

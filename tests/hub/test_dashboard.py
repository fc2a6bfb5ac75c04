"""The dashboard in Chromium, with the tests in the devices' place."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from serve.browser import MARKUP, errors_of, wait_for_text
from serve.harness import wait_until

from .harness import Broker, Hub, Peer, report
from .page import MASKED, UNMASKED, bars, choose, is_painted, press

SET_DATES = """
[document.querySelector("#from").value, document.querySelector("#to").value] = arguments;
document.querySelector("#to").dispatchEvent(new Event("change", {bubbles: true}));
"""


def test_devices_appear_with_their_charts_alerts_and_clips(broker: Broker, hub: Hub, peer: Peer, browser: Any) -> None:
    browser.get(hub.url)
    wait_for_text(browser, "no-devices", "No device has reported yet")
    now = time.time()
    peer.publish("hello", {"device_id": MARKUP, "description": MARKUP}, {"device_id": "door"})
    peer.publish("video-files", {"device_id": MARKUP, "file_server": "javascript:alert(1)", "file_list": [MARKUP]})
    peer.publish("receive-from-jetson", report(MARKUP, now - 600, 5, 4, 0))
    peer.publish("alerts", report(MARKUP, now - 60, 4, 1, 3))
    event = {"device_id": MARKUP, "kind": "zone_dwell", "name": MARKUP, "timestamp": now - 5, "alert": True}
    peer.publish("lobula/events", event)
    wait_for_text(browser, "events", "1 event")
    wait_for_text(browser, "people", "9 counted in 2 reports: 5 with a mask, 3 without")
    assert [bar[1:] for bar in bars(browser)] == [[80, 4, 0, 1], [25, 1, 3, 0]]
    assert is_painted(browser, MASKED) and is_painted(browser, UNMASKED)
    for element, text in [("status", "2 of 2 devices online"), ("alerts", "3 of 4 without a mask")]:
        wait_for_text(browser, element, text)
    for element in ("devices", "name", "facts", "alerts", "clips"):
        wait_for_text(browser, element, MARKUP)
    assert browser.find_elements("css selector", "img[src], #clips a") == []

    choose(browser, "type", "reports")
    wait_for_text(browser, "people", "5 counted in 1 report")
    assert not is_painted(browser, UNMASKED)
    browser.find_element("partial link text", "door").click()
    wait_for_text(browser, "history-note", "Nothing was reported")

    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert f"{hub.url}/assets/chart.min.js" in loaded
    assert [address for address in loaded if not address.startswith(f"{hub.url}/")] == []
    assert errors_of(browser) == []
    broker.stop()
    wait_for_text(browser, "status", "cannot reach its broker")


def test_sums_follow_the_browsers_calendar(hub: Hub, peer: Peer, browser: Any) -> None:
    # Adelaide is off the whole hours, and on Sunday 5 April its clocks go back.
    moments = ["03-31T23:59+10:30", "04-01T00:00+10:30", "04-05T00:00+10:30", "04-05T23:59+09:30", "04-06T00:00+09:30"]
    times = [datetime.fromisoformat(f"2026-{moment}").timestamp() for moment in moments]
    peer.publish("receive-from-jetson", *(report("door", at, 2**i, 2**i, 0) for i, at in enumerate(times)))
    hub.wait_for_rows("/statistics", len(times))
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Australia/Adelaide"})
    browser.get(hub.url)
    wait_for_text(browser, "name", "door")
    choose(browser, "span", "From and to")
    browser.execute_script(SET_DATES, "2026-03-30T00:00", "2026-04-10T00:00")
    wait_for_text(browser, "people", "31 counted")

    def expect(unit: str, sums: list[int]) -> None:
        choose(browser, "unit", unit)
        wait_until(lambda: [bar[2] for bar in bars(browser)] == sums)

    expect("hour", [1, 2, 4, 8, 16])
    expect("day", [1, 2, 12, 16])
    expect("week", [15, 16])
    expect("month", [1, 30])
    choose(browser, "unit", "second")
    wait_for_text(browser, "history-note", "too many seconds")


def test_a_command_shows_its_reply(hub: Hub, peer: Peer, browser: Any) -> None:
    peer.publish("hello", {"device_id": "nano", "description": ""})
    browser.get(hub.url)
    wait_for_text(browser, "name", "nano")
    press(browser, "Start RTSP")
    assert peer.wait_for("commands") == {"device_id": "nano", "command": "streaming_start"}
    peer.publish("device-status", {"device_id": "nano", "streaming_address": "rtsp://nano.example:8554/maskcam"})
    wait_for_text(browser, "outcome", "Start RTSP: done")
    wait_for_text(browser, "facts", "rtsp://nano.example:8554/maskcam")

    press(browser, "Restart inference")
    peer.wait_for("commands", 2)
    peer.publish("device-status", {"device_id": "nano", "error": "the model is gone"})
    wait_for_text(browser, "outcome", "Restart inference: the model is gone")


def test_it_asks_for_the_token(peer: Peer, start_hub: Callable[..., Hub], browser: Any) -> None:
    hub = start_hub(env={"LOBULA_TOKEN": "se+same"}).connected()
    peer.publish("hello", {"device_id": "nano"})
    browser.get(hub.url)
    wait_for_text(browser, "status", "Waiting for the token")
    browser.find_element("id", "token").send_keys("wrong\n")
    wait_for_text(browser, "status", "That is not the token")
    assert "nano" not in browser.page_source
    browser.get(f"{hub.url}/?token=se+same")
    wait_for_text(browser, "name", "nano")
    assert "token" not in browser.current_url

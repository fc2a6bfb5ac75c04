from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from serve.browser import open_browser

from .device import Device, write_scene
from .harness import Broker, Hub, Peer


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def stopped_broker(tmp_path: Path, cleanup: ExitStack) -> Broker:
    broker = Broker(tmp_path)
    cleanup.callback(broker.claim.close)
    cleanup.callback(broker.kill)
    return broker


@pytest.fixture
def broker(stopped_broker: Broker) -> Broker:
    stopped_broker.start()
    return stopped_broker


@pytest.fixture
def peer(broker: Broker, cleanup: ExitStack) -> Peer:
    peer = Peer(broker)
    cleanup.callback(peer.close)
    return peer


@pytest.fixture
def start_hub(stopped_broker: Broker, cleanup: ExitStack) -> Callable[..., Hub]:
    def start(*flags: object, **options: Any) -> Hub:
        hub = Hub(stopped_broker, *flags, **options)
        cleanup.callback(hub.kill)
        return hub

    return start


@pytest.fixture
def hub(broker: Broker, start_hub: Callable[..., Hub]) -> Hub:
    return start_hub().connected()


@pytest.fixture(scope="session")
def chromium() -> Iterator[Any]:
    with open_browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium: Any, cleanup: ExitStack) -> Iterator[Any]:
    """It leaves the page before the programs stop, and so asks nothing of a port that has been given up."""
    yield chromium
    chromium.get("about:blank")
    chromium.get_log("browser")


@pytest.fixture
def start_device(stopped_broker: Broker, tmp_path: Path, cleanup: ExitStack) -> Callable[..., Device]:
    """Its keywords are variables. By default the device sees one masked face."""

    def start(arguments: list[str] | None = None, **env: object) -> Device:
        device = Device(stopped_broker, arguments or write_scene(tmp_path, ["mask"]), env)
        cleanup.callback(device.kill)
        return device

    return start

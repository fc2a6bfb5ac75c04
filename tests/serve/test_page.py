"""The page at /, in Chromium."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from . import models
from .browser import MARKUP, errors_of, open_browser, wait_for_text
from .harness import Start

DROP = """
const transfer = new DataTransfer();
transfer.items.add(new File([new Uint8Array(arguments[0])], arguments[1]));
document.querySelector("#drop").dispatchEvent(new DragEvent("drop", {dataTransfer: transfer, bubbles: true}));
"""
# The colour of the canvas at a point of the 128x64 picture.
PIXEL = """
const canvas = document.querySelector("#picture"), scale = canvas.width / 128;
return [...canvas.getContext("2d").getImageData(arguments[0] * scale, arguments[1] * scale, 1, 1).data].slice(0, 3);
"""


@pytest.fixture(scope="module")
def browser() -> Iterator[Any]:
    with open_browser() as chromium:
        yield chromium


def test_it_lists_models_and_draws_a_dropped_photo(browser: Any, start: Start, tmp_path: Path) -> None:
    server = start({f"{MARKUP} #?.lobula": models.DETECTOR, "broken.onnx": "text", "bare.onnx": models.scale()})
    browser.get(f"http://127.0.0.1:{server.port}/")
    for text in (MARKUP, "detect", "bare network", "x FP32 [-1,3]", "unavailable", "broken.onnx"):
        wait_for_text(browser, "models", text)

    browser.execute_script(DROP, list(models.photo(2)), f"{MARKUP}.png")
    wait_for_text(browser, "outcome", "1 result in")
    assert browser.find_element("id", "results").text.split() == ["red", "1.00"]
    assert browser.execute_script(PIXEL, 40, 24) == [255, 0, 0]
    assert browser.execute_script(PIXEL, 28, 24)[0] > 200  # The box's left side, on black.
    assert browser.execute_script(PIXEL, 100, 50) == [0, 0, 0]
    wait_for_text(browser, "models", " ms")
    assert browser.find_elements("tag name", "img") == []
    assert errors_of(browser) == []

    (tmp_path / "notes.png").write_text("not a picture")
    browser.find_element("id", "file").send_keys(str(tmp_path / "notes.png"))
    wait_for_text(browser, "outcome", "JPEG")
    assert not browser.find_element("id", "picture").is_displayed()


def test_it_asks_for_the_token(browser: Any, start: Start) -> None:
    server = start({"colours.lobula": models.DETECTOR}, env={"LOBULA_TOKEN": "sesame"})
    browser.get(f"http://127.0.0.1:{server.port}/")
    wait_for_text(browser, "status", "Waiting for the token")
    assert "colours" not in browser.page_source
    browser.find_element("id", "token").send_keys("sesame\n")
    wait_for_text(browser, "models", "colours")
    browser.execute_script(DROP, list(models.photo()), "photo.png")
    wait_for_text(browser, "outcome", "1 result in")

"""Chromium, which can reach no host but this one."""

import shutil
from typing import Any

import pytest
from selenium import webdriver

from .harness import wait_until

MARKUP = "<img src=x onerror=alert(1)>"


def open_browser() -> Any:
    driver = shutil.which("chromedriver")
    if driver is None:
        pytest.skip("chromedriver is absent")
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def wait_for_text(browser: Any, element: str, text: str) -> None:
    wait_until(lambda: text in browser.find_element("id", element).text)


def errors_of(browser: Any) -> list[Any]:
    """Those since the last call."""
    return [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]

"""What the dashboard shows, and what a user does on it."""

from typing import Any

from selenium.webdriver.support.select import Select

BARS = """
const chart = Chart.getChart(document.querySelector(`#${arguments[0]} canvas`));
return chart.data.labels.map((label, i) => [label, ...chart.data.datasets.map(({data}) => data[i])])
  .filter((bar) => bar.slice(1).some((value) => value !== null));
"""
PIXELS = """
const canvas = document.querySelector("#people canvas");
const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const {top} = Chart.getChart(canvas).chartArea;
let count = 0;
for (let i = Math.ceil(top) * canvas.width * 4; i < data.length; i += 4)
  count += arguments[0].every((value, channel) => Math.abs(data[i + channel] - value) < 8);
return count;
"""
MASKED = [0x4C, 0xAF, 0x72]
UNMASKED = [0xE0, 0x60, 0x5A]


def bars(browser: Any, chart: str = "people") -> Any:
    """Each is its label, then its values. Those of people are the mask %, with, without, and not visible."""
    return browser.execute_script(BARS, chart)


def is_painted(browser: Any, colour: list[int]) -> bool:
    """In the chart of people, below its legend."""
    return bool(browser.execute_script(PIXELS, colour) > 10)


def choose(browser: Any, element: str, text: str) -> None:
    Select(browser.find_element("id", element)).select_by_visible_text(text)


def press(browser: Any, text: str) -> None:
    browser.find_element("xpath", f"//button[text()='{text}']").click()

"""The page that `trainctl report` writes, in headless Chromium."""

from pathlib import Path

import pytest

from support import trainctl


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, folder, *arguments):
        ran = trainctl("report", folder, "-o", "page.html", *arguments)
        self.browser.get_log("browser")
        self.browser.get(Path("page.html").resolve().as_uri())
        return ran

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def rows(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(r => [...r.cells].map(c => c.textContent))"
        return self.browser.execute_script(script, f"{selector} tr")

    def chart(self, metric):
        return self.all(f"canvas[aria-label='{metric} by step']")[0]

    def hover(self, metric, share):
        """The tip's rows, at that share of the way along the chart."""
        from selenium.webdriver import ActionChains  # Here, because conftest.py must load on a GPU host that lacks it.

        chart = self.chart(metric)
        ActionChains(self.browser, 0).move_to_element_with_offset(
            chart, int((share - 0.5) * (chart.size["width"] - 8)), 0
        ).perform()
        return self.rows("#tip")

    def height_of_curve(self, metric, share):
        """From 0 at the bottom of the chart to 1 at its top, of the first run. None where nothing is drawn."""
        script = """const [canvas, share] = arguments, x = Math.round(58 + share * (canvas.width - 72));
            const pixels = canvas.getContext("2d").getImageData(x, 0, 1, canvas.height).data;
            for (let y = 0; y < canvas.height; y++)
              if (pixels[4 * y + 3] > 60 && pixels[4 * y + 2] - pixels[4 * y] > 120)
                return 1 - (y - 8) / (canvas.height - 30);"""
        return self.browser.execute_script(script, self.chart(metric), share)


@pytest.fixture
def page(chromium):
    yield Page(chromium)
    assert [entry for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"] == []
    assert chromium.execute_script("return performance.getEntriesByType('resource').length") == 0

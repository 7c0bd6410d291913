"""The workbench's journal page, in Chromium, under every filter, with a million calls behind it."""

import asyncio
import itertools
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measure import per_second
from playwright.sync_api import sync_playwright

import plugbay
from plugbay.workbench import Workbench

FIXTURES = Path(__file__).parents[1] / "fixtures"
CALLERS = 250

# From the change of a filter, or a click, to the frame after the rows are drawn.
TIMED = """async (choices) => {
  const table = document.querySelector("#journal table");
  const started = performance.now();
  if (choices) {
    const filters = [...document.querySelectorAll("#journal select")];
    filters.forEach((filter, at) => (filter.value = choices[at]));
    filters[0].dispatchEvent(new Event("change", { bubbles: true }));
  } else document.querySelector("#journal .toolbar button:last-child").click();
  while (table.ariaBusy === "true") await new Promise((done) => setTimeout(done));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""
CHOICES = "all => all.map((filter) => [...filter.options].map((option) => option.value))"


async def fill(count):
    """One package has nearly all. Another has only the oldest, and a third one in 1,000."""
    async with plugbay.AsyncHost() as host:
        await host.install(Path(__file__).with_name("work"))
        for name in ("record-store", "pending-view"):
            await host.install(FIXTURES / name, grant=True)
        await host.call("record-store/increment", {"key": "first"})
        numbers = itertools.count()

        def call():
            number = next(numbers)
            track = "cloud" if number % 7 == 0 else "local"
            if number % 1000 == 0:
                return host.call("pending-view/review", records=[], track=track)
            return host.call("work/add", {"a": 20, "b": 22 if number % 20 else "22"}, track=track)

        await per_second(call, CALLERS, count // CALLERS)


def measure(page, url, started):
    page.goto(url)
    page.get_by_role("link", name="Journal").click()
    page.locator("#journal tbody tr").first.wait_for()
    print(f"From the server's start to the first page: {time.perf_counter() - started:.2f} s")
    page.locator("#journal option[value=record-store]").wait_for(state="attached")
    first = page.evaluate(TIMED, ["", "record-store", ""])
    print(f"Then at once, the filter that only the oldest call meets: {first:.0f} ms")
    filters = itertools.product(*page.locator("#journal select").evaluate_all(CHOICES))
    took = {each: page.evaluate(TIMED, list(each)) for each in filters}
    slowest, median = max(took, key=took.get), statistics.median(took.values())
    print(f"{len(took)} filters: median {median:.0f} ms, slowest {took[slowest]:.0f} ms {slowest}")
    page.evaluate(TIMED, ["", "", ""])
    print(f"An older page: {statistics.median(page.evaluate(TIMED) for _ in range(20)):.0f} ms")


def serve_and_measure(browser):
    desk, started = plugbay.Desk(), time.perf_counter()
    with plugbay.Host(providers=[desk]) as host, Workbench(host, desk) as served:
        with browser.new_page() as page:
            measure(page, served.url, started)
        desk.close()


def main(count=1_000_000):
    for calls in (1000, count):
        with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as relative:
            folder = os.path.abspath(relative)
            os.environ.update(PLUGBAY_HOME=f"{folder}/home", PLUGBAY_KEY_FILE=f"{folder}/key")
            asyncio.run(fill(calls))
            print(f"\n{calls:,} calls", flush=True)
            with sync_playwright() as playwright:
                path = shutil.which("chromium") or sys.exit("There is no chromium on PATH.")
                serve_and_measure(playwright.chromium.launch(executable_path=path))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""The desk's budgets in real Chromium, on a 100 KB note and a 500-node map.

Input in the model's own window would pause it, so the person works in the other one.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import sync_playwright

import plugbay
from plugbay.workbench import Workbench

SENTENCE = "The quarterly figures are **better** than planned, and the `forecast` holds. "
PROBES = """() => {
  window.seen = {};
  window.reset = () => Object.assign(seen, {frames: [], inputs: new Map(), tasks: [], halo: 0});
  reset();
  const watch = (options, hear) =>
    new PerformanceObserver((list) => list.getEntries().forEach(hear)).observe(options);
  watch({type: "longtask"}, (task) => seen.tasks.push(task.duration));
  watch({type: "event", durationThreshold: 16}, ({interactionId: id, duration}) =>
    id && seen.inputs.set(id, Math.max(duration, seen.inputs.get(id) ?? 0)));
  const frame = (now) => {
    if (document.querySelector('[data-agent="acting"]')) {
      seen.halo ||= Date.now();
      seen.frames.push(now);
    }
    requestAnimationFrame(frame);
  };
  requestAnimationFrame(frame);
}"""


class Watched(plugbay.Desk):
    """Keeps the size and time of what the page is sent."""

    def connect(self, send, **options):
        def watched(message):
            self.sent.append(
                (time.monotonic(), len(json.dumps(message, ensure_ascii=False).encode()))
            )
            send(message)

        self.sent = []
        return super().connect(watched, **options)


def make(host):
    note, tree = (
        host.call(f"{app}/create", {"title": app}).result()["id"] for app in ("note", "mindmap")
    )
    sections = "".join(f"## Section {n}\n\n{SENTENCE * 6}\n\n" for n in range(250))
    host.call("note/append", {"id": note, "revision": 0, "text": sections[:100_000]}).result()
    nodes = [
        {"id": f"n{n}", "parent": f"n{n // 6}" if n >= 6 else "root", "text": f"Topic number {n}"}
        for n in range(1, 500)
    ]
    host.call("mindmap/add_nodes", {"id": tree, "revision": 0, "nodes": nodes}).result()
    return note, tree


def show(page, host, desk, tool, arguments, keys):
    """Play one run, pressing `keys` in turn meanwhile, and give its figures."""
    page.evaluate("reset()")
    reports, presses, first = [], 0, len(desk.sent)
    with ThreadPoolExecutor(1) as thread:
        began, clock = time.time(), time.monotonic()
        hear = {"on_progress": lambda report: reports.append(report)}
        running = thread.submit(host.call, tool, arguments, **hear)
        while not running.done():
            if keys:
                page.keyboard.press(keys[presses % len(keys)])
                presses += 1
            page.wait_for_timeout(150)
        running.result().result()
    seconds = running.result().duration_ms / 1000
    seen = page.evaluate("({...seen, inputs: [...seen.inputs.values()]})")
    gaps = [b - a for a, b in pairwise(seen["frames"])]
    due = sum(max(1, round(gap * 0.06)) for gap in gaps)
    inputs = sorted(
        [16] * (presses - len(seen["inputs"])) + seen["inputs"]
    )  # Less is not reported.
    times = [clock, *(at for at, _ in desk.sent[first:])]
    return [
        ("played for", seconds, "s", None),
        *([("input to paint, p75", inputs[len(inputs) * 3 // 4], "ms", 200)] if inputs else []),
        ("longest task over 50 ms", max(seen["tasks"], default=0), "ms", 100),
        ("dropped frames", 100 * (1 - len(gaps) / due), "%", 5),
        ("progress reports", (len(reports) - 1) / seconds, "Hz", 5),
        ("call to halo", seen["halo"] - began * 1000, "ms", 100),
        (
            "longest silence",
            1000 * max(b - a for a, b in pairwise(times)),
            "ms",
            1000,
        ),
        ("largest message so far", max(size for _, size in desk.sent), "B", 8192),
    ]


def keystroke_ms(desk, host, note):
    """The desk's whole work for one key, with its durable commit."""
    page = plugbay.Desk.connect(desk, lambda message: None)
    page.receive({"type": "hello", "page": "bench", "have": {}})
    base, samples = host.call("note/read", {"id": note}).value["revision"], []
    for n in range(600):
        edit = {"id": note, "seq": n + 1, "base": base + n, "splices": [[50_000, 50_000, "x"]]}
        began = time.perf_counter()
        page.receive({"type": "edit"} | edit)
        samples.append(time.perf_counter() - began)
    assert host.call("note/read", {"id": note}).value["revision"] == base + 600
    page.close()
    return statistics.median(samples) * 1000


def measure(page, host, desk, note, tree):
    page.evaluate(PROBES)
    for app, resource in (("note", note), ("mindmap", tree)):
        began = time.perf_counter()
        host.call("workbench/open_app", {"app": app, "id": resource}).result()
        page.wait_for_selector(f"[data-app={app}][data-loaded]")
        yield f"Open the {app}", [("until drawn", (time.perf_counter() - began) * 1000, "ms", None)]
    page.wait_for_timeout(1500)
    text = {"id": note, "revision": 1, "text": SENTENCE * 25}
    added = [{"parent": f"n{n * 23 + 1}", "text": f"New idea {n}"} for n in range(20)]
    nodes = {"id": tree, "revision": 1, "nodes": added}
    yield "The model types in a 100 KB note", show(page, host, desk, "note/append", text, [])
    yield "The model adds to a 500-node map", show(page, host, desk, "mindmap/add_nodes", nodes, [])
    page.locator(".cm-content").click()
    yield (
        "The same, while the person types in the note",
        show(page, host, desk, "mindmap/add_nodes", nodes, "typing"),
    )
    page.locator(".map-surface").press("ArrowRight")
    page.wait_for_timeout(2100)
    arrows = ["ArrowDown", "ArrowRight", "ArrowDown", "ArrowLeft"]
    yield (
        "The model types, while the person walks the map",
        show(page, host, desk, "note/append", text, arrows),
    )
    page.close()
    yield (
        "Save a keystroke in a 100 KB note",
        [("median", keystroke_ms(desk, host, note), "ms", None)],
    )


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        desk = Watched()
        with plugbay.Host(
            Path(folder, "home"), key_file=Path(folder, "key"), providers=[desk]
        ) as host:
            note, tree = make(host)
            with Workbench(host, desk) as served:
                path = os.environ.get("CHROMIUM") or shutil.which("chromium")
                browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                page.goto(served.url)
                page.wait_for_selector(".dk-welcome:visible")
                for title, figures in measure(page, host, desk, note, tree):
                    print(title)
                    for name, value, unit, budget in figures:
                        is_missed = budget is not None and value > budget
                        verdict = f"  (budget {budget}{', MISSED' * is_missed})" if budget else ""
                        print(f"  {name:26}{value:9.2f} {unit}{verdict}")
                        missed += is_missed
                browser.close()
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

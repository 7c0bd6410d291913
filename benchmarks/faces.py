"""Each feature through each face, at a usual size and at a large one. Times are in ms."""

import asyncio
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from clients import COMMAND, SUM, faces, signed_in, throwaway_home
from measure import per_second, timesheet

import plugbay
from playbook import Playbook, plays
from support import write_files, write_package, write_skill

WORK = Path(__file__).with_name("work")
WHOLE_MESSAGES = "MCP", "Bridge"
COUNT = "import os; print(len(os.listdir(os.path.dirname(__file__) + '/../references')))"


def timed(function, *arguments):
    """The median of what fits in a second, after a warm-up unless that alone took long."""
    samples = []
    while len(samples) < 200 and (sum(samples[1:]) < 1 and sum(samples) < 3):
        started = time.perf_counter()
        function(*arguments)
        samples.append(time.perf_counter() - started)
    ms = statistics.median(samples[1:] or samples) * 1000
    return f"{ms:.2g}" if ms < 10 else f"{ms:,.0f}"


def row(title, every, verb, *arguments, but=()):
    verbs = (None if name in but else getattr(face, verb) for name, face in every.items())
    print(
        f"| {title} |",
        " | ".join(timed(v, *arguments) if v else "" for v in verbs),
        "|",
        flush=True,
    )


def records(every, folder, count):
    rows, file = timesheet(count), folder / "rows.csv"
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([rows[0], *(each.values() for each in rows)])
    row(f"{count:,} records", every, "records", rows, file)


def document(every, folder, mebibytes):
    with (path := folder / "document").open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
    but = WHOLE_MESSAGES if mebibytes > 64 else ()
    row(f"{mebibytes:,} MiB document, in and out", every, "document", path, but=but)


def skill(every, host, folder, count):
    files = {f"references/{n}.md": os.urandom(2000).hex() for n in range(count - 2)}
    host.install(
        write_skill(folder / (name := f"files-{count}"), files | {"scripts/count.py": COUNT})
    )
    host.answer(host.run(name, "scripts/count.py", by_model=True).id, {"approved": True}).result()
    time.sleep(1)  # For the device to announce it.
    row(f"A script of a skill of {count} files", every, "script", name)


def listings(every, packages, calls):
    row(f"A call, among {packages} packages and {calls} calls", every, "call")
    row("Listing those packages", every, "tools")
    row("Listing the latest calls", every, "journal")


def others(host, folder, size):
    """What has one face."""
    shutil.copytree(WORK, source := folder / f"tested-{size}")
    case = json.dumps({"tool": "add", "arguments": SUM, "expect": {"value": 42}})
    write_files(source, {f"cases/{n}.json": case for n in range(size)})
    tested = timed(
        lambda: subprocess.run([COMMAND, "test", source], check=True, capture_output=True)
    )
    text = plays(("work/add", SUM), "Done")
    local = timed(lambda: plugbay.Conversation(host, model=Playbook()).send(text).result())
    cloud = timed(lambda: plugbay.CloudConversation(host).send(text).result())
    return (
        f"`plugbay test` of {size} cases {tested}; a new conversation {local}, on the cloud {cloud}"
    )


async def fill(count):
    async with plugbay.AsyncHost() as host:
        await per_second(lambda: host.call("work/add", SUM), 250, count // 250)


def main(calls=1_000_000):
    with throwaway_home() as folder, plugbay.Host() as host, signed_in(host, folder):
        host.install(WORK)
        with faces(host) as every:
            print("| Work |", " | ".join(every), "|\n" + "|---" * (len(every) + 1) + "|")
            listings(every, 1, "few")
            notes = [others(host, folder, 5)]
            for size in 100, 10_000, 1_000_000:
                records(every, folder, size)
            for size in 1, 32, 1024:
                document(every, folder, size)
            for size in 5, 500:
                skill(every, host, folder, size)
            started = time.perf_counter()
            for n in range(497):
                host.install(write_package(folder / f"p{n}", "def one(a: int): return a", f"p{n}"))
            notes.append(f"Installing each of them: {(time.perf_counter() - started) / 0.497:.0f}")
            asyncio.run(fill(calls))
            listings(every, 500, f"{calls:,}")
            notes.append(others(host, folder, 50))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Kill hosts at random under load, then audit the home: `python tests/soak.py [KILLS] [SEED]`.

Two hosts share the home at any time. Each first repeats the calls that an earlier one sent but saw
no receipt for, as a careful client would.
"""

import asyncio
import collections
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import plugbay
from plugbay_abi import folders
from support import eventually, is_gone, write_package

PACKAGE = """
    def work(name: str, call: Call) -> int:
        with open(os.environ["PLUGIN_DATA"] + "/runs", "a") as runs:
            runs.write(name + "\\n")
        count = call.store.get("count", 0) + 1
        call.store.put("count", count)
        call.store.put(f"done/{name}", count)
        for document in call.documents:
            call.emit_document("copy", document.path)
        return count
    def audit(call: Call):
        for key in call.store.keys("done/"):
            call.emit_record({"name": key[5:], "count": call.store.get(key)})
        return call.store.get("count", 0)
"""


def install(host, folder):
    host.install(write_package(folder, PACKAGE, permissions={"store": True}), grant=True)


def send(host, name):
    """Works for both kinds of host. Every seventh call carries a document."""
    documents = [("in", name.encode() * 9000)] if int(name.split("-")[-1]) % 7 == 0 else []
    return host.call("pkg/work", {"name": name}, call_id=name, documents=documents)


def audit(host, acknowledged):
    """Check the three guarantees, given what callers saw. Returns the count of each status."""
    emitted = host.call("pkg/audit")
    stored = {record["name"]: record["count"] for record in emitted.records}
    receipts = {}
    for receipt in host.journal.export(package="pkg"):
        if receipt.tool == "pkg/work":
            receipts[receipt.id] = f"{receipt.status} {receipt.value}"
            assert not receipt.error or receipt.error.code in ("interrupted", "workspace_failed")
            assert stored.pop(receipt.id, None) == receipt.value, (
                f"the store disagrees with {receipt}"
            )
    lost = {name: seen for name, seen in acknowledged.items() if receipts.get(name) != seen}
    assert not lost, f"acknowledged receipts were lost or changed: {lost}"
    counts = sorted(int(seen.split()[1]) for seen in receipts.values() if "completed" in seen)
    assert (stored, counts) == ({}, list(range(1, emitted.result() + 1))), "an update was lost"
    runs = collections.Counter(
        n for f in host.home.glob("data/*/*/runs") for n in f.read_text().split()
    )
    assert set(runs.values()) <= {1}, f"a call ran twice: {runs.most_common(3)}"
    assert runs.keys() <= receipts.keys(), "a call ran with no record of it"
    assert host.journal.verify().problems == []
    files = list(host.home.glob("spools/local/*/*"))
    assert len(files) == len(host._core.home.tracks["local"].query("SELECT id FROM spools"))
    assert len(list((host.home / "hosts").iterdir())) == 1, "a dead host's workspace is left"
    return collections.Counter(seen.split()[0] for seen in receipts.values())


def under_load(prefix, repeats):
    """The victim. Odd ones use the event loop, and even ones the calling thread."""

    def say(text):
        os.write(1, f"{text}\n".encode())

    def names():
        for name in (*repeats, *(f"{prefix}-{number}" for number in range(20_000))):
            say(f"sent {name}")
            yield name

    async def caller(host, shared):
        for name in shared:
            receipt = await send(host, name)
            say(f"got {name} {receipt.status} {receipt.value}")

    async def concurrently():
        host, shared = plugbay.AsyncHost(), names()
        await asyncio.gather(*(caller(host, shared) for _ in range(6)))

    if int(prefix) % 2:
        asyncio.run(concurrently())
    else:
        host = plugbay.Host()
        for name in names():
            receipt = send(host, name)
            say(f"got {name} {receipt.status} {receipt.value}")


def soak(folder, kills, seed):
    with plugbay.Host() as host:
        install(host, folder / "package")
    acknowledged, unanswered = {}, collections.deque()

    def one_life(number):
        chance = random.Random(f"{seed} {number}")
        try:
            repeats = unanswered.popleft()
        except IndexError:
            repeats = []
        command = [sys.executable, __file__, "victim", str(number), *repeats]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
            # One in ten dies while it opens the home, and the rest after some receipts.
            early = chance.random() < 0.1
            lines = [
                victim.stdout.readline() for _ in range(0 if early else chance.randrange(1, 80))
            ]
            time.sleep(chance.uniform(0.1, 0.3) if early else chance.uniform(0, 0.01))
            below = psutil.Process(victim.pid).children(recursive=True)
            assert victim.poll() is None, "the victim died by itself"
            victim.kill()
            lines += victim.stdout.readlines()
        eventually(lambda: all(map(is_gone, below)))
        sent = set(repeats)
        for verb, name, *seen in map(str.split, lines):
            if verb == "sent":
                sent.add(name)
            else:
                sent.remove(name)
                assert acknowledged.setdefault(name, " ".join(seen)) == " ".join(seen)
        unanswered.append(sorted(sent))

    with ThreadPoolExecutor(2) as lives:
        list(lives.map(one_life, range(kills)))
    with plugbay.Host() as host:
        return len(acknowledged), audit(host, acknowledged)


def main(kills="1000", seed="0"):
    folder = Path(tempfile.mkdtemp(prefix="plugbay-soak-"))
    os.environ.update(PLUGBAY_HOME=f"{folder}/home", PLUGBAY_KEY_FILE=f"{folder}/key")
    acknowledged, statuses = soak(folder, int(kills), seed)
    print(f"{kills} kills, {acknowledged} receipts acknowledged, journal: {dict(statuses)}")
    print("No acknowledged receipt lost, no call run twice, and the store agrees.")
    folders.remove(folder)


if __name__ == "__main__":
    if sys.argv[1:2] == ["victim"]:
        under_load(sys.argv[2], sys.argv[3:])
    else:
        main(*sys.argv[1:])

"""A mixed load through every face. Exits 1 if memory, descriptors, processes or disk leak.

tox -e endurance -- [MINUTES]
"""

import collections
import ctypes
import gc
import math
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psutil
from clients import SUM, faces, signed_in, throwaway_home
from measure import timesheet

import plugbay
from playbook import Playbook, plays
from plugbay.server import conversations
from plugbay.server.store import now
from support import FIXTURES, write_files, write_package, write_skill

WORK = Path(__file__).with_name("work")
TROUBLE = """
def crash(): os._exit(1)
def fail(): raise ValueError("no")
def hang(): time.sleep(60)
def guarded(): print("x" * 10_000)
"""
ROUND_S, SETTLING = 45, 3  # Pools and caches fill in the first rounds.
KEPT_BYTES = 1000  # of each call: its id, so that it never runs again, and its audit entries


def chores(host, desk, folder):
    """What is not a plain call."""

    def upgrade(chance):
        source = f"def one(): return {chance.random()}"
        package = host.install(write_package(folder / "changing", source, "changing", None))
        host.call("changing/one").result()
        host.remove(package.ref)

    def chat(talk):
        assert talk.send(plays(("work/add", SUM), ("trouble/guarded", {}))).pending
        assert talk.answer(talk.messages[-1].calls[0].id, {"approved": True}).status == "completed"
        talk.remove()

    def view(chance):
        pending = host.call("pending-view/review", records=[{"employee": "7", "amount": 1}])
        host.answer(pending.id, {"action": "approve", "rows": [0]}).result()

    def edit(chance):
        revision = host.call("note/read", {"id": note}).result()["revision"]
        desk.revert(host.call("note/append", {"id": note, "revision": revision, "text": "x"}).id)

    note = host.call("note/create", {"title": "Endurance"}).result()["id"]
    return [
        *(upgrade, view, edit),
        lambda chance: host.call(
            f"trouble/{chance.choice(['crash', 'fail', 'hang'])}", timeout=0.05
        ),
        lambda chance: host.call("work/add", {"a": "1"}),
        lambda chance: host.call(
            "record-store/increment", {"key": str(chance.randrange(50))}
        ).result(),
        lambda chance: chat(plugbay.Conversation(host, model=Playbook())),
        lambda chance: chat(plugbay.CloudConversation(host)),
    ]


def errands(face, folder):
    rows = timesheet(1000)
    return [
        *[lambda chance: face.call()] * 8,
        lambda chance: face.records(rows, folder / "rows.csv"),
        lambda chance: face.document(folder / "document"),
        lambda chance: face.script("counter"),
        lambda chance: face.tools(),
    ]


def load(jobs, seed, until):
    chance, count = random.Random(seed), 0
    while time.monotonic() < until:
        chance.choice(jobs)(chance)
        count += 1
        time.sleep(0.01)
    return count


def heap_mb():
    class Counts(ctypes.Structure):
        _fields_ = [("each", ctypes.c_size_t * 10)]

    gc.collect()
    (mallinfo := ctypes.CDLL(None).mallinfo2).restype = Counts
    counts = mallinfo().each
    return round((counts[4] + counts[7]) / 1e6)  # hblkhd and uordblks


def held(folder):
    """By this process, and each face's."""
    here, found = psutil.Process(), collections.Counter()
    for process in here, *here.children():
        words = process.cmdline()
        if name := next(
            (w for w in words if w in ("serve", "connect", "mcp", "bridge", "workbench")),
            process == here and "host",
        ):
            found[name, "MB"] = round(process.memory_full_info().uss / 1e6)
            found[name, "descriptors"] = process.num_fds()
            found[name, "threads"] = process.num_threads()
    # This one has every client's threads too, and glibc keeps what each of them has freed.
    found["host", "MB with freed memory"] = found.pop(("host", "MB"))
    found["host's heap in use", "MB"] = heap_mb()
    found["host", "thousand Python objects"] = sys.getallocatedblocks() // 1000
    found["all", "processes"] = len(here.children(recursive=True))
    sizes = subprocess.check_output(["du", "-sk", folder / "home", folder / "server"], text=True)
    found["disk", "KB"] = sum(int(line.split()[0]) for line in sizes.splitlines())
    return found


def leaks(samples, done):
    """The late rounds' least against the early rounds' most, since pools come and go."""
    early, late = samples[SETTLING : SETTLING + 3], samples[-3:]
    slack = {
        "MB": 10,
        "MB with freed memory": math.inf,
        "thousand Python objects": 20,
        "descriptors": 4,
        "threads": 4,
        "processes": 0,
        "KB": done * KEPT_BYTES / 1000,
    }
    for key in samples[0]:
        before, after = max(each[key] for each in early), min(each[key] for each in late)
        print(f"{' '.join(key)}: {before:,} then {after:,}")
        if after > before + slack[key[1]]:
            yield key


def prepare(host, folder):
    trouble = write_package(
        folder / "trouble", TROUBLE, "trouble", tools={"guarded": {"risk": "high"}}
    )
    counter = write_skill(folder / "counter", {"scripts/count.py": "open('out', 'w').write('x')"})
    for source in WORK, trouble, counter, FIXTURES / "record-store", FIXTURES / "pending-view":
        host.install(source, grant=True)
    host.answer(
        host.run("counter", "scripts/count.py", by_model=True).id, {"approved": True}
    ).result()
    rows = "employee,date,hours,project\n" + "E1,2026-11-02,7.5,a\n" * 1000
    write_files(folder, {"document": bytes(300_000), "rows.csv": rows})


def main(minutes=15):
    desk, samples, done = plugbay.Desk(), [], 0
    with (
        throwaway_home() as folder,
        plugbay.Host(providers=[desk]) as host,
        signed_in(host, folder) as server,
    ):
        prepare(host, folder)
        with faces(host) as every, ThreadPoolExecutor(len(every) + 1) as threads:
            lanes = [
                chores(host, desk, folder),
                *(errands(each, folder) for each in every.values()),
            ]
            for number in range(minutes * 60 // ROUND_S):
                until = time.monotonic() + ROUND_S
                done += sum(
                    threads.map(load, lanes, range(99 * number, 9**9), [until] * len(lanes))
                )
                host.journal.prune(datetime.now(UTC))
                with server.store() as store:
                    conversations.prune(store, now())
                samples.append(held(folder))
                print(done, *samples[-1].values(), flush=True)
    leaked = [*leaks(samples, done)]
    print(f"{done:,} jobs. Leaked: {leaked or 'nothing'}")
    sys.exit(bool(leaked))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

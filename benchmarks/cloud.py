"""The cloud track beside the local one, with the server and the device in processes of their own.

python benchmarks/cloud.py [relayed_call conversation suspended]
"""

import asyncio
import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from measure import equal, in_rounds, median_ms, missed, report, timesheet

import plugbay
from plugbay.server.running import Running
from plugbay.server.running import serving as serving_here

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import playbook
from gateway_process import serving
from postgres import cluster
from support import COMMAND
from wire import Wire

WORK = Path(__file__).with_name("work")
SUM = {"a": 20, "b": 22}
TURNS, SUSPENDED = 50, 10_000
PLAY = playbook.plays(*[("work/add", SUM)] * (TURNS - 1), "Done")


@contextlib.contextmanager
def signed_in(folder, database):
    """A host with the package, a server with an instant model, and an account on it."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    env = playbook.installed_in(folder / "model")
    with (
        serving(folder / "server", ["playbook"], env, database=database) as server,
        plugbay.Host(folder / "home") as host,
    ):
        host.install(WORK)
        with server.store() as store:
            sign_in = plugbay.SignIn(server.url, Running(server.url, store).token("bench", 10**9))
        sign_in.keep(host)
        yield host, sign_in


@contextlib.contextmanager
def connected(host):
    command = [*COMMAND, "--home", host.home, "connect"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as device:
        device.stdout.readline()
        try:
            yield
        finally:
            device.terminate()


async def relayed_call(folder, name, database):
    records = timesheet(10_000)
    with signed_in(folder, database) as (host, _), connected(host), plugbay.Cloud(host) as cloud:

        def small(caller):
            return median_ms(lambda: equal(caller.call("work/add", SUM).value, 42), 300)

        def large(caller):
            return median_ms(lambda: caller.call("work/totals", records=records).result(), 5)

        for work, timed, target in (("call", small, 0.1), ("call of 10,000 records", large, None)):
            contenders = {"cloud": lambda t=timed: t(cloud), "local": lambda t=timed: t(host)}
            ms = await in_rounds(contenders, rounds=7)
            goal = None if database else target
            report(f"Relayed {work}, {name}", ms["cloud"], "Local call", ms["local"], "ms", goal)


async def conversation(folder, name, database):
    """The local track asks the same model through the gateway, over the same wire."""

    def turn_ms(talk):
        started = time.perf_counter()
        equal(talk.send(PLAY).text, "Done")
        return (time.perf_counter() - started) * 1000 / TURNS

    with (
        signed_in(folder, database) as (host, sign_in),
        Wire(int(sign_in.url.rpartition(":")[2]), one_way_s=0.025) as wire,
    ):
        for where, url, rounds in (("loopback", sign_in.url, 7), ("50 ms away", wire.url, 2)):
            plugbay.SignIn(url, sign_in.token).keep(host)
            contenders = {
                "cloud": lambda: turn_ms(plugbay.CloudConversation(host)),
                "local": lambda: turn_ms(plugbay.Conversation(host, model="gateway:playbook")),
            }
            ms = await in_rounds(contenders, rounds)
            work = f"Cloud turn, {name}, {where}"
            report(work, ms["cloud"], "Local turn, through the gateway", ms["local"], "ms")


async def suspended(folder, name, database):
    """The server is in this process, so that its tasks can be counted."""

    def held():
        gc.collect()
        tasks = sum(isinstance(each, asyncio.Task) and not each.done() for each in gc.get_objects())
        return threading.active_count(), tasks, psutil.Process().memory_info().rss / 1e6

    def suspend(count, total):
        for _ in range(count):
            cloud.request("POST", "runs", {"text": playbook.plays(("work/add", SUM))})
        while server.store.query("SELECT COUNT(*) FROM runs WHERE wakes = rested") != [(total,)]:
            time.sleep(0.1)
        return held()

    folder = tempfile.mkdtemp(dir=folder)
    with (
        serving_here(folder, {"playbook": playbook.Playbook()}, database=database) as server,
        plugbay.Host(f"{folder}/home") as host,
    ):
        host.install(WORK)
        plugbay.SignIn(server.url, server.token("bench", 10**9)).keep(host)
        with plugbay.Device(host):
            pass
        with plugbay.Cloud(host) as cloud:
            few, many = suspend(100, 100), suspend(SUSPENDED - 100, SUSPENDED)
        started, done = time.perf_counter(), "SELECT COUNT(*) FROM runs WHERE status = 'completed'"
        with connected(host):
            while server.store.query(done) != [(SUSPENDED,)]:
                time.sleep(0.2)
    shown = " to ".join(
        f"{threads} threads, {tasks} tasks, {mb:.0f} MB" for threads, tasks, mb in (few, many)
    )
    print(f"| 100 to {SUSPENDED:,} suspended runs, {name} | {shown} | | | | |")
    print(f"| Finishing them all, {name} | {time.perf_counter() - started:.0f} s | | | | |")


async def main(chosen):
    print("| Work | Cloud | Beside | Its figure | Ratio | Target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as relative, cluster() as postgres:
        os.environ["XDG_CONFIG_HOME"] = os.path.abspath(f"{relative}/config")
        for row in (relayed_call, conversation, suspended):
            if not chosen or row.__name__ in chosen:
                await row(os.path.abspath(relative), "SQLite", None)
                await row(os.path.abspath(relative), "PostgreSQL", postgres.new_database())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
    sys.exit(1 if missed else 0)

"""The cloud track beside the local one, with the server and the device in processes of their own.

tox -e cloud -- [relayed_call conversation suspended]
"""

import asyncio
import gc
import itertools
import sys
import threading
import time
from pathlib import Path

import psutil
from clients import SUM, signed_in, started, throwaway_home
from measure import equal, in_rounds, median_ms, missed, report, timesheet

import plugbay
from playbook import Playbook, plays
from plugbay.server.running import serving
from postgres import cluster
from wire import Wire

WORK = Path(__file__).with_name("work")
TURNS, SUSPENDED = 50, 10_000
PLAY = plays(*[("work/add", SUM)] * (TURNS - 1), "Done")


async def relayed_call(host, folder, name, database):
    records = timesheet(10_000)
    with signed_in(host, folder, database), started("connect"), plugbay.Cloud(host) as cloud:

        def small(caller):
            return median_ms(lambda: equal(caller.call("work/add", SUM).value, 42), 300)

        def large(caller):
            return median_ms(lambda: caller.call("work/totals", records=records).result(), 5)

        for work, timed, target in (("call", small, 0.1), ("call of 10,000 records", large, None)):
            contenders = {"cloud": lambda t=timed: t(cloud), "local": lambda t=timed: t(host)}
            ms = await in_rounds(contenders, rounds=7)
            goal = None if database else target
            report(f"Relayed {work}, {name}", ms["cloud"], "Local call", ms["local"], "ms", goal)


async def conversation(host, folder, name, database):
    """The local track asks the same model through the gateway, over the same wire."""

    def turn_ms(talk):
        began = time.perf_counter()
        equal(talk.send(PLAY).text, "Done")
        return (time.perf_counter() - began) * 1000 / TURNS

    with (
        signed_in(host, folder, database) as server,
        Wire(int(server.url.rpartition(":")[2]), one_way_s=0.025) as wire,
    ):
        token = plugbay.SignIn.read(host).token
        for where, url, rounds in (("loopback", server.url, 7), ("50 ms away", wire.url, 2)):
            plugbay.SignIn(url, token).keep(host)
            contenders = {
                "cloud": lambda: turn_ms(plugbay.CloudConversation(host)),
                "local": lambda: turn_ms(plugbay.Conversation(host, model="gateway:playbook")),
            }
            ms = await in_rounds(contenders, rounds)
            work = f"Cloud turn, {name}, {where}"
            report(work, ms["cloud"], "Local turn, through the gateway", ms["local"], "ms")


async def suspended(host, folder, name, database):
    """The server is in this process, so that its tasks can be counted."""

    def held():
        gc.collect()
        tasks = sum(isinstance(each, asyncio.Task) and not each.done() for each in gc.get_objects())
        return threading.active_count(), tasks, psutil.Process().memory_info().rss / 1e6

    def suspend(count, total):
        for _ in range(count):
            cloud.request("POST", "runs", {"text": plays(("work/add", SUM))})
        while server.store.query("SELECT COUNT(*) FROM runs WHERE wakes = rested") != [(total,)]:
            time.sleep(0.1)
        return held()

    with serving(folder, {"playbook": Playbook()}, database=database) as server:
        plugbay.SignIn(server.url, server.token("bench", 10**9)).keep(host)
        with plugbay.Device(host):
            pass
        with plugbay.Cloud(host) as cloud:
            few, many = suspend(100, 100), suspend(SUSPENDED - 100, SUSPENDED)
        began, done = time.perf_counter(), "SELECT COUNT(*) FROM runs WHERE status = 'completed'"
        with started("connect"):
            while server.store.query(done) != [(SUSPENDED,)]:
                time.sleep(0.2)
    shown = " to ".join(
        f"{threads} threads, {tasks} tasks, {mb:.0f} MB" for threads, tasks, mb in (few, many)
    )
    print(f"| 100 to {SUSPENDED:,} suspended runs, {name} | {shown} | | | | |")
    print(f"| Finishing them all, {name} | {time.perf_counter() - began:.0f} s | | | | |")


async def main(chosen):
    print("| Work | Cloud | Beside | Its figure | Ratio | Target |\n|---|---|---|---|---|---|")
    rows = [
        row
        for row in (relayed_call, conversation, suspended)
        if row.__name__ in chosen or not chosen
    ]
    with cluster() as postgres:
        for row, name in itertools.product(rows, ("SQLite", "PostgreSQL")):
            with throwaway_home() as folder, plugbay.Host() as host:
                host.install(WORK)
                await row(host, folder, name, postgres.new_database() if name != "SQLite" else None)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
    sys.exit(1 if missed else 0)

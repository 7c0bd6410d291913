"""Plugbay at its stated limits, and with a million calls behind it."""

import asyncio
import os
import resource
import tempfile
import time
from pathlib import Path

from measure import median_ms, per_second, timesheet

import plugbay

WORK = Path(__file__).with_name("work")
SUM = {"a": 20, "b": 22}


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def document(host, folder):
    with open(path := f"{folder}/document", "wb") as file:
        for _ in range(1024):
            file.write(os.urandom(1 << 20))
    host.call("work/copy", documents=[("small", b"x")]).result()
    before, started = peak_mb(), time.perf_counter()
    receipt = host.call("work/copy", documents=[path])
    assert receipt.documents[0].sha256 == receipt.request.documents[0].sha256
    took = time.perf_counter() - started
    print(f"1 GiB document in and out: {took:.1f} s, host memory +{peak_mb() - before:.0f} MB")


def records(host):
    for count in (100, 10_000, 1_000_000):
        rows = timesheet(count)
        took = median_ms(lambda rows=rows: host.call("work/totals", records=rows).result(), 5)
        print(f"{count:,} records: {took:.3g} ms")


def everyday_costs(host):
    known = host.call("work/add", SUM).id
    costs = {
        "open": (lambda: plugbay.Host().close(), 20),
        "call": (lambda: host.call("work/add", SUM).result(), 2000),
        "call, own id": (lambda: host.call("work/add", SUM, call_id=os.urandom(16).hex()), 2000),
        "look up": (lambda: host.receipt(known).result(), 2000),
        "list": (host.journal.list, 50),
        "list failures": (lambda: host.journal.list(status="failed"), 50),
    }
    return ", ".join(f"{name} {median_ms(*cost):.3g} ms" for name, cost in costs.items())


async def fill():
    async with plugbay.AsyncHost() as host:
        await per_second(
            lambda: host.call("work/add", SUM, call_id=os.urandom(16).hex()), 250, 4000
        )


def main():
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as relative:
        folder = os.path.abspath(relative)
        os.environ.update(PLUGBAY_HOME=f"{folder}/home", PLUGBAY_KEY_FILE=f"{folder}/key")
        with plugbay.Host() as host:
            host.install(WORK)
            print("Empty journal:", everyday_costs(host), flush=True)
            document(host, folder)
            records(host)
            asyncio.run(fill())
            print("A million calls:", everyday_costs(host), flush=True)
            print(f"Verifying them: {median_ms(host.journal.verify, 1) / 1000:.0f} s")
            print(f"local.db: {(host.home / 'local.db').stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()

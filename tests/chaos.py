"""Runs on two servers and two devices, while they are killed and their connections cut.

python tests/chaos.py [RUNS] [SEED]
"""

import collections
import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import playbook
import plugbay
from playbook import COST, plays
from plugbay.cloud.link import patiently
from plugbay.cloud.watching import Watcher
from plugbay.server import accounts, credits
from plugbay.server.store import Store
from postgres import cluster
from support import COMMAND, write_package
from wire import Wire

BALANCE, PATIENCE_S = 10**6, 120
SOURCE = """
def write(call: Call, mark: str) -> str:
    with open(os.environ["PLUGIN_DATA"] + "/effects", "a") as file:
        file.write(mark + "\\n")
    call.store.put(mark, True)
    time.sleep(0.01)
    return mark

def guarded(call: Call, mark: str) -> str:
    return write(call, mark)
"""


class Process:
    def __init__(self, log, env, *arguments):
        self.log, self._env, self._command = log, os.environ | env, [*COMMAND, *map(str, arguments)]
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def revive(self):
        if self._process.poll() is not None:
            self.start()


class Tenant:
    def __init__(self, name, store, url, folder, source):
        self.name, self.home, self.key = name, folder / name, folder / f"{name}.key"
        accounts.add(store, name)
        credits.give(store, name, BALANCE)
        sign_in = plugbay.SignIn(url, accounts.new_token(store, name)[1])
        with self.host() as host:
            host.install(source, grant=True)
            sign_in.keep(host)
            with patiently(lambda: plugbay.Device(host)) as device:
                patiently(device.announce)
        self.cloud = plugbay.Cloud(sign_in)
        env = {"PLUGBAY_KEY_FILE": str(self.key)}
        self.device = Process(folder / f"{name}.log", env, "--home", self.home, "connect")

    def host(self):
        return plugbay.Host(self.home, key_file=self.key, discover=False)

    def ask(self, *request):
        return patiently(lambda: self.cloud.request(*request), PATIENCE_S)

    def converse(self, run_id):
        """The events that were seen on the way."""
        write, guarded = (
            [(f"work/{tool}", {"mark": f"{run_id}-{n}"}) for n in range(3)]
            for tool in ("write", "guarded")
        )
        text = plays(write[:2], guarded[2], "Done")
        run = self.ask("POST", "runs", {"id": run_id, "conversation": run_id, "text": text})
        seen, watcher = [], Watcher(self.cloud, run | {"resume_from": 0}, lambda e: seen.append(e))
        while pending := patiently(lambda: watcher.turn(lambda: None), PATIENCE_S).pending:
            with contextlib.suppress(plugbay.PlugbayError):  # If so, it is seen to wait again.
                self.cloud.post_answer(pending.id, {"approved": True}, None)
        return [(event.kind, event.text) for event in seen if event.kind in ("reply", "result")]

    def audit(self, store, seen):
        endings = collections.Counter()
        effects = [
            line for f in self.home.glob("data/*/*/effects") for line in f.read_text().split()
        ]
        assert len(effects) == len(set(effects)), "an effect happened twice"
        with self.host() as host:
            stored, spent = host.store("work", track="cloud"), 0
            for run_id, events in seen.items():
                run, said = (
                    self.ask("GET", f"runs/{run_id}"),
                    self.ask("GET", f"conversations/{run_id}"),
                )
                replies = [each for each in said["messages"] if each["role"] == "assistant"]
                assert (run["status"], run["credits"]) == ("completed", COST * len(replies)), run
                kinds = {"assistant": "reply", "tool": "result"}
                assert events == [(kinds[m["role"]], m["text"]) for m in said["messages"][1:]], (
                    run_id
                )
                spent += run["credits"]
                for call in (call for reply in replies for call in reply["calls"]):
                    endings[self._audit_call(host, call, set(effects), stored)] += 1
            assert not host.journal.verify().problems
        acknowledged = [line.split() for line in self.device.log.read_text().splitlines()]
        for call_id, _, status in (each for each in acknowledged if each[0].startswith("call_")):
            assert status == "pending" or self.ask("GET", f"calls/{call_id}")["status"] == status
        assert accounts.find(store, self.name).balance == BALANCE - spent
        assert sum(entry.amount for entry in credits.ledger(store, self.name)) == BALANCE - spent
        return endings

    def _audit_call(self, host, call, effects, stored):
        mark, here = json.loads(call["arguments"])["mark"], host.receipt(call["id"], track="cloud")
        there = patiently(lambda: self.cloud.receipt(call["id"]))
        ending = here and (here.error.code if here.error else "completed")
        assert (here and (here.status, here.value)) == (there and (there.status, there.value)), call
        assert (mark in stored) == (ending == "completed"), call
        assert ending == "interrupted" or (mark in effects) == (ending == "completed"), call
        return ending or "not run after an interruption"


def disturb(chance, servers, devices, wire, postgres, done, blows, going):
    """A blow after every few runs that end, however fast the machine is."""
    due = 0
    while not done.wait(chance.uniform(0.05, 0.3)):
        for process in (*servers, *devices):
            process.revive()
        if (ended := sum(each.done() for each in [*going.values()])) < due:
            continue
        due = ended + chance.randint(1, 5)
        kinds = ["server", "device", "cut"] * 4 + ["database"]
        blows[blow := kinds[blows.total()] if blows.total() < 3 else chance.choice(kinds)] += 1
        if blow == "cut":
            wire.cut()
        elif blow == "database":
            postgres.crash()
            postgres.start()
        else:
            chance.choice(servers if blow == "server" else devices).kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def chaos(folder, postgres, runs, seed):
    """How the calls ended, and how many blows of each kind there were."""
    database, ports = postgres.new_database(), [free_port(), free_port()]
    env = playbook.installed_in(folder / "model") | {"PLUGBAY_KEY_FILE": str(folder / "key")}
    source = write_package(
        folder / "work",
        SOURCE,
        "work",
        tools={"guarded": {"risk": "high"}},
        permissions={"store": True},
    )
    with contextlib.ExitStack() as stack:
        store = Store(folder / "server", database, key_file=folder / "key", create=True)
        stack.callback(store.close)
        serve = "serve", "--model=playbook:slow", f"--database={database}", "--takeover-s=2"
        servers = [Process(folder / f"{p}.log", env, *serve, f"--port={p}") for p in ports]
        for server in servers:
            stack.callback(server.kill)
        wire, tenants = stack.enter_context(Wire(*ports)), []
        for name in "first", "second":
            tenants.append(Tenant(name, store, wire.url, folder, source))
            stack.callback(tenants[-1].device.kill)
            stack.enter_context(tenants[-1].cloud)
        done, blows, devices = threading.Event(), collections.Counter(), [t.device for t in tenants]
        stack.callback((threads := ThreadPoolExecutor(17)).shutdown, False, cancel_futures=True)
        given = random.Random(seed), servers, devices, wire, postgres, done, blows, (going := {})
        disturbing = threads.submit(disturb, *given)
        stack.callback(done.set)
        going |= {
            f"run-{n}": threads.submit(tenants[n % 2].converse, f"run-{n}") for n in range(runs)
        }
        left = set(going.values())
        while left:
            ended, left = wait(left, PATIENCE_S, "FIRST_COMPLETED")
            assert ended, f"{len(left)} runs hang"
        done.set()
        disturbing.result()
        for process in (*servers, *devices):
            process.revive()
            _, ours, rest = process.log.read_text().partition(
                f'File "{Path(plugbay.__file__).parent}'
            )
            assert not ours, f"Plugbay logged a traceback: {rest[:3000]}"
        with contextlib.suppress(plugbay.JournalError):  # It finds out about a crash.
            store.query("SELECT 1")
        seen = {run_id: future.result() for run_id, future in going.items()}
        audits = (t.audit(store, dict([*seen.items()][n::2])) for n, t in enumerate(tenants))
        return sum(audits, collections.Counter()), blows


if __name__ == "__main__":
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as top, cluster() as running:
        runs, seed = (int(each) for each in (*sys.argv[1:], *("1000", "0")[len(sys.argv) - 1 :]))
        endings, blows = chaos(Path(top), running, runs, seed)
    print(f"{runs:,} runs in {time.monotonic() - started:.0f} s", dict(blows), dict(endings))

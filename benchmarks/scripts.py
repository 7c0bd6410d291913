"""The script rows: Plugbay beside bubblewrap, sandbox-runtime and no sandbox at all."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import uv
from measure import async_median_ms, equal, in_rounds, median_ms, report, timesheet

SKILL = Path(__file__).with_name("stats")
ARGS = ["--by", "project"]
ROWS = timesheet(100)
CSV = "\n".join([",".join(ROWS[0]), *(",".join(map(str, row.values())) for row in ROWS)]).encode()
TOTALS = Counter()
for row in ROWS:
    TOTALS[row["project"]] += row["hours"]
PRINTED = json.dumps(TOTALS, sort_keys=True).encode() + b"\n"


def process(*command, cwd=None):
    done = subprocess.run(command, input=CSV, stdout=subprocess.PIPE, check=True, cwd=cwd)
    equal(done.stdout, PRINTED)


def bubblewrap(work):
    return (
        *("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
        *("--bind", work, work, "--chdir", work, "--unshare-all", "--die-with-parent"),
    )


def interpreter(folder, name, lock):
    """An environment with the same libraries as Plugbay's, compiled, and nothing else."""
    python = Path(folder, name, "bin/python")
    if not python.exists():
        program = uv.find_uv_bin()
        subprocess.run([program, "venv", "-q", "-p", sys.executable, python.parents[1]], check=True)
        if lock:
            install = [program, "pip", "install", "-q", "--compile", "-p", python, "-r", "-"]
            subprocess.run(install, input=lock, text=True, check=True)
    return python


async def warm_script(host, folder, title, script, count, target):
    package = await host.install(SKILL)
    python = interpreter(folder, Path(script).stem, package.locks.get(script))
    plain = python, SKILL / script, *ARGS

    def ours():
        equal(host.blocking.run("stats", script, ARGS, stdin=CSV).stdout, PRINTED)

    async def ours_async():
        equal((await host.run("stats", script, ARGS, stdin=CSV)).stdout, PRINTED)

    ms = await in_rounds(
        {
            "ours": lambda: median_ms(ours, 40),
            "async": lambda: async_median_ms(ours_async, 40),
            "bubblewrap": lambda: median_ms(lambda: process(*bubblewrap(folder), *plain), count),
            "plain": lambda: median_ms(lambda: process(*plain), count),
        },
        rounds=7,
    )
    report(title, ms["ours"], "bubblewrap", ms["bubblewrap"], "ms", target)
    report(title, ms["ours"], "No sandbox", ms["plain"], "ms")
    report(f"{title}, `AsyncHost`", ms["async"], "bubblewrap", ms["bubblewrap"], "ms")


async def stdlib_script(host, mcp, folder):
    await warm_script(host, folder, "Stdlib script", "scripts/plain.py", 20, 4)
    file = Path(folder, "hours.csv")
    file.write_bytes(CSV)
    args = [*ARGS, "hours.csv", "--output", "totals.json"]
    peer = *bubblewrap(folder), interpreter(folder, "plain", ""), SKILL / "scripts/plain.py", *args

    def ours():
        receipt = host.blocking.run("stats", "scripts/plain.py", args, files=[file])
        equal(receipt.documents[0].read_bytes(), PRINTED.strip())

    ms = await in_rounds(
        {
            "ours": lambda: median_ms(ours, 40),
            "peer": lambda: median_ms(lambda: process(*peer), 20),
        },
        rounds=7,
    )
    report("Stdlib script, a file in and one out", ms["ours"], "bubblewrap", ms["peer"], "ms")


async def pandas_script(host, mcp, folder):
    await warm_script(host, folder, "pandas script", "scripts/frames.py", 3, 20)


async def one_shot(host, mcp, folder):
    await host.install(SKILL)
    script = "scripts/plain.py"
    ours = Path(sys.executable).with_name("plugbay"), "run", "stats", script, "--", *ARGS
    srt = shutil.which("srt"), "--", interpreter(folder, "plain", ""), SKILL / script, *ARGS
    ms = await in_rounds(
        {
            "ours": lambda: median_ms(lambda: process(*ours), 3),
            "srt": lambda: median_ms(lambda: process(*srt, cwd=Path(folder, "plain")), 3),
        },
        rounds=7,
    )
    report("One-shot `plugbay run`", ms["ours"], "sandbox-runtime `srt`", ms["srt"], "ms", 1.5)

"""What many tests need: packages made on the spot, and ways to watch processes."""

import json
import os
import pty
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "fixtures"
COMMAND = [Path(sys.executable).with_name("plugbay")]
BYSTANDERS = []  # Processes that outlive a test on purpose, such as the browser.
PREAMBLE = "import os, sys, time\nfrom plugbay_abi import Call, Partial, ToolError\n"


def write_package(folder, source, name="pkg", version="1.0.0", tools=None, files=None, **extension):
    """Each public function in `source` becomes a tool. `tools` adds to their declarations."""
    source = textwrap.dedent(source)
    lines = (line.removeprefix("async ") for line in source.splitlines())
    names = [line[4:].partition("(")[0] for line in lines if line.startswith("def ")]
    declared = {n: {"entry": f"main:{n}"} for n in names if not n.startswith("_")}
    for tool, more in (tools or {}).items():
        declared[tool] = declared.get(tool, {}) | more
    restricted = any(tool.get("runtime") == "restricted" for tool in declared.values())
    manifest = {
        "$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json",
        "name": name,
        **({"version": version} if version else {}),
        "extensions": {"dev.plugbay": {"abi": 1, "tools": declared, **extension}},
    }
    code = source if restricted else PREAMBLE + source
    own = {"plugin.json": json.dumps(manifest), "main.py": code.encode()}
    return write_files(folder, own | (files or {}))


def eventually(condition):
    """Wait until `condition()` is true, and return it. The limit only keeps a failure finite."""
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def marker(host, name):
    """The file that a tool made in its PLUGIN_DATA, if it is there yet."""
    return next((host.home / "data").glob(f"*/*/{name}"), None)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def descendants():
    found = psutil.Process().children(recursive=True)
    others = {each for top in BYSTANDERS for each in (top, *top.children(recursive=True))}
    return [each for each in found if each not in others]


def python(code, *arguments, **options):
    """Start a program that uses Plugbay, in a process of its own."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output_of(process):
    with process:
        output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def ending(receipt):
    return receipt.status, receipt.error and receipt.error.code


def wheel(folder, name, files, requires=()):
    folder.mkdir(exist_ok=True)
    info = f"{name}-1.0.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    members = files | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        for path, text in members.items():
            archive.writestr(zipfile.ZipInfo(path), text)


def write_files(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(
            content
            if isinstance(content, bytes)
            else textwrap.dedent(content).lstrip("\n").encode()
        )
    return folder


def skill_md(name):
    return f"---\nname: {name}\ndescription: Does {name}.\n---\n\n# Use {name}\n"


def write_skill(folder, files=None):
    return write_files(folder, {"SKILL.md": skill_md(folder.name), **(files or {})})


def on_a_terminal(*arguments, typed):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True)
    screen = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    return done.returncode, screen + done.stdout

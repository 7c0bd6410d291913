"""Having a sandboxed worker build a dependency that ships no wheel."""

import os
import re
import sys
import sysconfig
import time
from dataclasses import replace
from pathlib import Path

import orjson

from plugbay import flow
from plugbay.calls import Ended
from plugbay.errors import PackageError
from plugbay.packages import environments
from plugbay.packages.environments import Unbuilt
from plugbay.packages.model import Limits, Package, Tool
from plugbay.packages.permissions import Permissions
from plugbay.packages.shelf import Shelf, Shelved
from plugbay.pool import frames, loading, mirror
from plugbay.pool.gateway import Gateway
from plugbay.pool.loading import ToolFailure
from plugbay.pool.starter import Job, Starter
from plugbay.pool.worker import Worker
from plugbay_abi.limits import MIB
from plugbay_abi.wire import frame

_LIMITS = Limits(timeout_s=1200, memory_mb=8192, disk_mb=16384, processes=1024)
_LOADER = "plugbay_abi.building:load"
_WHEEL_BYTES = 1024 * MIB
_WHEEL_NAME = re.compile(r"\w[\w.+!-]{0,200}\.whl", re.A)


def build_wheel(
    starter: Starter, shelf: Shelf, package: Package, unbuilt: Unbuilt, folder: Path
) -> Path:
    """The package's files must be on the shelf. The build gets none of its grants."""
    bare = replace(package, locks={"": ""}, granted=Permissions(), limits=_LIMITS)
    shelved, sources = Shelved(shelf, bare), environments.sources(folder)
    links = [path for path in sources["--find-links"] if os.path.isdir(path)]
    with mirror.serving(sources["--extra-index-url"] + sources["--index-url"]) as (where, urls):
        command = [environments.uv_program(), "pip", "install", "--no-deps", "--no-config"]
        command += ["--python", environments.PYTHON, "--no-python-downloads", "--color", "never"]
        command += [f"--index={url}" for url in urls[:-1]]
        command.append(f"--default-index={urls[-1]}" if urls else "--no-index")
        command += [*(f"--find-links={path}" for path in links), unbuilt.requirement]
        headers = sysconfig.get_path("include", vars={"installed_base": sys.base_prefix})
        readable = (command[0], *links, *filter(os.path.isdir, [headers]))
        job = Job(_LOADER, readable, Gateway(bare, [where]))
        worker = starter.start(shelved, Tool("wheel"), None, job)
        try:
            arguments = {"command": command, "constraints": unbuilt.constraints}
            return flow.run_inline(_converse(worker, job, orjson.dumps(arguments), folder))
        except (Ended, OSError) as error:
            why = error.error.message if isinstance(error, Ended) else error
            message = f"building {unbuilt.requirement} in the sandbox failed: {why}"
            hint = "A build can read the index, and nothing else. Or carry its wheel in wheels/."
            raise PackageError("dependencies_failed", message, hint) from None
        finally:
            flow.run_inline(worker.dismiss())
            worker.process.close()
            shelved.release()


async def _converse(worker: Worker, job: Job, arguments: bytes, folder: Path) -> Path:
    deadline = time.monotonic() + _LIMITS.timeout_s

    def watch() -> None:
        if time.monotonic() > deadline:
            raise Ended("timeout", f"it took over {_LIMITS.timeout_s:g} s")

    await worker.receive(watch)
    await loading.load_entry(worker, Tool("wheel", "building:wheel"), _LOADER, watch, [])
    job.gateway.open()
    await worker.send(frame({"op": "call", "tool": "wheel", "documents": []}, arguments), watch)
    op, head, _ = await worker.receive(watch)
    if "error" in head:
        raise ToolFailure(head["error"])
    if op != "document" or not _WHEEL_NAME.fullmatch(head["name"]):
        raise frames.protocol_error("no wheel")
    with (path := folder / str(head["name"])).open("xb") as file:
        while (received := await worker.receive(watch))[0] == "chunk":
            if file.write(received[2]) and file.tell() > _WHEEL_BYTES:
                raise Ended("too_large", "its wheel is over 1 GiB")
    if received[0] != "end" or "error" in received[1]:
        raise frames.protocol_error("only a part of its wheel")
    return path

"""Proving the promises before the first package runs, and remembering that they held."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

import plugbay
from plugbay import Sandbox, SandboxError
from plugbay_plugins.macos.seatbelt import RULES


class _Offering:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    @plugbay.hookimpl
    def plugbay_sandbox(self) -> Sandbox:
        return self._sandbox


def require(sandbox: Sandbox) -> None:
    """Only success is remembered, so a machine that is mended needs nothing cleared."""
    record = _record(sandbox)
    if os.path.exists(record):
        return
    broken = [
        f"promise {number} ({finding.promise}) fails: {'; '.join(finding.problems)}"
        for number, finding in enumerate(plugbay.examine([_Offering(sandbox)]), 1)
        if finding.problems
    ]
    if broken:
        message = f"the sandbox ({sandbox.name}) is not safe here: {', and '.join(broken)}"
        hint = "No package runs until `plugbay doctor` passes. Linux in a virtual machine works."
        raise SandboxError("sandbox_unavailable", message, hint)
    with contextlib.suppress(OSError):  # Then the next host proves it again.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()


def _record(sandbox: Sandbox) -> Path:
    from importlib.metadata import version

    import platformdirs

    libraries = [version(name) for name in ("plugbay", "nono-py", "psutil")]
    facts = sandbox.name, tuple(os.uname()), sys.executable, sys.version, libraries, RULES
    name = hashlib.sha256(repr(facts).encode()).hexdigest()
    return platformdirs.user_cache_path("plugbay") / "proofs" / name

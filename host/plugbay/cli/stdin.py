"""Whether `plugbay run` waits for its stdin, which is recorded whole before the script starts.

Many programs start their children with a pipe that they never close, and a shell loop shares its
input with them. A script that does not read stdin must not hang on the one or use up the other.
"""

import os
import re
import sys
from pathlib import Path

from plugbay import Host, PackageError
from plugbay.cli.progress import Activity
from plugbay_abi.limits import STREAM_BYTES

_READS = re.compile(
    rb"stdin|\binput\s*\(|fileinput|FileType|click\.File|readline['\"]|/dev/fd|[Ss]ync\(0|"
    rb"(open|read)\(0\b|subprocess|child_process|os\.(system|popen|exec|spawn)"
)
_WORD = re.compile(rb"[\w-]+")
_SCANNED = (".py", ".js", ".mjs", ".cjs")


def read(host: Host, skill: str, script: str, args: list[str], wanted: bool | None) -> bytes | None:
    """None if it was left unread. A script that reads it after all then gets an error."""
    if wanted is False or (wanted is None and sys.stdin.isatty()):
        return b""
    if wanted is None and os.path.samestat(os.fstat(0), os.stat(os.devnull)):
        return b""
    if wanted is None and not _may_read(host, skill, script, args):
        return None
    if sys.stdin.isatty():
        return sys.stdin.buffer.read(STREAM_BYTES + 1)
    with Activity("Waiting for the end of stdin. With --no-stdin it is not read."):
        return sys.stdin.buffer.read(STREAM_BYTES + 1)


def _may_read(host: Host, skill: str, script: str, args: list[str]) -> bool:
    """By the text of the script and of the files that it names. Any program it starts may."""
    if script.startswith("-m "):
        script = script[3:].replace(".", "/") + ".py"
    if not script.endswith(_SCANNED) or any(re.search("(^|=)(-$|/dev/)", arg) for arg in args):
        return True
    try:
        found = host.skill(skill)
    except PackageError:
        return False  # The run will say so.
    try:
        unread = {name for name in found.resources if name.endswith(_SCANNED)}
        pending = [script]
        while pending:
            if _READS.search(text := found.read_bytes(pending.pop())):
                return True
            words = set(map(os.fsdecode, _WORD.findall(text)))
            named = {name for name in unread if Path(name).stem in words}
            pending += named
            unread -= named
    except PackageError:
        return True
    return False

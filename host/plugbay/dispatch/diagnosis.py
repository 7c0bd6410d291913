"""Reading a failed script's output for what it lacked, so that the receipt can name the fix."""

import re

from plugbay.calls import CallError
from plugbay.packages import missing, scripts
from plugbay.packages.scripts import Launch
from plugbay.packages.shelf import Shelved
from plugbay_abi.wire import NETWORK_REFUSED

NETWORK_HINT = (
    'It tried to use the network, which needs a "network" grant. '
    "This version of Plugbay grants none."
)

_TAIL_BYTES = 8192
_MODULE = re.compile(r"No module named '?(\w+)")
_NODE_MODULE = re.compile(r"Cannot find (?:module|package) '([^./'][^']*)'")
_PROGRAM = re.compile(
    r"(?:^|: )([\w.+-]{1,64}): (?:command )?not found$|spawn(?:Sync)? ([\w.+-]{1,64}) ENOENT"
    r"|_execute_child\n.*\n(?: .*\n)?FileNotFoundError: .*: '([\w.+-]{1,64})'",
    re.M,
)
_NETWORK = re.compile(r"Errno (13|-[23])\b|EACCES|EAI_AGAIN|(?i:resol[uv]|connect|permission)")
_DENIED = re.compile(r"Permission denied|EACCES")
_PATH = re.compile(r"(?<![\w.])/[^\s'\":]+")


def diagnose(
    stdout: bytes, stderr: bytes, logs: str, shelved: Shelved, launch: Launch
) -> CallError | None:
    said = b"\n".join((stdout[-_TAIL_BYTES:], stderr[-_TAIL_BYTES:])).decode(errors="replace")
    if found := _NODE_MODULE.search(said):
        hint = "Run `npm install` in the skill's folder, and install the skill again."
        return CallError("missing_import", f"the script needs the node package {found[1]}", hint)
    if found := _PROGRAM.search(said):
        return _no_program(found[found.lastindex or 0])
    if lacks := _lacks(said, shelved, launch):
        return lacks
    if NETWORK_REFUSED in logs and _NETWORK.search(said):
        return CallError("permission_denied", "the script was refused the network", NETWORK_HINT)
    return _denial(said, shelved)


def _lacks(said: str, shelved: Shelved, launch: Launch) -> CallError | None:
    """Many scripts catch the error and only say what to install, so their source is read too."""
    named = _MODULE.findall(said)
    if not named and not re.search("install|requir|not found|missing", said, re.I):
        return None
    from plugbay.packages import undeclared

    own = undeclared.own_names(scripts.runnable(shelved.root))
    environment, source = shelved.environment.path, launch.source
    modules, programs = undeclared.lacking(source, environment, own) if source else ([], [])
    named = [name for name in named if name not in own | undeclared.installed(environment)]
    if named or any(missing.is_mentioned(module, said) for module in modules):
        modules = list(dict.fromkeys((*named, *modules)))
        message = f"the script imports {', '.join(modules)}, which its environment lacks"
        return CallError("missing_import", message, missing.import_hint(shelved.package, modules))
    return next((_no_program(program) for program in programs if program in said), None)


def _no_program(program: str) -> CallError:
    message = f"the script runs {program}, which is missing"
    return CallError("missing_program", message, missing.program_hint(program))


def _denial(said: str, shelved: Shelved) -> CallError | None:
    if "SemLock" in said or "_posixshmem" in said:
        again = missing.install_again(shelved.package, "--allow", "shared_memory")
        message = "the script uses multiprocessing, which needs the shared_memory grant"
        return CallError("permission_denied", message, f"To give it, run {again}.")
    denials = [line for line in said.splitlines() if _DENIED.search(line)]
    if not denials or not (paths := _PATH.findall(denials[-1])):
        return None
    hint = "No file grant covers it. Give it with --file (files=), and name it by its own name."
    if paths[-1].startswith(str(shelved.root)):
        hint = "The package is read-only. Have the script write to its working directory."
    return CallError("permission_denied", f"the script was refused {paths[-1]}", hint)

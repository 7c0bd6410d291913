"""Reading a failed script's output for what it lacked, so that the receipt can name the fix."""

import re
import shlex

from plugbay.calls import CallError, Request
from plugbay.packages import missing, scripts
from plugbay.packages.model import Package, grant_hint
from plugbay.packages.scripts import Launch
from plugbay.packages.shelf import Shelved

_TAIL_BYTES = 8192
_MODULE = re.compile(r"(?:No module named '?|Missing optional dependency '|`Import )(\w+)")
_NODE_MODULE = re.compile(r"Cannot find (?:module|package) '([^./'][^']*)'")
_PROGRAM = re.compile(
    r"(?:^|: )([\w.+-]{1,64}): (?:command )?not found$|spawn(?:Sync)? ([\w.+-]{1,64}) ENOENT"
    r"|_execute_child\n.*\n(?: .*\n)?FileNotFoundError: .*: '([\w.+-]{1,64})'",
    re.M,
)
_NETWORK = re.compile(
    r"Errno (13|-[23])\b|EACCES|EAI_AGAIN|(?i:resol[uv]|connect|permission|route|fetch)"
)
_DENIED = re.compile(r"Permission denied|EACCES")
_PATH = re.compile(r"(?<![\w.])/[^\s'\":]+")


def diagnose(
    stdout: bytes,
    stderr: bytes,
    network_hint: str,
    shelved: Shelved,
    launch: Launch,
    request: Request,
) -> CallError | None:
    said = b"\n".join((stdout[-_TAIL_BYTES:], stderr[-_TAIL_BYTES:])).decode(errors="replace")
    given = [document.name for document in request.documents]
    if found := _NODE_MODULE.search(said):
        hint = "Run `npm install` in the skill's folder, and install the skill again."
        return CallError("missing_import", f"the script needs the node package {found[1]}", hint)
    if found := _PROGRAM.search(said):
        return _no_program(found[found.lastindex or 0])
    if lacks := _lacks(said, shelved, launch, given):
        return lacks
    if network_hint and _NETWORK.search(said):
        code = "permission_denied" if "plugbay grant" in network_hint else "connection_failed"
        return CallError(code, "the script could not use the network", network_hint)
    if "EOFError: EOF when reading a line" in said:
        hint = "A script cannot prompt. Give it all of its answers on stdin, one to a line."
        return CallError("missing_input", "the script read past the end of stdin", hint)
    return _denial(said, shelved, request)


def no_network(package: Package) -> str:
    wanted = (package.permissions - package.granted).network or ("HOST:PORT",)
    hint = grant_hint(package, *(f"network={each}" for each in wanted))
    return f'It tried to use the network, which needs a "network" grant. {hint}'


def secret_missing(package: Package, name: str, account: str) -> CallError:
    command = ["plugbay", "secret", "set", package.ref, name]
    command += [] if account == "default" else ["--account", account]
    return CallError(
        "secret_missing", f"the secret {name} is not set", f"Run `{shlex.join(command)}`."
    )


def _lacks(said: str, shelved: Shelved, launch: Launch, given: list[str]) -> CallError | None:
    """Many scripts catch the error and only say what to install, so their source is read too."""
    named = _MODULE.findall(said)
    if not named and not re.search("install|requir|not found|missing", said, re.I):
        return None
    from plugbay.packages import undeclared

    if launch.source and launch.source.parent.name in named:
        module = f"{launch.source.parent.name}.{launch.source.stem}"
        message = "the script imports its own folder as a package"
        return CallError("missing_import", message, f"Run it as -m {module}.")
    own = undeclared.own_names(scripts.runnable(shelved.root) + given)
    environment, source = shelved.environment.path, launch.source
    modules, programs = undeclared.lacking(source, environment, own) if source else ({}, {})
    named = [name for name in named if name not in own | undeclared.installed(environment)][:1]
    if named or any(missing.is_mentioned(module, said) for module in modules):
        lacks = list(dict.fromkeys((*named, *modules)))
        message = f"the script imports {', '.join(lacks)}, which its environment lacks"
        return CallError("missing_import", message, missing.import_hint(shelved.package, lacks))
    return next((_no_program(program) for program in programs if program in said), None)


def _no_program(program: str) -> CallError:
    message = f"the script runs {program}, which is missing"
    return CallError("missing_program", message, missing.program_hint(program))


def _denial(said: str, shelved: Shelved, request: Request) -> CallError | None:
    if "SemLock" in said or "_posixshmem" in said:
        message = "the script uses multiprocessing, which needs the shared_memory grant"
        return CallError("permission_denied", message, grant_hint(shelved.package, "shared_memory"))
    denials = [line for line in said.splitlines() if _DENIED.search(line)]
    if not denials or not (paths := _PATH.findall(denials[-1])):
        return None
    path = paths[-1]
    hint = (
        "It has only its working directory. Give inputs with --file (files=) and name them as they "
        "are called there. Have it write to a relative path, which --out saves."
    )
    if path.startswith(str(shelved.root)):
        hint = "The package is read-only. Have the script write to its working directory."
    elif any(each.kind == "link" and path.endswith(each.name) for each in request.documents):
        hint = "It is a link that leads out of the files given. Put a copy in its place."
    return CallError("permission_denied", f"the script was refused {path}", hint)

"""Starting a worker: what it may see, and nothing more."""

import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from plugbay.home.home import Home
from plugbay.packages import scripts
from plugbay.packages.missing import SYSTEM_PATH
from plugbay.packages.model import Package, Tool
from plugbay.packages.shelf import Shelved
from plugbay.pool.worker import Worker
from plugbay.sandbox import Confinement, Network, Sandbox
from plugbay_abi import folders
from plugbay_abi.process import MCP_CLIENT, Setup

if TYPE_CHECKING:
    from plugbay.pool.gateway import Gateway

_AUTHORITIES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Instruments(NamedTuple):
    """For an author's own host. `debugger` is given pdb's output, and returns the next command."""

    lines: Path | None = None  # A folder, for a record of the package's lines that ran.
    debugger: Callable[[str], str] | None = None


class Job(NamedTuple):
    """Work of the host's own that needs a sandbox."""

    loader: str
    readable: tuple[str, ...]
    gateway: "Gateway"


class Starter:
    def __init__(
        self, home: Home, sandbox: Sandbox, loaders: dict[str, str], instruments: Instruments
    ) -> None:
        self.instruments = instruments
        self._sandbox = sandbox
        self.loaders = loaders  # by the runtime's name
        self._home = home
        self._numbers = itertools.count()

    def start(
        self, shelved: Shelved, tool: Tool, scope_tag: str | None, job: Job | None = None
    ) -> Worker:
        """With no scope, as during an install, its PLUGIN_DATA is thrown away with it."""
        shelved.check()
        shelved.build()
        workspace = self._home.scratch / f"worker-{next(self._numbers)}"
        scratch = [workspace / name for name in ("work", "home", "tmp")]
        data = workspace / "data"
        if scope_tag:
            data = self._home.path / "data" / shelved.state / scope_tag
        try:
            for folder in (*scratch, workspace / "inputs", data):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            for folder in scratch:
                folders.backdate(folder)
            confinement = self._confinement(shelved, workspace, scratch, data)
            if tool.script or tool.server:
                confinement = _for_scripts(confinement)
            if gateway := _gateway(shelved.package) if scope_tag else None:
                confinement = _with_network(confinement, gateway)
            plan = confinement, self._setup(shelved, tool, scratch)
            if scope_tag and (lines := self.instruments.lines):
                plan = _recording_lines(*plan, lines.resolve() / shelved.package.digest)
            process = self._sandbox.start(*(_for_job(*plan, job) if job else plan))
        except BaseException:
            folders.remove(workspace)
            raise
        return Worker(process, shelved, workspace / "inputs", scratch, gateway)

    def _confinement(
        self, shelved: Shelved, workspace: Path, scratch: list[Path], data: Path
    ) -> Confinement:
        root, environment = shelved.root, shelved.environment.path
        limits = shelved.package.limits
        return Confinement(
            readable=(str(root), str(environment), str(workspace / "inputs")),
            writable=(*map(str, scratch), str(data)),
            hidden=tuple(map(str, self._home.hidden())),
            workspace=str(workspace),
            environment={
                "PATH": f"{environment}/bin:{SYSTEM_PATH}",
                "HOME": str(workspace / "home"),
                "TMPDIR": str(workspace / "tmp"),
                "PLUGIN_ROOT": str(root),
                "PLUGIN_DATA": str(data),
                "LANG": "C.UTF-8",
                # Each of its threads reserves memory, which on a large machine passes the limit.
                "OPENBLAS_NUM_THREADS": "1",
            },
            memory_mb=limits.memory_mb,
            disk_mb=limits.disk_mb,
            processes=limits.processes,
            shared_memory=shelved.package.granted.shared_memory,
        )

    def _setup(self, shelved: Shelved, tool: Tool, scratch: list[Path]) -> Setup:
        runtimes = {each.runtime for each in shelved.package.tools.values()}
        loaders = [loader for name, loader in self.loaders.items() if name in runtimes]
        return Setup(
            root=str(shelved.root if tool.script else shelved.root / tool.folder),
            environment=str(shelved.environment.path),
            inputs=str(scratch[0].with_name("inputs")),
            scratch=list(map(str, scratch)),
            loaders=[MCP_CLIENT] if tool.server else loaders,
            debug=self.instruments.debugger is not None,
            may_store=shelved.package.granted.store,
            has_secrets=bool(shelved.package.granted.secrets),
            forks=bool(tool.script),
        )


def _gateway(package: Package) -> "Gateway | None":
    if not package.granted.network:
        return None
    from plugbay.pool.gateway import Gateway

    return Gateway(package, package.granted.network)


def _recording_lines(
    confinement: Confinement, setup: Setup, folder: Path
) -> tuple[Confinement, Setup]:
    folder.mkdir(parents=True, exist_ok=True)
    writable = *confinement.writable, str(folder)
    return replace(confinement, writable=writable), replace(setup, lines=str(folder))


def _for_job(confinement: Confinement, setup: Setup, job: Job) -> tuple[Confinement, Setup]:
    readable = confinement.readable + job.readable
    confinement = replace(confinement, readable=readable, network=job.gateway)
    return confinement, replace(setup, loaders=[job.loader])


def _with_network(confinement: Confinement, network: Network) -> Confinement:
    """It trusts the certificate authorities that the host does."""
    named = {name: os.environ.get(name, "") for name in _AUTHORITIES}
    files = {name: os.path.realpath(path) for name, path in named.items() if os.path.isfile(path)}
    return replace(
        confinement,
        network=network,
        environment=confinement.environment | files,
        readable=(*confinement.readable, *set(files.values())),
    )


def _for_scripts(confinement: Confinement) -> Confinement:
    environment, readable = dict(confinement.environment), confinement.readable
    environment |= {
        "CLAUDE_PLUGIN_ROOT": environment["PLUGIN_ROOT"],
        "CLAUDE_PLUGIN_DATA": environment["PLUGIN_DATA"],
        "GIT_CEILING_DIRECTORIES": confinement.workspace,  # The home may lie in a repository.
        "JE_ARROW_MALLOC_CONF": "background_thread:false",  # With it, pyarrow could not be forked.
    }
    if node := scripts.find_program("node"):
        readable += (os.path.realpath(node),)
        if os.path.dirname(node) not in SYSTEM_PATH.split(":"):
            environment["PATH"] += f":{os.path.dirname(node)}"
    processes = confinement.processes + 2  # The server and the next run are not the script's.
    return replace(confinement, environment=environment, readable=readable, processes=processes)

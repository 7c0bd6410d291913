"""Starting a worker: what it may see, and nothing more."""

import itertools
from pathlib import Path

from plugbay.home.home import Home
from plugbay.packages.catalog import Shelved
from plugbay.pool.worker import Worker
from plugbay.sandbox import Confinement, Sandbox
from plugbay_abi import folders
from plugbay_abi.worker import Setup


class Starter:
    def __init__(self, home: Home, sandbox: Sandbox, loaders: dict[str, str]) -> None:
        self._sandbox = sandbox
        self.loaders = loaders  # by the runtime's name
        self._home = home
        self._numbers = itertools.count()

    def start(self, shelved: Shelved, scope_tag: str | None) -> Worker:
        """With no scope, as during an install, its PLUGIN_DATA is thrown away with it."""
        shelved.prepare()
        workspace = self._home.scratch / f"worker-{next(self._numbers)}"
        data = workspace / "data"
        if scope_tag:
            data = self._home.path / "data" / shelved.state / scope_tag
        scratch = [workspace / name for name in ("work", "home", "tmp")]
        try:
            for folder in (*scratch, workspace / "inputs", data):
                folder.mkdir(parents=True, exist_ok=True)
            for folder in scratch:
                folders.backdate(folder)
            confinement = self._confinement(shelved, workspace, scratch, data)
            process = self._sandbox.start(confinement, self._setup(shelved, scratch))
        except BaseException:
            folders.remove(workspace)
            raise
        return Worker(process, shelved, workspace / "inputs")

    def _confinement(
        self, shelved: Shelved, workspace: Path, scratch: list[Path], data: Path
    ) -> Confinement:
        root, environment = shelved.files.path, shelved.environment.path
        limits = shelved.package.limits
        return Confinement(
            readable=(str(root), str(environment), str(workspace / "inputs")),
            writable=(*map(str, scratch), str(data)),
            hidden=tuple(map(str, self._home.hidden())),
            workspace=str(workspace),
            environment={
                "PATH": f"{environment}/bin:/usr/local/bin:/usr/bin:/bin",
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
        )

    def _setup(self, shelved: Shelved, scratch: list[Path]) -> Setup:
        runtimes = {tool.runtime for tool in shelved.package.tools.values()}
        return Setup(
            root=str(shelved.files.path),
            environment=str(shelved.environment.path),
            scratch=list(map(str, scratch)),
            loaders=[loader for name, loader in self.loaders.items() if name in runtimes],
            may_store=shelved.package.granted.store,
        )

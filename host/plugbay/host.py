"""The host, for programs that block."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import orjson

from plugbay.calls import Ended, Progress, Receipt, Request, Status
from plugbay.core import Core, find_sandbox
from plugbay.dispatch.call import Call
from plugbay.dispatch.documents import DocumentSource
from plugbay.dispatch.inputs import Arguments, StrPath
from plugbay.errors import PlugbayError
from plugbay.home import backup, keys, location
from plugbay.home.home import Home
from plugbay.home.keys import KeyFile
from plugbay.hooks import flattened, load_providers
from plugbay.journal import rows
from plugbay.journal.journal import Journal
from plugbay.journal.scopes import check_name
from plugbay.journal.store import StoreView
from plugbay.packages import skills
from plugbay.packages.install import Choices, Grant, OnStep
from plugbay.packages.model import Package, Tool
from plugbay.packages.permissions import Permissions
from plugbay.packages.skills import InstalledSkill
from plugbay.packages.sources import Given
from plugbay.pool.starter import Instruments
from plugbay.pool.streams import OnOutput
from plugbay.trust.files import FileGrants
from plugbay.trust.grants import Grants

if TYPE_CHECKING:
    from plugbay.packages.packing import Packed


class Host:
    """Installs packages and calls their tools. Threads may share a host, and processes a home.

    `approve` is asked about each call that needs a person; without it such a call is `pending`.
    `providers` are registered beside the installed ones, which `discover=False` leaves out.
    """

    def __init__(
        self,
        home: StrPath | None = None,
        *,
        approve: Callable[[Request], bool] | None = None,
        providers: Iterable[object] = (),
        discover: bool = True,
        key_file: StrPath | None = None,
        max_workers: int = 16,
        idle_s: float = 60,
        require_signature: bool = False,
        instruments: Instruments | None = None,
    ) -> None:
        if max_workers < 1 or idle_s <= 0:
            raise PlugbayError("invalid_option", "max_workers and idle_s must be above 0")
        _check_plain_function("approve", approve)
        hooks = load_providers(providers, discover).hook
        sandbox = find_sandbox(hooks)  # First, since the home's locks depend on the platform too.
        self._approve = approve
        self._key_sources = keys.offered(hooks.plugbay_key_sources())
        key_file = key_file or os.environ.get("PLUGBAY_KEY_FILE")
        opened = Home(location.locate(home), [KeyFile(key_file)] if key_file else self._key_sources)
        try:
            self._core = Core(
                opened,
                hooks,
                sandbox,
                lambda: flattened(hooks.plugbay_tools(host=self)),
                max_workers,
                idle_s,
                require_signature,
                instruments or Instruments(),
            )
        except BaseException:
            opened.close()
            raise
        self.home: Path = opened.path
        self.journal = Journal(opened, self._core.scopes, self._core.check_open)
        self.grants = Grants(self._core.catalog, self._core.reviews, self._core.retire)
        self.secrets = self._core.secrets
        self.files = FileGrants(opened)
        self.publishers = self._core.publishers
        try:
            hooks.plugbay_opened(host=self)
        except BaseException:
            self.close()
            raise

    @property
    def key_path(self) -> Path | None:
        """The file that holds the master key, unless the keyring does."""
        return self._core.home.key_source.path(self._core.home.key_id)

    def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        records: Iterable[dict[str, Any]] | None = None,
        documents: Iterable[DocumentSource] | None = None,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Receipt:
        """Call `package/tool`. Whatever goes wrong with the call comes back in its receipt."""
        core = self._core
        scope = core.scope(track, account)
        if on_progress is not None:
            _check_plain_function("on_progress", on_progress)
        call = core.admission.admit(
            scope, tool, arguments, records, documents, call_id, conversation, timeout
        )
        call.on_progress = on_progress
        return self._finish(call)

    def run(
        self,
        skill: str,
        script: StrPath,
        args: Iterable[StrPath] = (),
        *,
        files: Iterable[DocumentSource] | None = None,
        stdin: bytes | str | None = b"",
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
        call_id: str | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        line_buffered: bool = False,
        by_model: bool = False,
    ) -> Receipt:
        """Run a skill's script, or `-m MODULE`, among copies of `files`. Any exit is `completed`.

        `on_output` gets ("stdout" or "stderr", bytes) as they come. `line_buffered` has Python
        write each line at once, as it does to a terminal. With `stdin=None`, reading it fails.
        A run `by_model` needs a person to review the script, once for each digest of its package.
        """
        scope = self._core.scope(track, account)
        _check_plain_function("on_output", on_output)
        call = self._core.admission.admit_run(
            scope, skill, script, args, files, stdin, call_id, conversation, timeout, by_model
        )
        call.on_output, call.line_buffered = on_output, line_buffered
        return self._finish(call)

    def answer(
        self,
        call_id: str,
        answer: Arguments,
        *,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
        step: int | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Receipt:
        """Continue a pending call, with `{"approved": bool}` or the answer to its view.

        `step` is that of the receipt which was shown, so that a late answer meets no later view.
        """
        core = self._core
        scope = core.scope(track, account)
        _check_plain_function("on_progress", on_progress)
        call = core.admission.admit_answer(scope, call_id, answer, conversation, step)
        call.on_progress = on_progress
        return core.observe(core.flights.run(call))

    def pending(
        self,
        *,
        track: str = "local",
        account: str | None = "default",
        conversation: str | None = None,
    ) -> list[Receipt]:
        """The calls that wait for a person, oldest first. With `account=None`, everyone's."""
        found = rows.pending(
            self._core.scope(track, "default" if account is None else account), account is None
        )
        waiting = (row.receipt(self._core.scope(track, row.account)) for row in found)
        return [each for each in waiting if conversation in (None, each.request.conversation)]

    def receipt(
        self,
        call_id: str,
        *,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
    ) -> Receipt | None:
        """The call as it stands, or None if it was never admitted."""
        scope = self._core.scope(track, account)
        row = self._core.lookup(scope, call_id, conversation)
        return row.receipt(scope) if row else None

    def cancel(
        self,
        call_id: str,
        *,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
    ) -> bool:
        """Cancel a queued, running or pending call of any process. False if there is none."""
        return self._core.cancel(self._core.scope(track, account), call_id, conversation)

    def stop(
        self, *, track: str = "local", account: str = "default", conversation: str | None = None
    ) -> None:
        """Cancel every unfinished call of a conversation or, with none named, of the account."""
        self._core.stop(self._core.scope(track, account), conversation)

    def new_epoch(self, *, account: str = "default") -> int:
        """Mark a sign-in or sign-out. No call made before it is dispatched after it."""
        return self._core.new_epoch(account)

    def epoch(self, *, account: str = "default") -> int:
        """A receipt whose `request.epoch` is lower was made before the last sign-in or sign-out."""
        scope = self._core.scope("local", account)
        epoch, _ = self._core.fences.current(scope.track, scope.account, None)
        return epoch

    def install(
        self,
        path: Given,
        *,
        grant: Grant = False,
        requirements: Iterable[str] = (),
        allow: Permissions | None = None,
        limits: Mapping[str, float] | None = None,
        unattended: bool | None = None,
        on_step: OnStep | None = None,
    ) -> Package:
        """Install from a folder, an archive or a git URL, or add to an installed `name@version`.

        `grant` gives it the permissions that it asks for. `requirements`, `allow` and `limits`
        give it what it does not ask for, as a skill with no manifest cannot. Unless it is
        `unattended`, a network or secret grant makes each of its calls need approval.
        """
        self._core.check_open()
        added = (requirements,) if isinstance(requirements, str) else tuple(requirements)
        choices = Choices(grant, added, allow or Permissions(), limits or {}, unattended)
        return self._core.installer.install(path, choices, on_step)

    def develop(self, path: StrPath, *, on_step: OnStep | None = None) -> Package:
        """Take a working folder as it is now, without installing it. Call it by its `ref`."""
        self._core.check_open()
        return self._core.installer.install(path, Choices(development=True), on_step)

    def pack(
        self, path: StrPath, out: StrPath, *, key: StrPath | None = None, overwrite: bool = False
    ) -> "Packed":
        """Write a folder as a reproducible zip, at `out` or in it, signed with the `key` file."""
        self._core.check_open()
        return self._core.installer.pack(
            Path(path), Path(out), Path(key) if key else None, overwrite
        )

    def packages(self) -> list[Package]:
        """Every installed version, oldest first."""
        self._core.check_open()
        return self._core.catalog.installed()

    def package(self, ref: str) -> Package:
        self._core.check_open()
        return self._core.catalog.find(ref)

    def skills(self) -> list[InstalledSkill]:
        """The skills of each package's last installed version."""
        self._core.check_open()
        return skills.current(self._core.catalog)

    def skill(self, ref: str) -> InstalledSkill:
        """By its name or, where two share one, by `package/name` or its `ref`."""
        self._core.check_open()
        return skills.find(self._core.catalog, ref)

    def store(self, ref: str, *, track: str = "local", account: str = "default") -> dict[str, Any]:
        """What a package has committed to `call.store`."""
        view = StoreView(self._core.scope(track, account), self.package(ref).lineage)
        return {key: orjson.loads(value) for key, value in view.committed().items()}

    def tools(self) -> dict[str, Tool]:
        """The tools that bare names reach, the providers' among them, by `package/tool`."""
        latest = {package.name: package for package in self.packages()}
        provided = self._core.targets.provider_tools
        return {
            **{
                f"{name}/{tool.name}": replace(tool, risk=package.risk_of(tool))
                for name, package in latest.items()
                for tool in package.tools.values()
            },
            **{name: offered.tool for name, offered in provided.items()},
        }

    def tool(self, name: str) -> Tool | None:
        """What `call` would reach by that name. None if it would refuse the name."""
        self._core.check_open()
        check_name("tool", name)
        try:
            target = self._core.targets.find(name)
        except Ended:
            return None
        return replace(target.tool, risk=target.risk)

    def remove(self, ref: str) -> list[Package]:
        """Remove one version, or with a bare name every one. Stored data and receipts stay."""
        core, picked = self._core, self.package(ref)
        removed = [picked] if "@" in ref else core.catalog.installed(ref)
        core.catalog.remove(removed)
        core.retire(removed)
        core.secrets._forget(removed)
        core.catalog.sweep()
        return removed

    def backup(self, folder: StrPath, key_file: StrPath) -> None:
        """Copy the home, even while it is in use, and write its key to `key_file`."""
        self._core.check_open()
        backup.write(self._core.home, Path(folder), KeyFile(key_file))

    def keep_key(self) -> str:
        """Store the key that opened this home in this machine's key source, and name the source."""
        return self._core.home.keep_key(self._key_sources).name

    def rotate_key(self, key_file: StrPath | None = None) -> str:
        """Move to a new master key, kept beside the old or in a new file. Names the place."""
        self._core.check_open()
        return self._core.home.rotate_key(KeyFile(key_file) if key_file else None).name

    def close(self) -> None:
        """Cancel the calls in flight and end every worker."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _finish(self, call: Call) -> Receipt:
        core = self._core
        receipt = core.observe(core.flights.run(call))
        if receipt.status is Status.PENDING and self._approve and not receipt.view:
            step = core.step_after(call, self._approve(receipt.request))
            return core.observe(core.flights.run(step))
        return receipt


def _check_plain_function(option: str, function: object) -> None:
    if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
        message = f"{option} must be a plain function, not {function!r:.60}"
        raise PlugbayError("invalid_option", message, "AsyncHost takes an async one.")

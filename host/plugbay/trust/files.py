"""`host.files`: the files and folders that a person has opened to the file tools."""

import builtins
import os
from dataclasses import dataclass, replace
from pathlib import Path

from plugbay.errors import PlugbayError
from plugbay.home.home import Home
from plugbay.home.vault import Vault
from plugbay.journal.scopes import check_name, check_track
from plugbay_abi.values import encodable


@dataclass(frozen=True)
class FileGrant:
    """With no `conversation`, it is "always allow": every conversation, on both tracks."""

    handle: str
    path: str
    is_folder: bool
    writable: bool
    account: str
    track: str | None
    conversation: str | None
    bound: str = ""  # The `uid` of the conversation that first had it.


class FileGrants:
    def __init__(self, home: Home) -> None:
        self._vault = Vault(home, "file grant")
        self.hidden = home.hidden  # No grant covers these.

    def allow(
        self,
        path: str | os.PathLike[str],
        *,
        conversation: str | None = None,
        always: bool = False,
        writable: bool = True,
        track: str = "local",
        account: str = "default",
    ) -> FileGrant:
        """For one `conversation`, or `always`. Each change still needs approval."""
        if always == (conversation is not None):
            raise PlugbayError("invalid_option", "give either a conversation or always=True")
        check_track(track)
        check_name("account", account)
        if conversation is not None:
            check_name("conversation", conversation)
        real, group = self._checked(path), _group(account, track, conversation)
        earlier = [g.handle for g in self._in(group) if g.path == str(real)]
        handle = earlier[0] if earlier else os.urandom(5).hex()
        scope = account, None if always else track, conversation
        grant = FileGrant(handle, str(real), real.is_dir(), writable, *scope)
        self._vault.put(group, handle, grant)
        return grant

    def list(self, *, account: str | None = "default") -> builtins.list[FileGrant]:
        return [grant for grant in self._in(None) if account in (None, grant.account)]

    def usable(
        self, *, track: str = "local", account: str = "default", conversation: str | None = None
    ) -> builtins.list[FileGrant]:
        groups = {_group(account, track, None), _group(account, track, conversation)}
        return [grant for group in sorted(groups) for grant in self._in(group)]

    def revoke(self, handle: str, *, account: str = "default") -> bool:
        for grant in self.list(account=account):
            if grant.handle == handle:
                return self._vault.remove(_group(account, grant.track, grant.conversation), handle)
        return False

    def _forget(self, account: str, track: str, conversation: str) -> None:
        self._vault.remove(_group(account, track, conversation))

    def _bind(self, account: str, track: str, conversation: str, uid: str) -> None:
        """A conversation can be pruned, or erased from elsewhere, and its id used again."""
        for grant in self._in(group := _group(account, track, conversation)):
            if uid and not grant.bound:
                self._vault.put(group, grant.handle, replace(grant, bound=uid))
            elif grant.bound != uid:
                self._vault.remove(group, grant.handle)

    def _in(self, group: str | None) -> builtins.list[FileGrant]:
        return [FileGrant(**entry) for entry in self._vault.entries(group)]

    def _checked(self, path: str | os.PathLike[str]) -> Path:
        real = Path(path).expanduser().resolve()
        if not os.fspath(path) or not (real.is_file() or real.is_dir()):
            problem = "is not a file or a folder"
        elif any(map(real.is_relative_to, self.hidden())):
            problem = "is Plugbay's home or key, which no grant exposes"
        elif real.parts[1:2] in (("proc",), ("sys",), ("dev",), ()):
            problem = "holds the system's own files"
        elif encodable(real) != str(real):
            problem = "has a name that is not UTF-8"
        else:
            return real
        raise PlugbayError("invalid_option", f"{os.fspath(path)!r} {problem}")


def _group(account: str, track: str | None, conversation: str | None) -> str:
    return account if conversation is None else f"{account}\n{track}\n{conversation}"

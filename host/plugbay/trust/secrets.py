"""`host.secrets`. Each is set for one package and one account, so a shared name shares nothing."""

import builtins
from typing import NamedTuple

from plugbay.errors import PackageError, PlugbayError
from plugbay.home.home import Home
from plugbay.home.vault import Vault
from plugbay.packages.catalog import Catalog
from plugbay.packages.model import Package
from plugbay.packages.permissions import check_secret_name

# Redacting anything shorter would garble ordinary output, and give the value away by its context.
_SHORTEST, _LONGEST = 6, 32 * 1024


class SecretName(NamedTuple):
    package: str
    name: str
    account: str


class Secrets:
    def __init__(self, home: Home, catalog: Catalog) -> None:
        self._vault = Vault(home, "secret")
        self._catalog = catalog

    def set(self, package: str, name: str, value: str, *, account: str = "default") -> None:
        """It lasts across the package's versions. Only one that is granted `name` can read it."""
        found = self._catalog.find(package)
        if check_secret_name(name) not in (found.permissions | found.granted).secrets:
            message = f"{found.ref} does not ask for the secret {name}"
            hint = f"To give it anyway, first run `plugbay grant {found.ref} secret={name}`."
            raise PackageError("not_granted", message, hint)
        if not isinstance(value, str) or not _is_usable(value):
            message = f"a secret is text of {_SHORTEST} to {_LONGEST:,} characters, with no NUL"
            raise PlugbayError("invalid_option", message)
        entry = found.name, name, account, value
        self._vault.put(*_key(found, account, name), entry)

    def list(self, *, account: str | None = "default") -> builtins.list[SecretName]:
        """Their names. No verb gives a value back."""
        names = (SecretName(*entry[:3]) for entry in self._vault.entries())
        return sorted(name for name in names if account in (None, name.account))

    def remove(self, package: str, name: str, *, account: str = "default") -> bool:
        return self._vault.remove(*_key(self._catalog.find(package), account, name))

    def _granted_to(self, package: Package, account: str) -> dict[str, str]:
        entries = (self._vault.get(*_key(package, account, n)) for n in package.granted.secrets)
        return {entry[1]: entry[3] for entry in entries if entry}

    def _forget(self, removed: builtins.list[Package]) -> None:
        """With a package's last version, or they would pass to the next one of that name."""
        left = set(map(_owner, self._catalog.installed(removed[0].name)))
        for owner in set(map(_owner, removed)) - left:
            self._vault.remove(owner)


def _owner(package: Package) -> str:
    """A package of the same name from another source is somebody else's."""
    return f"{package.name}\n{package.source}\n{package.development}"


def _key(package: Package, account: str, name: str) -> tuple[str, str]:
    return _owner(package), f"{account}\n{name}"


def _is_usable(value: str) -> bool:
    encodable = not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value[: _LONGEST + 1])
    return encodable and _SHORTEST <= len(value) <= _LONGEST

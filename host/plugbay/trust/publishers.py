"""`host.publishers`: whose signatures this home trusts, and whether it needs one."""

from plugbay.errors import PackageError, PlugbayError
from plugbay.home.home import Home
from plugbay.home.vault import Vault
from plugbay.packages.model import Package

_KEYS, _SETTINGS = "keys", "settings"


class Publishers:
    def __init__(self, home: Home, required_here: bool) -> None:
        self._vault = Vault(home, "publisher")
        self._required_here = required_here

    def list(self) -> dict[str, str]:
        """Each name, by its public key."""
        return dict(self._vault.entries(_KEYS))

    def trust(self, name: str, key: str) -> None:
        from plugbay.packages import signatures

        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 128):
            raise PlugbayError("invalid_option", "a publisher's name is 1 to 128 characters")
        key = signatures.checked_public_key(key)
        self._vault.put(_KEYS, key, (key, name))

    def remove(self, name_or_key: str) -> bool:
        keys = [key for key, name in self.list().items() if name_or_key in (key, name)]
        return any([self._vault.remove(_KEYS, key) for key in keys])  # noqa: C419

    @property
    def required(self) -> bool:
        return self._required_here or bool(self._vault.get(_SETTINGS, "required"))

    def require(self, required: bool = True) -> None:
        """For every host on this home: only trusted publishers' packages install or run."""
        self._vault.put(_SETTINGS, "required", required)

    def trusts(self, key: str) -> bool:
        return bool(self._vault.get(_KEYS, key))

    def check(self, package: Package) -> None:
        if not self.required or self.trusts(package.publisher):
            return
        if not package.publisher:
            message = f"{package.name} is not signed, and this host requires a signature"
            raise PackageError("signature_required", message, "Sign it with `plugbay pack --key`.")
        hint = f"If you know that key, run `plugbay publisher trust NAME {package.publisher}`."
        message = f"{package.name} is signed by a publisher that this host does not trust"
        raise PackageError("untrusted_publisher", message, hint)

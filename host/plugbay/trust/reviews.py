"""Which scripts a person has read and let a model run."""

from plugbay.calls import Request
from plugbay.home.home import Home
from plugbay.home.vault import Vault
from plugbay.packages.model import Package


class Reviews:
    """By the package's digest, because a script runs the files around it too."""

    def __init__(self, home: Home) -> None:
        self._vault = Vault(home, "review")

    def has(self, request: Request) -> bool:
        return bool(self._vault.get(*_key(request)))

    def add(self, request: Request) -> None:
        self._vault.put(*_key(request), True)

    def forget(self, package: Package) -> None:
        self._vault.remove(package.digest)


def _key(request: Request) -> tuple[str, str]:
    return request.package or "", f"{request.track}\n{request.account}\n{request.tool}"

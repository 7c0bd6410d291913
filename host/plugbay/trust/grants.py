"""`host.grants`: what each installed package may do."""

import builtins
from collections.abc import Callable
from dataclasses import replace

from plugbay.errors import PackageError
from plugbay.packages.catalog import Catalog
from plugbay.packages.model import Package
from plugbay.packages.permissions import Permissions
from plugbay.trust.reviews import Reviews


class Grants:
    """A grant belongs to one digest, and serves both tracks and every account."""

    def __init__(
        self, catalog: Catalog, reviews: Reviews, retire: Callable[[builtins.list[Package]], None]
    ) -> None:
        self._catalog = catalog
        self._reviews = reviews
        self._retire = retire

    def list(self) -> builtins.list[Package]:
        """The installed versions that have or ask for any. See their `granted`."""
        return [each for each in self._catalog.installed() if each.granted or each.permissions]

    def give(self, ref: str, *names: str, unattended: bool | None = None) -> Package:
        """Grant `names` or, with none, all that it asks for.

        Network and secret grants make every call need approval, unless they are `unattended`.
        """
        named = Permissions.of(*names)

        def given(package: Package) -> Package:
            more = named or (package.permissions if unattended is None else Permissions())
            return package.granting(package.granted | more, unattended)

        return self._catalog.update(self._catalog.find(ref), given)

    def revoke(self, ref: str, *names: str) -> builtins.list[Package]:
        """Take back `names` or, with none, everything. A bare name means every version.

        Calls that hold one of them are ended, in every process.
        """
        named, picked = Permissions.of(*names), self._catalog.find(ref)
        versions = [picked] if "@" in ref else self._catalog.versions(ref)
        if unheld := [
            n for n in named.names() if all(n not in p.granted.names() for p in versions)
        ]:
            held = ", ".join(picked.granted.names()) or "nothing"
            raise PackageError("not_granted", f"{ref} has no grant {unheld[0]}", f"It has: {held}.")

        def revoked(package: Package) -> Package:
            if named:
                return replace(package, granted=package.granted - named)
            self._reviews.forget(package)
            return replace(package, granted=Permissions(), unattended=False)

        changed = [self._catalog.update(package, revoked) for package in versions]
        self._retire(changed)
        return changed

"""How a package that is being installed stands to the installed ones of the same name."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from plugbay.errors import PackageError
from plugbay.packages.catalog import Catalog, version_conflict
from plugbay.packages.model import Package


@dataclass(frozen=True)
class History:
    earlier: Package | None  # An install of the same content.
    previous: Package | None  # That, or else the version that this one updates.


def trace(
    package: Package, catalog: Catalog, trusts: Callable[[str], bool]
) -> tuple[Package, History]:
    """The package with its publisher, lineage and first source, and what came before it."""
    others = namesakes(package, catalog)
    earlier = _earlier_install(package, others)
    package = _signed_as(package, earlier, trusts)
    check_same_publisher(package, others)
    if previous := earlier or _updated_by(package, others):
        return _continuing(package, previous), History(earlier, previous)
    return _starting(package, others), History(None, None)


def namesakes(package: Package, catalog: Catalog) -> list[Package]:
    return [] if package.development else catalog.installed(package.name)


def check_same_publisher(package: Package, others: list[Package]) -> None:
    for other in others:
        if other.publisher and other.publisher != package.publisher:
            signer = f"by {package.publisher}" if package.publisher else "by nobody"
            message = f"{other.ref} is signed by {other.publisher}, and this one {signer}"
            hint = f"If its publisher really changed, first run `plugbay remove {other.name}`."
            raise PackageError("publisher_changed", message, hint)


def _earlier_install(package: Package, others: list[Package]) -> Package | None:
    for other in others:
        if other.digest == package.digest:
            return other
        if package.version is not None and other.version == package.version:
            raise version_conflict(package)
    return None


def _signed_as(package: Package, earlier: Package | None, trusts: Callable[[str], bool]) -> Package:
    """Anyone can sign the same content, and would then own its updates and their grants."""
    if not earlier or (package.publisher and earlier.publisher):
        return package
    if package.publisher and not trusts(package.publisher):
        note = "it was installed unsigned, so a signature by an untrusted key is ignored"
        return replace(package, publisher="").noting(note)
    return replace(package, publisher=package.publisher or earlier.publisher)


def _updated_by(package: Package, others: list[Package]) -> Package | None:
    """The last version, if this one comes from the same publisher or the same place."""
    for other in reversed(others):
        if other.publisher or package.source in (other.source, *other.other_sources):
            return other
    return None


def _continuing(package: Package, previous: Package) -> Package:
    """Its secrets go by its first source."""
    first, *later = dict.fromkeys((previous.source, *previous.other_sources, package.source))
    return replace(package, lineage=previous.lineage, source=first, other_sources=tuple(later))


def _starting(package: Package, others: list[Package]) -> Package:
    """Versions share a store. With no version, only updates from the same source do."""
    if package.development or not package.version:
        mark = hashlib.sha256(package.source.encode()).hexdigest()[:12]
        lineage = f"{package.name}{'@' if package.development else '+'}{mark}"
    else:
        lineage = next((each.lineage for each in reversed(others) if each.version), package.name)
    if kin := [other for other in others if other.lineage == lineage]:
        package = package.noting(
            f"it takes the name, store and PLUGIN_DATA of {kin[-1].ref}, from another source"
        )
    return replace(package, lineage=lineage)

"""Locking each set of requirements in a package once, and building the environments.

What the manifest or the person asks for must resolve. A requirements file that does not becomes a
note, so that one skill's trouble does not keep the others out.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from plugbay.errors import PackageError
from plugbay.packages import environments
from plugbay.packages.environments import Unbuilt
from plugbay.packages.model import Package
from plugbay.packages.shelf import Shelf, Shelved

# Some collections ask for gigabytes of libraries, most of them for scripts that never run.
_BUILT_AT_INSTALL = 60  # distributions


def lock(
    package: Package,
    earlier: Package | None,
    root: Path,
    scratch: Path,
    build_wheel: Callable[[Unbuilt], Path],
) -> Package:
    known: dict[tuple[str, ...], str | PackageError] = {}
    if earlier:
        known = {earlier.requirements(place): lock for place, lock in earlier.locks.items()}
    if package.requirements("") not in known:
        known[package.requirements("")] = environments.resolve(
            package, "", root, scratch, build_wheel
        )

    def attempt(place: str) -> str | PackageError:
        try:
            return environments.resolve(package, place, root, scratch, build_wheel)
        except PackageError as error:
            return error

    new = {package.requirements(place): place for place in package.needs}
    new = {requirements: place for requirements, place in new.items() if requirements not in known}
    with ThreadPoolExecutor(4) as threads:
        known.update(zip(new, threads.map(attempt, new.values()), strict=True))
    results = {place: known[package.requirements(place)] for place in ("", *package.needs)}
    locks = {place: lock for place, lock in results.items() if isinstance(lock, str)}
    notes = [_note(place, error) for place, error in results.items() if not isinstance(error, str)]
    return replace(package, locks=locks, notes=(*package.notes, *notes))


@contextlib.contextmanager
def built(shelf: Shelf, package: Package) -> Iterator[Package]:
    """Build the smallest environments now, and hold them. The rest are built at first use."""
    sizes = {place: len(environments.pinned(lock)) for place, lock in package.locks.items()}
    budget, done, notes = _BUILT_AT_INSTALL, set(), []
    with contextlib.ExitStack() as holds:
        for place in sorted(sizes, key=sizes.__getitem__):
            if package.locks[place] in done or (not place and "." in sizes):
                continue
            if sizes[place] > budget and place not in ("", "."):
                notes.append(f"{place}: its {sizes[place]} libraries are installed at first use")
                continue
            shelved = Shelved(shelf, package, place or ".")
            holds.callback(shelved.release)
            try:
                shelved.build()
            except PackageError as error:
                if not place:
                    raise
                notes.append(_note(place, error))
            budget -= sizes[place]
            done.add(package.locks[place])
        yield replace(package, notes=(*package.notes, *notes))


def _note(place: str, error: PackageError) -> str:
    where = "" if place == "." else f"{place}: "
    return f"{where}its requirements are not installed: {' '.join(error.message.split())[:600]}"

"""Installed skills: what a name refers to, and reading their files."""

import functools
import os
import posixpath
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from plugbay.errors import PackageError
from plugbay.packages.catalog import Catalog
from plugbay.packages.model import Package, Skill
from plugbay.packages.shelf import Shelf, Shelved
from plugbay.packages.tree import Tree


class InstalledSkill:
    """A skill in the store. `ref` names exactly this one. Its files are read on demand."""

    def __init__(self, shelf: Shelf, package: Package, skill: Skill, ref: str) -> None:
        self.name = skill.name
        self.description = skill.description
        self.folder = skill.folder
        self.package = package
        self.ref = ref
        self._shelf = shelf
        self._skill = skill

    @property
    def instructions(self) -> str:
        """Its SKILL.md, without the front matter."""
        text = self.read_bytes(self._skill.file)[self._skill.offset :]
        return text.decode(errors="replace").strip()

    @property
    def resources(self) -> list[str]:
        """Its other files, scripts included, by their paths in its folder."""
        return sorted(Tree(self._stored.root / self.folder).files.keys() - {self._skill.file})

    @property
    def notes(self) -> list[str]:
        prefix = "" if self.folder == "." else f"{self.folder}/"
        return [note for note in self.package.notes if note.startswith(prefix)]

    def read_bytes(self, resource: str) -> bytes:
        return self.path(resource).read_bytes()

    def read_text(self, resource: str, encoding: str = "utf-8") -> str:
        return self.path(resource).read_text(encoding)

    def path(self, resource: str) -> Path:
        """Where a file lies in the store. `..` may lead to the rest of the package."""
        inside = within_package(self.folder, resource)
        if inside is None or not os.path.isfile(self._stored.root / inside):
            message = f"the skill {self.name} has no file {resource!r}"
            raise PackageError("unknown_resource", message, choices(resource, self.resources))
        return self._stored.root / inside

    @functools.cached_property
    def _stored(self) -> Shelved:
        shelved = Shelved(self._shelf, self.package)
        shelved.check()
        return shelved

    def __repr__(self) -> str:
        return f"InstalledSkill({self.ref!r})"


def within_package(folder: str, path: str) -> str | None:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return None if f"{joined}/".startswith(("/", "../")) else joined


def choices(wanted: str, known: list[str]) -> str:
    import difflib

    same_name = [each for each in known if each.endswith(f"/{wanted.rpartition('/')[2]}")]
    if close := same_name or difflib.get_close_matches(wanted, known, 1, 0.8):
        return f"Did you mean {close[0]}?"
    more = f" and {len(known) - 20} more" if len(known) > 20 else ""
    return f"It has: {', '.join(known[:20]) or 'none'}{more}."


def current(catalog: Catalog) -> list[InstalledSkill]:
    return _skills(catalog.shelf, _latest(catalog.installed()))


def find(catalog: Catalog, ref: str) -> InstalledSkill:
    """`SKILL`, `PACKAGE[@VERSION]/SKILL`, or `PACKAGE[@VERSION]` if it has only one."""
    first, _, name = ref.partition("/")
    if "@" in first:
        packages = [catalog.find(first)]
    else:
        packages = _latest(catalog.installed(first) if name else catalog.with_skill(first))
    among = _skills(catalog.shelf, packages)
    found = _matching(among, name or first.partition("@")[0])
    if not found and not name:
        among = _skills(catalog.shelf, _latest(catalog.installed(first))) or among
        found = [s for s in among if len(s.package.skills) == 1 and _is_of(s, first)]
    if len(found) > 1:
        listed = "; ".join(f"{skill.ref} (from {skill.package.source})" for skill in found)
        message = f"{len(found)} skills are called {ref}"
        raise PackageError("ambiguous_skill", message, f"Name one of: {listed}.")
    if not found:
        raise PackageError("unknown_skill", f"there is no skill {ref}", _hint(catalog, ref, among))
    return found[0]


def _is_of(skill: InstalledSkill, package_ref: str) -> bool:
    return skill.package.name == package_ref.partition("@")[0]


def _hint(catalog: Catalog, ref: str, among: list[InstalledSkill]) -> str:
    import difflib

    first, _, name = ref.partition("/")
    if own := [skill.name for skill in among if _is_of(skill, first)]:
        return choices(name or first, own)
    if close := difflib.get_close_matches(name or first, catalog.skill_names(), 1):
        if not catalog.with_skill(close[0]):
            return (
                f"{close[0]} has only been used from its folder. Give its path, such as "
                f"./{close[0]}, or install it with `plugbay install PATH`."
            )
        if close[0] != ref:
            return f"Did you mean {close[0]}?"
    return "`plugbay skills` lists them, and `plugbay install PATH` adds to them."


def _matching(skills: list[InstalledSkill], name: str) -> list[InstalledSkill]:
    return (
        [skill for skill in skills if skill.name == name]
        or [skill for skill in skills if name.casefold() in skill._skill.names()]
        or [skill for skill in skills if skill.folder == posixpath.normpath(name)]
    )


def _latest(packages: Iterable[Package]) -> list[Package]:
    return list({package.lineage: package for package in packages}.values())


def _skills(shelf: Shelf, packages: list[Package]) -> list[InstalledSkill]:
    found = []
    for package in packages:
        uses = Counter(skill.name for skill in package.skills)
        for skill in package.skills:
            name = skill.name if uses[skill.name] == 1 else f"./{skill.folder}"
            ref = package.ref if len(package.skills) == 1 else f"{package.ref}/{name}"
            found.append(InstalledSkill(shelf, package, skill, ref))
    return found

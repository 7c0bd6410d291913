"""Snapshotting a call's input documents, or the files and folders of a script's workspace."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from plugbay.calls import Document, Ended
from plugbay.dispatch.inputs import check_document_limits
from plugbay.dispatch.workspace import FOLDER_MODE
from plugbay.journal.spool import DocumentWriter, Spool
from plugbay_abi import limits
from plugbay_abi.names import document_name_problem

DocumentSource = str | os.PathLike[str] | Document | tuple[str, bytes]


class Input(NamedTuple):
    name: str
    size: int
    chunks: Iterable[bytes]
    media_type: str | None = None
    traits: dict[str, Any] | None = None  # More fields of a Document, which only scripts see.


class Placing(NamedTuple):
    """What decides where files land in a workspace."""

    args: list[str]
    hidden: tuple[Path, ...]


def snapshot(
    sources: Iterable[DocumentSource], spool: Spool, placing: Placing | None
) -> tuple[Document, ...]:
    """Seal the documents into the journal, a chunk at a time."""
    documents, size = [], 0
    with reading():
        for name, _, chunks, media_type, traits in opened(sources, placing):
            writer = DocumentWriter(spool, name, media_type)
            for chunk in chunks:
                size += len(chunk)  # A file can grow while it is read.
                check_document_limits(0, size)
                writer.write(chunk)
            documents.append(writer.finish(**traits or {}))
    return tuple(documents)


def opened(sources: Iterable[DocumentSource], placing: Placing | None) -> list[Input]:
    """Named and within the limits, but not yet read."""
    if isinstance(sources, str | os.PathLike | Document):
        option = "files" if placing else "documents"
        raise Ended("invalid_document", f"{option} must be a list", f"Write {option}=[path].")
    found = _for_workspace(sources, placing) if placing else map(_open, sources)
    inputs = list(itertools.islice(found, limits.DOCUMENTS + 1))
    check_document_limits(len(inputs), sum(each.size for each in inputs))
    for each in inputs:
        if problem := document_name_problem(each.name):
            raise Ended("invalid_document", problem, "Rename it, or pass (name, bytes).")
    return inputs


@contextlib.contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot read {error.filename!r}: {error.strerror}"
        raise Ended("invalid_document", message) from None


def _open(source: DocumentSource) -> Input:
    match source:
        case Document():
            return Input(source.name, source.size, source.chunks(), source.media_type)
        case (str(name), bytes(content)):
            return Input(name, len(content), [content])
        case str() | os.PathLike():
            path = Path(source)
            if not path.is_file():
                problem = "is not a regular file" if path.exists() else "does not exist"
                raise Ended("invalid_document", f"{str(path)!r} {problem}")
            return Input(path.name, path.stat().st_size, _chunks(str(path)))
    message = f"a document is a path, a Document or (name, bytes), not {source!r:.60}"
    raise Ended("invalid_document", message)


def _chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(partial(file.read, limits.CHUNK_BYTES), b"")


def _for_workspace(sources: Iterable[DocumentSource], placing: Placing) -> Iterable[Input]:
    """A receipt's document takes the place of an earlier file, as it did in its own workspace."""
    placed: dict[str, Input] = {}
    newer = set()
    for source in sources:
        for each in _expanded(source, placing):
            if isinstance(source, Document):
                newer.add(each.name)
            elif each.name in placed:
                raise _collision(each.name)
            placed[each.name] = each
            check_document_limits(len(placed), 0)
    for name in list(placed):
        above = name
        while name in placed and (above := above.rpartition("/")[0]):
            if above in placed and (placed[above].traits or {}).get("kind") != "folder":
                if (above in newer) == (name in newer):
                    raise _collision(above)
                del placed[name if above in newer else above]
    return placed.values()


def _expanded(source: DocumentSource, placing: Placing) -> Iterable[Input]:
    if isinstance(source, Document):
        mode = 0o644 if source.mode is None else source.mode
        traits = {"mode": mode, "kind": source.kind, "modified_ns": source.modified_ns}
        return [_open(source)._replace(traits=traits)]
    if not isinstance(source, str | os.PathLike):
        return [_open(source)._replace(traits={"mode": 0o644})]
    if not os.fspath(source) or not os.path.exists(source):
        raise Ended("invalid_document", f"{os.fspath(source)!r} does not exist")
    if not os.path.isfile(source) and not os.path.isdir(source):
        raise Ended("invalid_document", f"{os.fspath(source)!r} is not a regular file or a folder")
    real = Path(source).resolve()
    if any(map(real.is_relative_to, placing.hidden)) and not _is_in_store(real, placing.hidden):
        message = f"{os.fspath(source)!r} is Plugbay's home or key, which no script may read"
        raise Ended("invalid_document", message)
    hidden = set(map(str, placing.hidden))
    return _walk(str(real), _name_of(os.fspath(source), placing.args), hidden)


def _is_in_store(path: Path, hidden: tuple[Path, ...]) -> bool:
    return hidden[0] / "packages" in path.parents


def _name_of(path: str, args: list[str]) -> str:
    """Its own name or, where an argument spells out a relative path to it, that path."""
    relative = os.path.normpath(path)
    if relative == "." or path.endswith("/."):
        return ""
    if "/" in relative and not relative.startswith(("/", "../")):
        for spelling in (s for arg in args for s in (arg, arg.partition("=")[2]) if s):
            spelt = os.path.normpath(spelling)
            if f"{spelt}/".startswith(f"{relative}/") or relative.startswith(f"{spelt}/"):
                return relative
    return os.path.basename(os.path.abspath(path))


def _walk(path: str, name: str, hidden: set[str]) -> Iterator[Input]:
    """A link stays a link, so nothing outside a folder is read through one."""
    pending = [(path, name)]
    while pending:
        path, name = pending.pop()
        info = os.lstat(path)
        traits = {"mode": info.st_mode & 0o777, "modified_ns": info.st_mtime_ns}
        if stat.S_ISREG(info.st_mode):
            yield Input(name, info.st_size, _chunks(path), None, traits)
        elif stat.S_ISLNK(info.st_mode):
            yield Input(name, 0, [os.readlink(os.fsencode(path))], None, traits | {"kind": "link"})
        elif stat.S_ISDIR(info.st_mode):
            inside = [(os.path.join(path, n), os.path.join(name, n)) for n in os.listdir(path)]
            inside = [each for each in inside if each[0] not in hidden and _is_copied(each[0])]
            pending += sorted(inside, reverse=True)
            if name and (not inside or traits["mode"] != FOLDER_MODE):
                yield Input(name, 0, (), None, traits | {"kind": "folder"})
        else:
            raise Ended("invalid_document", f"{path!r} is not a regular file or a folder")


def _is_copied(path: str) -> bool:
    """A socket, such as git's file monitor leaves in .git, holds nothing."""
    return not stat.S_ISSOCK(os.lstat(path).st_mode)


def _collision(name: str) -> Ended:
    message = f"two of the files would both be {name!r} in the workspace"
    return Ended("invalid_document", message, "Pass a folder that holds both, or (name, bytes).")

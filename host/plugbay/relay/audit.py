"""An exported audit: JSON lines, with one more wherever its chain is broken."""

from collections.abc import Iterable, Iterator

from plugbay.errors import JournalError

BROKEN = b'{"action":"audit.broken"}\n'


def checked(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """All of it, and only then the error, so that one lost entry does not hide the later ones."""
    is_broken, tail = False, b""
    for chunk in chunks:
        is_broken = is_broken or BROKEN in tail + chunk
        tail = (tail + chunk)[-len(BROKEN) :]
        yield chunk
    if is_broken:
        message = "entries of the audit were removed or altered, at each `audit.broken` line"
        raise JournalError("journal_damaged", message, "Compare it with a backup or an export.")

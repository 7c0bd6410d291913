"""A browser's text box ends every line with LF. This gives each line its own end back."""

import difflib

from plugbay_plugins.files import comparing, texts


def with_line_ends(typed: str, was: str) -> str:
    """A new line ends as the file's first does."""
    usual, (old, old_ends), (new, new_ends) = texts.line_end(was), _split(was), _split(typed)
    ends = [usual] * len(new)
    if set(old_ends) - {usual, ""}:
        for at, origin in _origins(old, new).items():
            ends[at] = old_ends[origin] or usual
    for at in range(1, len(new)):
        if (ends[at - 1], new[at], ends[at]) == ("\r", "", "\n"):  # It would be read as one end.
            ends[at] = "\r"
    return "".join(line + (has and end) for line, has, end in zip(new, new_ends, ends, strict=True))


def _split(text: str) -> tuple[list[str], list[str]]:
    whole = texts.lines(text)
    bare = [line.rstrip("\r\n") for line in whole]
    return bare, [line[len(start) :] for line, start in zip(whole, bare, strict=True)]


def _origins(old: list[str], new: list[str]) -> dict[int, int]:
    """For each line that was kept or edited, which it was."""
    head, stop, lines = comparing.middle(old, new)
    origins = {at: at for at in range(head)}
    origins.update(enumerate(range(stop, len(old)), head + len(lines)))
    # Among very many lines, those that repeat often are matched only in passing.
    is_long = len(lines) > comparing.MOST_COMPARED
    matcher = difflib.SequenceMatcher(None, old[head:stop], lines, autojunk=is_long)
    for _, *span in matcher.get_opcodes():
        old_start, old_end, start, end = (head + int(each) for each in span)
        origins.update(zip(range(start, end), range(old_start, old_end), strict=False))
    return origins

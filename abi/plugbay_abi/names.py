"""What a document may be called."""


def document_name_problem(name: object) -> str | None:
    """Why `name` cannot safely be joined to a folder, or None if it can."""
    if not isinstance(name, str) or not name.strip():
        return f"a document's name is a string with text in it, not {name!r}"
    if any(c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in name):
        return f"the document name {name!r} has a control character"
    parts = name.split("/")
    if "\\" in name or any(part in ("", ".", "..") for part in parts):
        return f"the document name {name!r} is not a relative path such as out/report.xlsx"
    if len(name.encode()) > 1024 or any(len(part.encode()) > 255 for part in parts):
        return f"the document name {name[:40]!r}… is too long"
    return None

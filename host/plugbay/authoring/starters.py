"""What `plugbay new` writes."""

import re
from pathlib import Path
from string import Template

from plugbay import PlugbayError

_PACKAGE = {
    "plugin.json": """\
{
  "$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json",
  "name": "$name",
  "version": "0.1.0",
  "description": "Counts words.",
  "extensions": {
    "dev.plugbay": {
      "abi": 1,
      "dependencies": [],
      "tools": {
        "count": {"entry": "tools:count"}
      }
    }
  }
}
""",
    "tools.py": '''\
from collections import Counter
from typing import Annotated

from plugbay_abi import Keywords, ToolError


def count(text: str, top: Annotated[int, Keywords(minimum=1)] = 10) -> dict[str, int]:
    """The most common words of a text, with their counts."""
    words = text.casefold().split()
    if not words:
        raise ToolError("the text has no words", code="no_words")
    return dict(Counter(words).most_common(int(top)))
''',
    "cases/count.json": """\
{
  "tool": "count",
  "arguments": {"text": "To be or not to be", "top": 2},
  "expect": {"value": {"to": 2, "be": 2}}
}
""",
    "tests/test_tools.py": """\
def test_an_empty_text_is_an_error(plugbay):
    assert plugbay.call("count", {"text": " "}).error.code == "no_words"


def test_case_does_not_matter(plugbay):
    assert plugbay.call("count", {"text": "Ha ha"}).result() == {"ha": 2}
""",
}
_SKILL = {
    "SKILL.md": """\
---
name: "$name"
description: Count the words in text files. Use it when someone asks how long a text is.
---

# Counting words

Run the script with one or more files. It prints each file's count.

```sh
python scripts/count.py notes.txt
```
""",
    "scripts/count.py": """\
# /// script
# dependencies = []
# ///
import argparse
from pathlib import Path

parser = argparse.ArgumentParser(description="Count the words in text files.")
parser.add_argument("files", nargs="+", type=Path)
for file in parser.parse_args().files:
    print(len(file.read_text().split()), file)
""",
    "cases/count.json": """\
{
  "script": "scripts/count.py",
  "args": ["notes.txt"],
  "documents": [{"name": "notes.txt", "text": "To be or not to be"}],
  "expect": {"stdout": "6 notes.txt\\n"}
}
""",
    "tests/test_scripts.py": """\
def test_it_needs_a_file(plugbay):
    receipt = plugbay.run("scripts/count.py")
    assert receipt.exit_code == 2
    assert b"usage" in receipt.stderr
""",
}


def write(folder: Path, is_skill: bool) -> list[Path]:
    name = folder.resolve().name
    if len(name) > 64 or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        message = f"the folder's name, {name!r}, will be the package's"
        hint = "Use up to 64 lower-case letters and digits, with single hyphens between."
        raise PlugbayError("invalid_option", message, hint)
    if name in ("plugbay", "files"):
        raise PlugbayError("invalid_option", f"{name} is the name of built-in tools")
    if folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise PlugbayError("invalid_option", f"{folder} is not empty", "Name a new folder.")
    files = {folder / path: text for path, text in (_SKILL if is_skill else _PACKAGE).items()}
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(text).safe_substitute(name=name))
    return list(files)

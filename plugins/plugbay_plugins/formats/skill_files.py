"""SKILL.md, as in the Agent Skills specification and as people really write it."""

import codecs
import re
from pathlib import Path

import yaml

from plugbay import Skill

_MAX_FRONT_MATTER_BYTES = 64 * 1024
_MAX_BRACKETS = 16
_FRONT_MATTER = re.compile(rb"\s*---[ \t]*\r?\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)", re.M | re.S)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(?:[|>][+-]?[ \t]*$)?(.*(?:\n[ \t]+.*|\n(?=\n))*)", re.M)
_NAME = re.compile(r"(?!.*--)[^\W_](?:(?:[^\W_]|-)*[^\W_])?")
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_TEXT_FIELDS = (*_LONGEST, "license", "allowed-tools")
_STRING = "tag:yaml.org,2002:str"

_Fields = dict[str, yaml.Node]


class _ShallowLoader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, TokenClass: type) -> None:
        """The scanner looks at every open bracket again for each token."""
        if self.flow_level == _MAX_BRACKETS:
            raise yaml.MarkedYAMLError(problem=f"it nests over {_MAX_BRACKETS} brackets")
        super().fetch_flow_collection_start(TokenClass)


def read(file: Path, root: Path) -> tuple[Skill | None, list[str]]:
    """The skill, or None if the file has no front matter, and its departures from the rules."""
    with file.open("rb") as stream:
        start = stream.read(_MAX_FRONT_MATTER_BYTES)
    skipped = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    start = re.sub(rb"\r(?!\n)", b"\n", start)
    if not (found := _FRONT_MATTER.match(start, skipped)):
        return None, ["it does not start with YAML front matter (up to 64 KiB, between --- lines)"]
    fields, notes = _parse(found[1].decode(errors="replace").replace("\r\n", "\n"))
    name, description = _text(fields, "name"), _text(fields, "description")
    notes += _departures(fields, name, description, file)
    if b"\r\n" in found[0]:
        notes.append("its lines end in CRLF")
    if not name or len(name) > 128 or not name.isprintable() or re.search("[/@]", name):
        name = file.parent.name.replace("@", "-")
    folder = file.parent.relative_to(root).as_posix()
    return Skill(name, description, folder, file.name, found.end()), notes


def _parse(text: str) -> tuple[_Fields, list[str]]:
    # Nodes, not values: no alias is expanded, and `version: 1.10` keeps its spelling.
    try:
        top = yaml.compose(text, Loader=_ShallowLoader)
        if isinstance(top, yaml.MappingNode):
            return {k.value: v for k, v in top.value if isinstance(k, yaml.ScalarNode)}, []
        problem = "it is not a mapping"
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        problem = getattr(error, "problem", None) or "it cannot be parsed"
    lines = {key: " ".join(value.split()) for key, value in _FIELD.findall(text)}
    fields: _Fields = {key: yaml.ScalarNode(_STRING, _unquoted(v)) for key, v in lines.items()}
    fields.pop("metadata", None)
    return fields, [f"its front matter is not valid YAML ({problem}), so it was read line by line"]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _text(fields: _Fields, key: str) -> str:
    node = fields.get(key)
    parts = node.value if isinstance(node, yaml.SequenceNode) else [node]
    # An alias is the same node again, and would multiply its text.
    words = [part.value for part in dict.fromkeys(parts[:100]) if isinstance(part, yaml.ScalarNode)]
    return ", ".join(words).strip().encode(errors="replace").decode()


def _departures(fields: _Fields, name: str, description: str, file: Path) -> list[str]:
    notes = [] if file.name == "SKILL.md" else ["it should be called SKILL.md"]
    if not name:
        notes.append("it has no name, so its folder's is used")
    elif not _NAME.fullmatch(name) or name != name.lower():
        notes.append(f"the name {name[:80]!r} is not lower-case words with hyphens between")
    elif name != file.parent.name:
        notes.append(f"the name {name[:80]!r} is not its folder's")
    if not description:
        notes.append("it has no description")
    for key in _TEXT_FIELDS:
        if key in fields and fields[key].tag != _STRING and _text(fields, key):
            notes.append(f"{key} is not a string")
        if key in _LONGEST and len(_text(fields, key)) > _LONGEST[key]:
            notes.append(f"{key} is over {_LONGEST[key]} characters")
    if "compatibility" in fields and not _text(fields, "compatibility"):
        notes.append("compatibility is empty")
    if "metadata" in fields and not _maps_strings(fields["metadata"]):
        notes.append("metadata does not map strings to strings")
    if unknown := [key for key in fields if key not in (*_TEXT_FIELDS, "metadata")]:
        notes.append(f"unknown keys are ignored: {', '.join(map(ascii, unknown))[:200]}")
    return notes


def _maps_strings(node: yaml.Node) -> bool:
    pairs = node.value if isinstance(node, yaml.MappingNode) else None
    return pairs is not None and all(part.tag == _STRING for pair in pairs for part in pair)

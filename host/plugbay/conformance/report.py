"""The results, as JSON and as JUnit XML."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree import ElementTree

import orjson

from plugbay import visible


class Result(NamedTuple):
    group: str
    name: str
    verdict: str  # passed, failed, varies or skipped
    details: tuple[str, ...] = ()
    call: dict[str, Any] | None = None  # A generated call, if there is something to say of it.

    def lines(self) -> list[str]:
        case = {k: v for k, v in (self.call or {}).items() if k != "timeout"}
        return [*self.details, *[f"as a case: {orjson.dumps(case).decode()}"] * bool(case)]


@dataclass(frozen=True)
class Report:
    package: str
    hosts: tuple[str, ...]
    seed: int
    results: list[Result]

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.verdict for result in self.results)

    @property
    def passed(self) -> bool:
        return not self.counts["failed"]

    def to_json(self) -> dict[str, Any]:
        results = [result._asdict() for result in self.results]
        return vars(self) | {"passed": self.passed, "counts": dict(self.counts), "results": results}

    def to_junit(self) -> bytes:
        counts = {"tests": len(self.results), "failures": self.counts["failed"], "errors": 0}
        counts["skipped"] = self.counts["varies"] + self.counts["skipped"]
        top = ElementTree.Element("testsuites")
        suite = _add(top, "testsuite", name=f"{self.package}, seed {self.seed}", **counts)
        for result in self.results:
            case = _add(suite, "testcase", classname=result.group, name=result.name)
            if result.details:
                tag = {"failed": "failure", "passed": "system-out"}.get(result.verdict, "skipped")
                said = {} if result.verdict == "passed" else {"message": result.details[0]}
                _add(case, tag, **said).text = _printable("\n".join(result.lines()))
        return bytes(ElementTree.tostring(top, "utf-8", xml_declaration=True))


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(
        parent, tag, {k: _printable(str(v)) for k, v in attributes.items()}
    )


def _printable(text: str) -> str:
    """XML cannot hold control characters, or these two."""
    return visible(text).translate({0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"})

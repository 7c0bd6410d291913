"""What is run on both hosts: the package's cases, and inputs made from its schemas."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from plugbay import SchemaError
from plugbay.authoring import cases
from plugbay.authoring.cases import Json, Step
from plugbay.authoring.playing import Played, Stage
from plugbay.conformance.generating import Generator

_TIMEOUT_S, _MOST_VIEWS = 10, 5


class Trial(NamedTuple):
    group: str
    name: str
    steps: list[Step]
    seed: str | None = None  # For the answers to its views, if they are not scripted.

    def play(self, stage: Stage) -> list[Played]:
        stage, views = stage.fresh(), iter(range(_MOST_VIEWS))

        def answer(view: Json) -> Json | None:
            try:
                return Generator(view["schema"], f"{self.seed}/{next(views)}").valid()
            except (StopIteration, SchemaError):
                return None

        return [stage.play(step, answer if self.seed else None) for step in self.steps]


def from_cases(root: Path, tools: Json) -> list[Trial]:
    names = {file: str(file.relative_to(root).with_suffix("")) for file in cases.files(root)}
    return [
        Trial("cases", name.removeprefix(f"{cases.FOLDER}/"), cases.load(file, root, tools))
        for file, name in names.items()
    ]


def generated(name: str, tool: Json, seed: int, count: int) -> Iterator[Trial]:
    """Up to `count` different valid calls, and as many invalid ones."""
    arguments = Generator(tool["input"] or True, f"{seed}/{name}")
    records = (
        None if tool["records"] is None else Generator(tool["records"], f"{seed}/{name}/records")
    )
    calls: dict[str, list[tuple[Json, Json]]] = {"valid": [], "invalid": []}

    def add(kind: str, params: Json, expect: Json) -> None:
        if len(calls[kind]) < count and (params, expect) not in calls[kind]:
            calls[kind].append((params, expect))

    for number in range(3 * count):
        if (given := arguments.valid()) is None:
            break
        rows = [
            row for _ in range((number + 1) % 4) if records and (row := records.valid()) is not None
        ]
        params = {"arguments": given} | ({"records": rows} if records else {})
        add("valid", params, {})
        if (wrong := arguments.invalid(given)) is not None:
            add("invalid", params | {"arguments": wrong}, _refusal("invalid_arguments"))
        if records and rows and (wrong := records.invalid(rows[-1])) is not None:
            add("invalid", params | {"records": [*rows[:-1], wrong]}, _refusal("invalid_records"))
    for kind, listed in calls.items():
        for number, (params, expect) in enumerate(listed, 1):
            step = Step({"tool": name, "timeout": _TIMEOUT_S} | params, expect)
            yield Trial(f"tool {name}", f"{kind} {number}", [step], f"{seed}/{name}/{number}")


def _refusal(code: str) -> Json:
    return {"status": "failed", "error": code, "store": {}}

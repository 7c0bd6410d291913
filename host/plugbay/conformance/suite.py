import base64
import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from plugbay import Host, HostUnderTest, PlugbayError
from plugbay.authoring.cases import Json
from plugbay.authoring.playing import Stage
from plugbay.conformance import rules, trials
from plugbay.conformance.judging import Judge
from plugbay.conformance.report import Report, Result
from plugbay.home.home import TRACKS
from plugbay.hooks import load_providers
from plugbay.packages import sources
from plugbay_abi import folders

_REFERENCE = "plugbay"


def conform(
    package: str | os.PathLike[str],
    hosts: Sequence[str] = (),
    *,
    seed: int = 0,
    examples: int = 20,
    providers: Iterable[object] = (),
    on_result: Callable[[Result], None] | None = None,
) -> Report:
    """Run a folder or archive on the first host's local track and the second's cloud track.

    Plugbay stands in for each host that is not named, the first before the second.
    """
    if isinstance(hosts, str) or len(hosts) > 2:
        raise PlugbayError("invalid_option", "hosts is a list of up to two names")
    names = (_REFERENCE, _REFERENCE, *hosts)[-2:]
    hook = load_providers(providers, True).hook.plugbay_host_under_test
    with contextlib.ExitStack() as stack:
        stack.callback(folders.remove, folder := Path(tempfile.mkdtemp(prefix="plugbay-")))
        with Host(folder / "packer", key_file=folder / "key") as packer:
            archive, packed = packer.pack(package, folder / "package.zip")
            probe = packer.pack(Path(__file__).with_name("probe"), folder / "probe.zip").path
        opened = {
            f"{name} ({track})": stack.enter_context(_open(hook, name, folder / track))
            for name, track in zip(names, TRACKS, strict=True)
        }
        threads = stack.enter_context(ThreadPoolExecutor(2))
        (folder / "unpacked").mkdir()
        root = sources.obtain(archive, folder / "unpacked").folder

        def another(number: int) -> Stage:
            host = stack.enter_context(_open(hook, names[0], folder / f"spare-{number}"))
            return Stage.install(host, _source(archive))

        results = []
        for result in _results(opened, root, archive, probe, threads, another, seed, examples):
            results.append(result)
            if on_result:
                on_result(result)
        return Report(packed.ref, tuple(opened), seed, results)


def _open(hook: Any, name: str, folder: Path) -> contextlib.AbstractContextManager[HostUnderTest]:
    folder.mkdir()
    if (host := hook(name=name, folder=folder)) is None:
        hint = (
            "Use plugbay, server:URL, bridge:COMMAND, or a name that an installed provider knows."
        )
        raise PlugbayError("invalid_option", f"there is no host {name!r}", hint)
    return contextlib.closing(host)


def _results(
    hosts: dict[str, HostUnderTest],
    root: Path,
    archive: Path,
    probe: Path,
    threads: Executor,
    another: Callable[[int], Stage],
    seed: int,
    examples: int,
) -> Iterator[Result]:
    (first, reference), (second, other) = hosts.items()
    stages = {first: Stage.install(reference, _source(archive))}
    tools = stages[first].package["tools"]
    written = trials.from_cases(root, tools)
    try:
        stages[second] = Stage.install(other, _source(archive), "cloud")
    except PlugbayError as error:
        yield Result("package", "installs", "failed", (f"{second}: {error}",))
        return
    judge = Judge(stages, threads, another)
    yield judge.installs()
    if not written and not tools:
        yield Result(
            "cases", "none", "skipped", ("it has no cases and no tools, so none of it ran",)
        )
    yield from map(judge.judge, written)
    for name, tool in tools.items():
        yield from _generated(judge, name, tool, seed, examples)
    for results in threads.map(lambda name: list(_rules(name, stages[name], probe)), stages):
        yield from results


def _generated(judge: Judge, name: str, tool: Json, seed: int, examples: int) -> Iterator[Result]:
    made, group = list(trials.generated(name, tool, seed, examples)), f"tool {name}"
    yield from map(judge.judge, made)
    if examples and not made:
        why = 'no input that fits its schema was found; give the schema "examples"'
        yield Result(group, "generated", "skipped", (why,))
    elif made and group not in judge.completed:
        why = 'none completed, so little of it was compared; add a case, or schema "examples"'
        yield Result(group, "valid inputs", "skipped", (why,))


def _rules(name: str, stage: Stage, probe: Path) -> Iterator[Result]:
    try:
        stage = Stage.install(stage.host, _source(probe), stage.track)
    except PlugbayError as error:
        yield Result(f"rules of {name}", "the probe installs", "failed", (str(error),))
        return
    for title, rule in rules.RULES.items():
        problem = rules.problem(rule, stage)
        verdict, details = ("failed", (problem,)) if problem else ("passed", ())
        yield Result(f"rules of {name}", title, verdict, details)


def _source(archive: Path) -> Json:
    return {
        "archive": {"name": archive.name, "base64": base64.b64encode(archive.read_bytes()).decode()}
    }

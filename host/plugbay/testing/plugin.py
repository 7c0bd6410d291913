"""What pytest loads: the `plugbay` fixture, and the files in `cases` as tests."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from plugbay import Host, PlugbayError, visible
from plugbay.home.home import TRACKS
from plugbay.testing.bench import Bench

if TYPE_CHECKING:
    from plugbay.authoring.playing import Stage

_WORKSHOP = pytest.StashKey[Any]()  # Imported at first use, so other projects' runs start quickly.
_BENCH = pytest.StashKey[Bench]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("plugbay").addoption
    add("--plugbay-package", metavar="DIR", help="the package (default: the one around each test)")
    add("--plugbay-cov", action="store_true", help="measure the package's coverage, in the workers")
    add("--plugbay-debug", action="store_true", help="step through each tool in pdb (needs -s)")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("plugbay_debug") and config.getoption("capture") != "no":
        raise pytest.UsageError("--plugbay-debug needs -s, so that it can read the terminal")


@pytest.fixture(params=TRACKS)
def plugbay(request: pytest.FixtureRequest) -> Iterator[Bench]:
    """The package under test on a sandboxed host, once for each track."""
    given = request.config.getoption("plugbay_package")
    above, cases = request.path.parents, _cases()
    around = chain(filter(cases.is_package, above), filter(cases.holds_skills, above[:2]))
    root = (request.config.invocation_params.dir / given).resolve() if given else next(around, None)
    if root is None:
        pytest.fail("No package lies around this test. Name one with --plugbay-package.", False)
    bench = request.node.stash[_BENCH] = Bench(*_fresh(request.config, root, request.param))
    yield bench
    bench.close()


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """What a package wrote is kept among its cases, and must never be run as a test."""
    if "cases" not in collection_path.parts or not (home := _cases().owner(collection_path)):
        return None
    if collection_path.is_dir():
        return collection_path == home / "cases" / _cases().DATA or None
    return not _cases().is_case(collection_path, home) or None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    home = _cases().owner(file_path) if "cases" in file_path.parts else None
    if home and _cases().is_case(file_path, home):
        return _CaseFile.from_parent(parent, path=file_path)
    return None


class _CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        return (_Case.from_parent(self, name=track) for track in TRACKS)


class _Case(pytest.Item):
    def runtest(self) -> None:
        from plugbay.authoring import cases, playing

        root = cases.owner(self.path) or self.path.parent
        _, stage = _fresh(self.config, root, self.name)
        if problem := playing.failure(stage, self.path, root):
            pytest.fail(visible(problem), False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        error = excinfo.value
        return (
            visible(str(error))
            if isinstance(error, PlugbayError)
            else super().repr_failure(excinfo)
        )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}[{self.name}]"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, Any]:
    report = yield
    if report.failed and _BENCH in item.stash:
        from plugbay.authoring.playing import evidence

        for receipt in item.stash[_BENCH].receipts[-10:]:
            if said := "\n".join(evidence(receipt.to_json())):
                report.sections.append((f"{receipt.tool}: {receipt.status}", visible(said)))
    return report


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if config.getoption("plugbay_cov") and _WORKSHOP in config.stash:
        terminalreporter.section("coverage inside the workers")
        terminalreporter.write_line(visible(config.stash[_WORKSHOP].coverage()))


def _cases() -> Any:
    from plugbay.authoring import cases

    return cases


def _fresh(config: pytest.Config, root: Path, track: str) -> tuple[Host, "Stage"]:
    from plugbay.testing.workshop import Workshop

    if _WORKSHOP not in config.stash:
        options = config.getoption("plugbay_cov"), config.getoption("plugbay_debug")
        config.stash[_WORKSHOP] = Workshop(*options)
        config.add_cleanup(config.stash[_WORKSHOP].close)
    try:
        host, stage = config.stash[_WORKSHOP].open(root)
    except PlugbayError as error:
        message = visible("\n".join((str(error), *getattr(error, "__notes__", ()))))
    else:
        return host, replace(stage, track=track).fresh()
    pytest.fail(message, False)

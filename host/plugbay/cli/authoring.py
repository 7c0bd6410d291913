"""`plugbay new`, `check`, `test` and `conform`."""

import contextlib
import os
import shlex
import sys
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import plugbay
from plugbay.cli import output
from plugbay.cli.progress import Activity
from plugbay.cli.shared import Exit, json_option, open_host

if TYPE_CHECKING:
    from plugbay.conformance import Report

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_COLOURS = {"failed": "red", "varies": "yellow", "skipped": "yellow"}
_SHOWN_OF_A_KIND = 3
_PYTEST_SETTINGS = "pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--skill", is_flag=True, help="A skill with a script, not a package with a tool.")
def new(folder: Path, skill: bool) -> None:
    """Start a package or a skill, with a case and a test that pass."""
    from plugbay.authoring import starters

    for file in starters.write(folder, skill):
        output.say(str(file))
    output.say(f"Next: plugbay test {shlex.quote(str(folder))}", err=True)


@click.command()
@click.argument("folder", type=_FOLDER, default=".")
@json_option
def check(folder: Path, as_json: bool) -> None:
    """Find what is wrong with a package or skill, by file and line. Exit 1 if anything is."""
    from plugbay.authoring import checking

    with Activity("Checking"), contextlib.ExitStack() as opened:
        if (host := open_host()).publishers.required:  # A working folder is never signed.
            spare = opened.enter_context(tempfile.TemporaryDirectory(prefix="plugbay-"))
            host = opened.enter_context(plugbay.Host(f"{spare}/home", key_file=f"{spare}/key"))
        findings = checking.check(host, folder)
    if as_json:
        output.json_line([finding._asdict() for finding in findings])
    else:
        for file, line, message in findings:
            output.say(f"{folder / file}:{line}: {message}")
        output.say(f"{len(findings)} problem{'s' * (len(findings) != 1)}", err=True)
    sys.exit(Exit.FAILED if findings else 0)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[FOLDER] [PYTEST OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@click.option("--cov", is_flag=True, help="Measure the package's coverage, inside the workers.")
@click.option("--debug", is_flag=True, help="Step through each tool in pdb.")
def test(arguments: tuple[str, ...], cov: bool, debug: bool) -> None:
    """Run a package's cases and tests on both tracks, with pytest, whose exit code this has.

    The package runs in the sandbox. Its test files do not: run only those that you trust.
    """
    options = ["--plugbay-cov"] * cov + ["--plugbay-debug", "-s"] * debug
    # With -P and importlib, the package's modules cannot shadow pytest's or be imported unconfined.
    command = [sys.executable, "-P", "-m", "pytest", "--import-mode=importlib", *options]
    os.execv(sys.executable, [*command, *_own_settings(arguments), *arguments])


def _own_settings(arguments: tuple[str, ...]) -> list[str]:
    """pytest would take the settings and conftest.py of whatever project lies around a package."""
    from plugbay.authoring.cases import is_package

    paths = [each for given in arguments if os.path.exists(each := given.partition("::")[0])]
    start = Path(os.path.commonpath([os.path.abspath(path) for path in paths or ["."]]))
    root = next(filter(is_package, (start, *start.parents)), None)
    if root is None or any((root / name).is_file() for name in _PYTEST_SETTINGS):
        return []
    return ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]


@click.command()
@click.argument("package", type=click.Path(exists=True, path_type=Path), default=".")
@click.option(
    "--host", "hosts", multiple=True, metavar="NAME", help="Such as 'bridge:COMMAND'. Up to two."
)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--examples",
    type=click.IntRange(0, 1000),
    default=20,
    show_default=True,
    help="Valid inputs for each tool, and as many invalid ones.",
)
@click.option("--junit", type=click.File("wb", lazy=False), help="Also write JUnit XML here.")
@json_option
def conform(
    package: Path, hosts: tuple[str, ...], junit: Any, as_json: bool, seed: int, examples: int
) -> None:
    """Run a folder or archive on two hosts and compare. Exit 1 on a difference or a broken rule."""
    from plugbay import conformance

    with Activity("Installing on both hosts") as activity:
        report = conformance.conform(
            package,
            hosts,
            seed=seed,
            examples=examples,
            on_result=lambda result: activity.update(f"{result.group}: {result.name}"),
        )
    if junit:
        junit.write(report.to_junit())
    if as_json:
        output.json_line(report.to_json())
    else:
        _show(report)
    sys.exit(0 if report.passed else Exit.FAILED)


def _show(report: "Report") -> None:
    output.say(f"{report.package} on {' and '.join(report.hosts)}, seed {report.seed}", bold=True)
    for group, members in groupby(report.results, lambda result: result.group):
        results, shown = list(members), Counter[str]()
        output.say(f"{group}: {_counted(Counter(result.verdict for result in results))}")
        for result in (each for each in results if each.details):
            shown[result.verdict] += bool(result.call)
            if shown[result.verdict] <= _SHOWN_OF_A_KIND:
                output.say(f"  {result.name}: {result.verdict}", fg=_COLOURS.get(result.verdict))
                for line in result.lines():
                    output.say(f"    {line}")
        if more := sum(max(count - _SHOWN_OF_A_KIND, 0) for count in shown.values()):
            output.say(f"  and {more} more like these; --json has them all")
    output.say(_counted(report.counts), fg="green" if report.passed else "red", bold=True)


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())

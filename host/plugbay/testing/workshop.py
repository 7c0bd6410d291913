"""The throwaway host of one pytest run."""

import contextlib
import io
import tempfile
from pathlib import Path

import orjson

from plugbay import Host, Instruments, Methods, PlugbayError
from plugbay.authoring import debugging
from plugbay.authoring.playing import Stage
from plugbay.packages import undeclared
from plugbay.packages.tree import Tree
from plugbay_abi import folders


class Workshop:
    def __init__(self, covers: bool, debugs: bool) -> None:
        with contextlib.ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(prefix="plugbay-"))
            stack.callback(folders.remove, folder)
            self._stack = stack.pop_all()
        self._folder = folder
        self._instruments = Instruments(
            folder / "lines" if covers else None, debugging.prompt if debugs else None
        )
        self._stages: dict[Path, tuple[Host, Stage] | PlugbayError] = {}

    def open(self, root: Path) -> tuple[Host, Stage]:
        """Each package has a home of its own, since two working folders can share a name."""
        if root not in self._stages:
            home = self._folder / str(len(self._stages))
            try:
                host = Host(home, key_file=f"{home}.key", instruments=self._instruments)
                self._stack.enter_context(host)
                self._stages[root] = host, Stage.install(Methods(host), {"path": str(root)})
            except PlugbayError as error:
                self._stages[root] = error
        if isinstance(opened := self._stages[root], PlugbayError):
            raise opened
        return opened

    def coverage(self) -> str:
        """Write `.coverage`, in coverage.py's format, and return its report."""
        import coverage

        measured = coverage.Coverage()
        measured.erase()
        data = measured.get_data()
        for root, opened in self._stages.items():
            if isinstance(opened, PlugbayError):
                continue
            names = filter(undeclared.may_run, Tree(root).files)
            lines: dict[str, set[int]] = {name: set() for name in names if name.endswith(".py")}
            for file in self._folder.glob(f"lines/{opened[1].package['digest']}/*.jsonl"):
                for entry in file.read_bytes().splitlines():
                    for name, numbers in orjson.loads(entry).items():
                        lines.get(name, set()).update(numbers)
            data.add_lines({str(root / name): numbers for name, numbers in lines.items()})
        measured.save()
        try:
            measured.report(file=(report := io.StringIO()), show_missing=True)
        except coverage.CoverageException as error:
            return str(error)
        return report.getvalue()

    def close(self) -> None:
        self._stack.close()

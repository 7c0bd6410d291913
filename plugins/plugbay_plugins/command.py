"""The entry point of the `plugbay` command, where the host meets its built-in sandbox."""

import gc
import os
import sys


def main() -> None:
    # A closed standard descriptor would be given to the next file opened, such as the journal.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        setattr(sys, ("stdin", "stdout", "stderr")[spare], open(spare, "w" if spare else "r"))  # noqa: SIM115
    os.close(spare)
    gc.disable()  # Imports make no garbage, and would be scanned many times over.
    if sys.platform == "linux" and sys.argv[1:2] in (["call"], ["run"]):
        from plugbay_plugins.linux import spawn

        spawn.start_early()  # It starts on another core while the host is imported on this one.
    try:
        from plugbay import command_line
    except ImportError as error:
        if sys.platform == "win32":
            sys.exit(str(error))
        raise

    gc.freeze()
    gc.enable()
    command_line()

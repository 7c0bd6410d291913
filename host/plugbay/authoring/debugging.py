"""The terminal's end of pdb, which runs in the worker."""

import sys

from plugbay import visible


def prompt(shown: str) -> str:
    print(visible(shown), end="", file=sys.stderr, flush=True)
    return (sys.stdin.readline() or "continue").rstrip("\n")

"""The `plugbay` command."""

from plugbay.cli.main import main

__all__ = ["main"]

"""The `plugbay` command."""

from plugbay.cli.main import command_line

__all__ = ["command_line"]

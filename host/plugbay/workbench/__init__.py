"""The workbench's page, and the server behind it."""

from plugbay.workbench.server import Workbench

__all__ = ["Workbench"]

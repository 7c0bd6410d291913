"""Running one package on two hosts, and holding each host to the rules."""

from plugbay.conformance.report import Report, Result
from plugbay.conformance.suite import conform

__all__ = ["Report", "Result", "conform"]

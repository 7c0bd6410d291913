"""Proving the sandbox's promises on this machine, with a real worker."""

from plugbay.doctor.checks import Finding, examine

__all__ = ["Finding", "examine"]

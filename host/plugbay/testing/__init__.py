"""The pytest plugin, and the type of its `plugbay` fixture."""

from plugbay.testing.bench import Bench

__all__ = ["Bench"]

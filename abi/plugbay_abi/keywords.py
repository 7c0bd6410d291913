"""Schema keywords in a type hint."""

from typing import Any


class Keywords:
    """`Annotated[float, Keywords(minimum=0)]` adds these to the schema derived from the hint.

    A plain dict would not do: a hint in a union must be hashable.
    """

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords

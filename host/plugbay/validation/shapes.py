"""Writing the host's own schemas."""

from typing import Any


def closed(required: dict[str, Any] | None = None, /, **optional: Any) -> dict[str, Any]:
    """An object with these properties and no others."""
    return {
        "type": "object",
        "properties": (required or {}) | optional,
        "required": list(required or ()),
        "additionalProperties": False,
    }

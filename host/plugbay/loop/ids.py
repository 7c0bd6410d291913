"""The ids that the loop makes up."""

import os
import time


def new_id(kind: str) -> str:
    """In time order, so that the journal's index grows at one end."""
    return f"{kind}_{time.time_ns() // 1000:x}{os.urandom(6).hex()}"


def new_conversation_id() -> str:
    """Short, since a person types it."""
    return f"chat-{os.urandom(6).hex()}"

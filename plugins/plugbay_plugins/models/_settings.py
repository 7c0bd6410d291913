"""What the environment says about a model."""

import os
import re

import httpx2

from plugbay import ModelError


def key(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not re.fullmatch("[ -~]*", value):
        hint = "Set it to the key alone."
        raise ModelError("model_unavailable", f"{variable} has a character that no key has", hint)
    return value


def base_url(variable: str) -> str | None:
    value = os.environ.get(variable)
    if value is None or _is_address(value):
        return value
    hint = "Start it with http:// or https://, or unset it."
    raise ModelError("model_unavailable", f"{variable} is not a server's address", hint)


def _is_address(value: str) -> bool:
    try:
        url = httpx2.URL(value)
    except (httpx2.InvalidURL, UnicodeError):
        return False
    return url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 65536


def token_limits(context: int, output: int) -> tuple[int, int]:
    """The context window and the longest reply, given their defaults."""
    context = _count("PLUGBAY_CONTEXT_TOKENS", context)
    return context, _count("PLUGBAY_OUTPUT_TOKENS", min(output, context // 4 or 1))


def _count(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip() or str(default)
    if not re.fullmatch("[1-9][0-9]{0,9}", value):
        hint = f"Set it to a number of tokens, such as {default}."
        raise ModelError("model_unavailable", f"{variable} is {value!r}", hint)
    return int(value)

"""Tokens, made so that a request without a good one costs no more than refusing it does."""

import hashlib
import hmac
import secrets
from collections.abc import Callable
from typing import Generic, TypeVar

from plugbay.server.engine import Reader
from plugbay.server.store import Store

T = TypeVar("T")
_REMEMBERED = 100_000


def new_secret(store: Store, prefix: str) -> str:
    return _marked(store, f"{prefix}_{secrets.token_urlsafe(32)}")


def hashed(token: str) -> str:
    """A token has 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


class Holders(Generic[T]):
    """Finds whose a token is, and knows without the database which are not worth looking for.

    A limit on wrong tokens would shut out everyone else at the same address, as behind a proxy.
    """

    def __init__(self, store: Store, find: Callable[[Reader, str], T | None]) -> None:
        self._store, self._find = store, find
        self._revoked: set[str] = set()

    def may_have(self, token: str) -> bool:
        expected = _marked(self._store, token.rpartition("_")[0])
        is_ours = hmac.compare_digest(token.encode(), expected.encode())
        return is_ours and hashed(token) not in self._revoked

    def find(self, token: str) -> T | None:
        if (holder := self._find(self._store, token)) is None:
            if len(self._revoked) >= _REMEMBERED:
                self._revoked.clear()
            self._revoked.add(hashed(token))
        return holder


def _marked(store: Store, text: str) -> str:
    return f"{text}_{store.token_sealer.digest(text).hex()}"

"""Sealing and keyed digests under keys derived for one purpose each."""

import hashlib
import os
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from plugbay.errors import JournalError

KEY_BYTES = 32
_NONCE_BYTES = 12
_NONCES = struct.Struct(f"{_NONCE_BYTES}s" * 256)

# Random, but drawn ahead: each draw gives up the GIL. A fork must not use its parent's.
_nonces: list[bytes] = []
os.register_at_fork(after_in_child=_nonces.clear)


def _more_nonces() -> bytes:
    first, *rest = _NONCES.unpack(os.urandom(_NONCES.size))
    _nonces.extend(rest)
    return bytes(first)


class Sealer:
    def __init__(self, secret: bytes, purpose: str) -> None:
        info = f"plugbay 1 {purpose}".encode()
        keys = HKDF(SHA256(), 2 * KEY_BYTES, salt=None, info=info).derive(secret)
        self._cipher = AESGCM(keys[:KEY_BYTES])
        self._digest_key = keys[KEY_BYTES:]

    def seal(self, data: bytes | memoryview, place: str) -> bytes:
        """The result opens only at the same `place`, so a moved row is detected too."""
        try:
            nonce = _nonces.pop()
        except IndexError:
            nonce = _more_nonces()
        return nonce + self._cipher.encrypt(nonce, data, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        try:
            view = memoryview(sealed)
            return self._cipher.decrypt(view[:_NONCE_BYTES], view[_NONCE_BYTES:], place.encode())
        except (InvalidTag, TypeError, ValueError):
            what = " ".join(place.split("\n")[:2])
            raise JournalError(
                "journal_damaged",
                f"the {what} was altered, moved or removed",
                "Run `plugbay journal verify`, and restore the home from a backup.",
            ) from None

    def digest(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(), key=self._digest_key, digest_size=16).digest()

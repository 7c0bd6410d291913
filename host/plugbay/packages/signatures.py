"""Ed25519 signatures over a package's name and digest."""

import os
import re
from pathlib import Path

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from plugbay.errors import PackageError, PlugbayError
from plugbay.packages.model import Package

_PREFIX = "ed25519:"
_PUBLIC_KEY = re.compile(f"{_PREFIX}[0-9a-f]{{64}}")


def new_signing_key(path: str | os.PathLike[str]) -> str:
    """Write a private key to a new file that only its owner can read. Returns the public key."""
    key = Ed25519PrivateKey.generate()
    text = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise PlugbayError("not_saved", f"cannot write {path}: {error.strerror}") from None
    return _public(key)


def sign(package: Package, key_file: Path) -> tuple[str, bytes]:
    """The public key, and the content of the signature's file."""
    try:
        key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        message = f"{key_file} is not an Ed25519 private key in PEM, with no password"
        raise PlugbayError("invalid_option", message, "`plugbay publisher new FILE` makes one.")
    fields = {"key": _public(key), "signature": key.sign(_message(package)).hex()}
    return _public(key), orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def verify(package: Package, signature: bytes) -> str:
    """The key that signed it."""
    try:
        fields = orjson.loads(signature)
        key = checked_public_key(fields["key"])
        public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.removeprefix(_PREFIX)))
        public.verify(bytes.fromhex(fields["signature"]), _message(package))
    except (InvalidSignature, PlugbayError, ValueError, LookupError, TypeError):
        message = f"the signature of {package.name} does not match its content"
        raise PackageError("bad_signature", message, "Get a new copy from its publisher.") from None
    return key


def checked_public_key(key: str) -> str:
    if not isinstance(key, str) or not _PUBLIC_KEY.fullmatch(key := key.strip().lower()):
        raise PlugbayError("invalid_option", f"a public key is {_PREFIX} and 64 hex digits")
    return key


def _public(key: Ed25519PrivateKey) -> str:
    return _PREFIX + key.public_key().public_bytes_raw().hex()


def _message(package: Package) -> bytes:
    return f"plugbay package 1\n{package.name}\n{package.digest}".encode()

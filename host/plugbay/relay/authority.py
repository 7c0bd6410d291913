"""A server's signed word that an approver allowed one exact call on one device."""

import base64
import time
from typing import NamedTuple

import orjson
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from plugbay.calls import Ended

LIFE_S = 600
_PURPOSE = b"plugbay authority 1\n"


class Binding(NamedTuple):
    """A journal lets a call leave `pending` once, so naming the call makes it single-use."""

    organisation: str
    account: str
    device: str
    call: str
    digest: str


def sign(key: Ed25519PrivateKey, binding: Binding, life_s: float = LIFE_S) -> str:
    claims = orjson.dumps(binding._asdict() | {"expires": time.time() + life_s})
    return ".".join(
        base64.b64encode(each).decode() for each in (claims, key.sign(_PURPOSE + claims))
    )


def verify(public_key: str, authority: object, binding: Binding) -> None:
    try:
        claims, signature = map(base64.b64decode, str(authority).split("."))
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(signature, _PURPOSE + claims)
    except (InvalidSignature, ValueError):
        raise _refused("is not signed by the server that this device enrolled with") from None
    said = orjson.loads(claims)
    for name, expected in binding._asdict().items():
        if said.get(name) != expected:
            raise _refused(f"is for another {name}")
    if time.time() > said["expires"]:
        raise _refused("has expired")


def _refused(why: str) -> Ended:
    hint = "Approve it again while the device is connected, and check the device's clock."
    return Ended("authority_refused", f"the approval's authority {why}", hint)

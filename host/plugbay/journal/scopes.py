"""A scope is one account on one track. Nothing sealed in one scope opens in another."""

from plugbay.errors import PlugbayError
from plugbay.home.home import TRACKS, Home

_MAX_NAME = 256


class Scope:
    def __init__(self, home: Home, track: str, account: str) -> None:
        check_track(track)
        check_name("account", account)
        self.track = track
        self.account = account
        self.owner = home.owner
        self.prefix = key_prefix(track, account)
        self.database = home.tracks[track]
        self.spools = home.spools(track)
        self.sealer = home.sealer(f"scope {self.prefix}")
        # Names this scope's folders without telling a package which track it is on.
        self.tag = self.sealer.digest("folder").hex()


class Scopes(dict[tuple[str, str], Scope]):
    """The scopes in use, by track and account."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def __missing__(self, key: tuple[str, str]) -> Scope:
        if len(self) > 10_000:
            self.clear()
        scope = self[key] = Scope(self._home, *key)
        return scope


def key_prefix(track: str, account: str) -> str:
    return f"{track}:{account.replace('%', '%25').replace(':', '%3A')}:"


def check_track(track: str) -> None:
    if track not in TRACKS:
        message = f"there is no track {track!r}"
        raise PlugbayError("invalid_option", message, 'Use "local" or "cloud".')


def check_name(option: str, name: object) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= _MAX_NAME and name.isprintable()):
        message = f"{option} must be 1 to {_MAX_NAME} printable characters, not {name!r:.60}"
        raise PlugbayError("invalid_option", message)

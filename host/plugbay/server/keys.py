"""A key is an account's name, a slash and an id, so no query by key can reach another account."""


def account_of(key: str) -> str:
    return key.partition("/")[0]


def id_of(key: str) -> str:
    return key.partition("/")[2]


class Keyed:
    key: str

    @property
    def account(self) -> str:
        return account_of(self.key)

    @property
    def id(self) -> str:
        return id_of(self.key)

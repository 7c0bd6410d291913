"""What the routes and the worker of one server process share."""

import collections
from collections.abc import Mapping

from plugbay.models import Model
from plugbay.server import accounts, devices
from plugbay.server.limits import Allowance, Limits
from plugbay.server.refusals import RequestError
from plugbay.server.relaying import Relay
from plugbay.server.store import Store
from plugbay.server.threads import FairPool
from plugbay.server.tokens import Holders


class Services:
    def __init__(self, store: Store, models: Mapping[str, Model], limits: Limits) -> None:
        self.store = store
        self.models = models
        self.limits = limits
        self.relay = Relay(store, limits.device_wait_s)
        self.people, self.devices = Holders(store, accounts.holder), Holders(store, devices.holder)
        self.threads = FairPool(64, 8, "plugbay-request")
        self.allowances = collections.defaultdict[str, Allowance](lambda: Allowance(limits))

    def model(self, name: str | None) -> tuple[str, Model]:
        """With no name, the first."""
        name = next(iter(self.models), "") if name is None else name
        if name not in self.models:
            hint = f"It has {', '.join(self.models) or 'none: start it with --model'}."
            raise RequestError("unknown_model", f"the server does not serve {name!r:.80}", hint)
        return name, self.models[name]

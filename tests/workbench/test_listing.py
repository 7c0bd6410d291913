"""The journal's pages, against the journal's own listing."""

import itertools
import random
from datetime import UTC, datetime

from plugbay.workbench import listing

SOURCE = "def echo(n: int) -> int:\n    return n\ndef risky() -> None:\n    pass"
FILTERS = [
    dict(zip(("track", "package", "status"), values, strict=True))
    for values in itertools.product(
        (None, "local", "cloud"),
        (None, "pkg", "pkg-rare", "absent"),
        (None, "completed", "failed", "pending", "cancelled", "unknown"),
    )
]


def every_page(host, **wanted):
    found, before = [], None
    while (page := listing.page(host, **wanted, before=before, limit=7))["older"]:
        assert len(page["calls"]) == 7
        found, before = found + page["calls"], page["older"]
    return [(each["track"], each["id"], each["status"]) for each in found + page["calls"]]


def test_every_filter_gives_what_the_journal_does_as_calls_come_change_and_go(host, install):
    for name in ("pkg", "pkg-rare"):
        install(SOURCE, name=name, tools={"risky": {"risk": "high"}})
    chance = random.Random(0)

    def call_some():
        for _ in range(60):
            package = chance.choices(["pkg", "pkg-rare"], [15, 1])[0]
            calls = [("echo", {"n": 1}), ("echo", {"n": "1"}), ("risky", {})]
            tool, arguments = chance.choices(calls, [10, 1, 2])[0]
            account = chance.choices(["default", "other"], [9, 1])[0]
            track = chance.choice(["local", "cloud"])
            host.call(f"{package}/{tool}", arguments, track=track, account=account)

    def settle():
        for receipt in host.pending():
            host.answer(receipt.id, {"approved": True})
        host.stop(track="cloud")

    def prune():
        host.journal.prune(datetime.now(UTC), track="local")

    for change in (call_some, settle, call_some, prune):
        change()
        for wanted in FILTERS:
            expected = host.journal.list(**wanted, limit=1000)
            assert every_page(host, **wanted) == [(e.track, e.id, e.status) for e in expected]

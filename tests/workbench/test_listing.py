"""The journal's pages, against the journal's own listing."""

import contextlib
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


def every_page(pages, **wanted):
    found, before = [], None
    while (page := pages.page(**wanted, before=before, limit=7))["older"]:
        assert len(page["calls"]) == 7
        found, before = found + page["calls"], page["older"]
    return [(each["track"], each["id"], each["status"]) for each in found + page["calls"]]


def test_every_filter_gives_what_the_journal_does_as_calls_come_change_and_go(
    host, install, monkeypatch
):
    monkeypatch.setattr(listing, "BLOCK", 8)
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

    with contextlib.closing(listing.Listing(host)) as pages:
        for change in (call_some, settle, call_some, prune):
            change()
            for wanted in FILTERS:
                expected = host.journal.list(**wanted, limit=1000)
                assert every_page(pages, **wanted) == [(e.track, e.id, e.status) for e in expected]


def test_a_filter_reads_only_the_blocks_that_can_match(host, monkeypatch):
    monkeypatch.setattr(listing, "BLOCK", 4)
    host.call("rare/tool")
    for _ in range(40):
        host.call("plugbay/skills")
    read, blocks = listing._Track._read, []
    monkeypatch.setattr(listing._Track, "_read", lambda *a: blocks.append(a[1]) or read(*a))
    with contextlib.closing(listing.Listing(host)) as pages:
        assert [each["tool"] for each in pages.page("local", "rare")["calls"]] == ["rare/tool"]
    assert blocks == [10, 0]

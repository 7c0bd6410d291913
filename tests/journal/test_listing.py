"""Listing by the map of blocks, against a plain reading of every row."""

import itertools
import random
from datetime import UTC, datetime

import pytest

import plugbay
from plugbay.home.schema import BLOCK
from plugbay.journal import listing

SOURCE = "def echo(n: int) -> int:\n    return n\ndef risky() -> None:\n    pass"


@pytest.fixture
def busy(host, install):
    """Only its first calls are of the account `early`, or the package `old`."""
    for name in ("pkg", "rare", "old"):
        install(SOURCE, name=name, tools={"risky": {"risk": "high"}})
    host.call("old/echo", {"n": 1}, call_id="first")
    host.call("pkg/risky", account="early", call_id="second")
    chance = random.Random(0)
    for _ in range(3 * BLOCK):
        package = chance.choices(["pkg", "rare"], [300, 1])[0]
        calls = [("echo", {"n": 1}), ("echo", {"n": "1"}), ("risky", {})]
        tool, arguments = chance.choices(calls, [300, 1, 1])[0]
        host.call(f"{package}/{tool}", arguments, account=chance.choice(["default", "other"]))
    return host


def test_every_filter_gives_the_rows_that_meet_it_as_calls_change_and_go(busy):
    database = busy._core.home.tracks["local"]
    middle = busy.journal.list(account=None, limit=BLOCK + 100)[-1].time
    changes = [
        lambda: None,
        lambda: busy.stop(account="early"),
        lambda: busy.journal.prune(middle),
        lambda: busy.journal.prune(datetime.now(UTC), account=None),
    ]
    for change in changes:
        change()
        rows = database.query("SELECT account, tool, status, at FROM calls ORDER BY seq DESC")
        for wanted in itertools.product(
            (None, "default", "early"),
            (None, "rare", "old", "absent"),
            (None, "completed", "failed", "pending", "cancelled", "pruned"),
        ):
            expected = [
                (account, tool, status)
                for account, tool, status, _ in rows
                if all(
                    value in (None, found)
                    for value, found in zip(
                        wanted, (account, tool.partition("/")[0], status), strict=True
                    )
                )
            ]
            listed = busy.journal.list(**listing.Filter(*wanted)._asdict(), limit=len(rows))
            assert [(each.account, each.tool, each.status) for each in listed] == expected, wanted
        assert busy.journal.verify().problems == []


@pytest.mark.parametrize("wanted", [{"package": "old"}, {"account": "early"}, {"status": "pruned"}])
def test_a_filter_passes_over_the_blocks_that_cannot_match(busy, wanted):
    def steps():
        counted = []
        with busy._core.home.tracks["local"].reading() as connection:
            connection.set_progress_handler(lambda: counted.append(None) or False, 1)
        assert len(busy.journal.list(track="local", **wanted)) == ("status" not in wanted)
        return len(counted)

    before = steps()
    for _ in range(2 * BLOCK):
        busy.call("pkg/echo", {"n": 1})
    assert 0 < steps() - before < BLOCK / 2  # SQLite takes several for each row that it reads.


def test_verify_finds_a_map_that_would_hide_calls(busy):
    busy._core.home.tracks["local"].commit([[("DELETE FROM blocks WHERE package = 'old'", ())]])
    assert busy.journal.list(package="old") == []
    assert "a listing would miss calls" in busy.journal.verify().problems[0]


def test_a_cursor_gives_the_next_page_of_both_tracks(host):
    for number in range(9):
        host.call("plugbay/skills", track="cloud" if number % 3 else "local")
    everything, paged, before = host.journal.list(), [], None
    while page := host.journal.list(limit=2, before=before):
        paged, before = paged + page, page[-1].cursor
        host.call("plugbay/skills")
    assert paged == everything
    for wrong in ({"before": "local"}, {"limit": -1}):
        with pytest.raises(plugbay.PlugbayError, match="invalid_option"):
            host.journal.list(**wrong)

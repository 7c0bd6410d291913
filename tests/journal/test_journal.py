"""Rule 6, and reading and pruning."""

import contextlib
from datetime import UTC, datetime

import apsw
import pytest

import plugbay
from support import ending

TOOLS = """
    def leak(text: str, call: Call):
        print(text)
        call.store.put(text, text)
        call.emit_record({"text": text})
        call.emit_document(text, text * 9000)
        return text
    def risky():
        pass
"""


@pytest.fixture(autouse=True)
def tools(install):
    install(TOOLS, permissions={"store": True}, tools={"risky": {"risk": "high"}})


def leak(host, text, **options):
    records, documents = [{"text": text}], [(text, text.encode())]
    return host.call("pkg/leak", {"text": text}, records=records, documents=documents, **options)


def test_nothing_of_a_call_is_readable_at_rest(host):
    receipt = leak(host, "CONFIDENTIAL", conversation="CONFIDENTIAL")
    host.call("pkg/leak", '{"CONFIDENTIAL": ')
    host.stop(conversation="CONFIDENTIAL")
    assert receipt.value == "CONFIDENTIAL"
    digests = receipt.request.digest, receipt.documents[0].sha256
    secrets = [b"CONFIDENTIAL", *(d.encode() for d in digests), *map(bytes.fromhex, digests)]
    for path in filter(lambda path: path.is_file(), host.home.rglob("*")):
        assert not any(secret in path.read_bytes() for secret in secrets), path


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE calls SET receipt = (SELECT receipt FROM calls WHERE seq = 2) WHERE seq = 1",
        "UPDATE calls SET request = (SELECT request FROM calls WHERE seq = 2) WHERE seq = 1",
        "UPDATE calls SET receipt = request WHERE seq = 1",
        "UPDATE calls SET status = 'failed' WHERE seq = 1",
        "UPDATE calls SET status = 'pruned' WHERE seq = 1",
        "UPDATE calls SET status = 'running', receipt = NULL WHERE seq = 1",
        "UPDATE calls SET tool = 'pkg/other' WHERE seq = 1",
        "UPDATE calls SET at = at + 1 WHERE seq = 1",
        "UPDATE calls SET account = 'other' WHERE seq = 1",
        "UPDATE calls SET key = 'local:default:z' WHERE seq = 1",
        "DELETE FROM calls WHERE seq = 1",
        "UPDATE store SET sealed = (SELECT sealed FROM store WHERE rowid = 2) WHERE rowid = 1",
    ],
)
def test_an_altered_row_is_detected(host, open_host, tampering):
    for name in "ab":
        leak(host, name, call_id=name)
    assert host.journal.verify().problems == []
    with contextlib.closing(apsw.Connection(str(host.home / "local.db"))) as database:
        database.execute(tampering)
    assert len(open_host().journal.verify().problems) == 1
    assert host.journal.list()[0].id == "b"


def test_a_row_moved_to_the_other_track_or_an_altered_spool_does_not_open(host):
    receipt = leak(host, "a", call_id="a")
    with contextlib.closing(apsw.Connection(str(host.home / "cloud.db"))) as database:
        database.execute(
            """ATTACH ? AS other; INSERT INTO calls SELECT * FROM other.calls;
            UPDATE main.calls SET key = 'cloud:default:a'""",
            (str(host.home / "local.db"),),
        )
    with pytest.raises(plugbay.JournalError, match="altered, moved"):
        host.receipt("a", track="cloud")
    spool = max(host.home.glob("spools/local/*/*"), key=lambda path: path.stat().st_size)
    spool.write_bytes(spool.read_bytes()[:-1])
    with pytest.raises(plugbay.JournalError, match="altered, moved"):
        receipt.documents[0].read_bytes()
    assert len(host.journal.verify().problems) == 2


def test_listing_and_exporting(host):
    leak(host, "a", call_id="a")
    leak(host, "b", call_id="b", track="cloud")
    leak(host, "c", call_id="c", account="other")
    host.call("pkg/risky", call_id="d")
    host.call("pkgx/none", call_id="e")

    def ids(**filters):
        return "".join(entry.id for entry in host.journal.list(**filters))

    assert [ids(), ids(account=None), ids(track="cloud"), ids(limit=2)] == [
        "edba",
        "edcba",
        "b",
        "ed",
    ]
    assert [ids(package="pkg"), ids(status="pending"), ids(status="completed")] == [
        "dba",
        "d",
        "ba",
    ]
    first, *rest = host.journal.export()
    assert (first.request.arguments, first.request.records, len(rest)) == (
        {"text": "a"},
        [{"text": "a"}],
        3,
    )


def test_scans_cross_pages(host):
    ids = [host.call("nothing/here").id for _ in range(1001)]
    assert [receipt.id for receipt in host.journal.export()] == ids
    assert [entry.id for entry in host.journal.list(limit=2000)] == ids[::-1]
    assert host.journal.prune(datetime.now(UTC)) == 1001


def test_a_pruned_id_never_runs_again(host):
    leak(host, "old", call_id="old")
    leak(host, "theirs", call_id="theirs", account="other")
    host.call("pkg/risky", call_id="waiting")
    cutoff = datetime.now(UTC)
    new = leak(host, "new", call_id="new")
    assert [host.journal.prune(cutoff) for _ in range(2)] == [1, 0]
    for receipt in (
        host.receipt("old"),
        leak(host, "old", call_id="old"),
        leak(host, "x", call_id="old"),
    ):
        assert (*ending(receipt), receipt.value) == ("unknown", "call_pruned", None)
        assert "ended as completed" in receipt.error.message
    assert (host.receipt("new"), host.receipt("waiting").status) == (new, "pending")
    assert host.receipt("theirs", account="other").value == "theirs"
    assert len(list(host.home.glob("spools/local/*/*"))) == 4
    assert host.journal.verify().problems == []


def test_looking_up_and_recovering_never_scan_the_journal(host, open_host, monkeypatch):
    """Cost must not grow with history."""
    leak(host, "a", call_id="a")
    statements = []

    def trace(connection):
        connection.exec_trace = lambda cursor, sql, values: statements.append((sql, values)) or True

    monkeypatch.setattr(apsw, "connection_hooks", [trace])
    other = open_host()
    leak(other, "b", call_id="b")
    other.receipt("a"), other.journal.show("a"), other.journal.list(status="failed"), other.close()
    monkeypatch.undo()
    on_calls = [(sql, values) for sql, values in statements if " calls " in sql]
    assert len(on_calls) > 5
    for sql, values in on_calls:
        with host._core.home.tracks["local"].reading() as connection:
            plan = connection.execute(f"EXPLAIN QUERY PLAN {sql}", values).fetchall()
        steps = [step[-1] for step in plan if "calls" in step[-1]]
        assert all("INDEX" in step or "max(seq)" in sql for step in steps), (sql, plan)

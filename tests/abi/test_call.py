"""The documents/records ABI, as a package sees it."""

import hashlib

import pytest

from support import ending


def test_records_documents_logs_and_progress_reach_the_receipt(host, install, tmp_path):
    install("""
        import logging, pathlib
        def work(label: str, call: Call):
            document = call.documents[0]
            print("working on", document.name, document.media_type)
            logging.warning("careful")
            for n in range(1, 1001):
                call.progress(n, 1000, "counting")
            call.emit_records({**record, "label": label} for record in call.records)
            pathlib.Path("big.bin").write_bytes(document.path.read_bytes() * 1_000_000)
            call.emit_document("out/big.bin", pathlib.Path("big.bin"))
            call.emit_document("note.txt", "é")
            call.emit_document("empty", b"")
            return len(call.records)
    """)
    (tmp_path / "in.csv").write_text("a,b")
    seen = []
    records = [{"z": n, "a": None} for n in range(1500)]
    receipt = host.call(
        "pkg/work",
        {"label": "x"},
        records=records,
        documents=[tmp_path / "in.csv"],
        on_progress=seen.append,
    )
    assert receipt.result() == 1500
    assert receipt.records == [{**record, "label": "x"} for record in records]
    assert list(receipt.records[0]) == ["z", "a", "label"]
    assert receipt.logs == "working on in.csv text/csv\nWARNING:root:careful\n"
    assert (seen[0].done, seen[-1].done, seen[-1].total) == (1, 1000, 1000)
    assert receipt.progress[-1] == seen[-1]
    big, note, empty = receipt.documents
    assert (big.name, big.sha256) == ("out/big.bin", hashlib.sha256(b"a,b" * 1_000_000).hexdigest())
    assert host.receipt(receipt.id) == receipt
    host.close()
    assert big.read_bytes() == b"a,b" * 1_000_000
    assert (note.read_bytes(), note.media_type, empty.read_bytes()) == (
        "é".encode(),
        "text/plain",
        b"",
    )
    assert big.save(tmp_path / "saved") == tmp_path / "saved/out/big.bin"
    with pytest.raises(FileExistsError):
        big.save(tmp_path / "saved")


def test_one_receipts_documents_feed_the_next_call(host, install):
    install("""
        def double(call: Call):
            call.emit_document("d", b"".join(d.read_bytes() for d in call.documents) * 2)
    """)
    first = host.call("pkg/double", documents=[("same", b"a"), ("same", b"b")])
    assert host.call("pkg/double", documents=first.documents).documents[0].read_bytes() == b"ab" * 4


def test_async_tools_keep_their_loop_and_leave_no_task(host, install):
    install(
        """
        import asyncio
        async def nap(call: Call):
            left = len(asyncio.all_tasks()) - 1
            asyncio.ensure_future(asyncio.sleep(100))
            await asyncio.to_thread(call.store.put, "k", 1)
            return [left, id(asyncio.get_running_loop()), call.store.get("k")]
    """,
        permissions={"store": True},
    )
    first, second = (host.call("pkg/nap").result() for _ in range(2))
    assert first == second == [0, first[1], 1]


def test_an_exception_gives_the_packages_own_traceback(host, install):
    install("""
        def _inner():
            return {}["missing"]
        def boom(call: Call):
            call.emit_document("lost", b"x")
            print("before")
            return _inner()
    """)
    receipt = host.call("pkg/boom")
    assert (*ending(receipt), receipt.error.message) == (
        "failed",
        "tool_error",
        "KeyError: 'missing'",
    )
    assert 'return {}["missing"]' in receipt.traceback
    assert "plugbay_abi" not in receipt.traceback
    assert (receipt.logs, receipt.documents) == ("before\n", [])
    assert not [path for path in (host.home / "spools").rglob("*") if path.is_file()]
    with pytest.raises(Exception, match="tool_error: KeyError"):
        receipt.result()


def test_deliberate_endings(host, install):
    install(
        """
        def refuse():
            raise ToolError("no such month", code="bad_month", hint="Use YYYY-MM.")
        def half(call: Call):
            call.store.put("a", 1)
            raise Partial("ran out", done=["a"], undone=["b"])
        def read(call: Call):
            return call.store.get("a")
        def leave():
            sys.exit(3)
    """,
        permissions={"store": True},
    )
    assert str(host.call("pkg/refuse").error) == "bad_month: no such month. Use YYYY-MM."
    half = host.call("pkg/half")
    assert (half.status, half.done, half.undone) == ("partial", ["a"], ["b"])
    assert host.call("pkg/read").value == 1
    assert host.call("pkg/leave").error.message == "SystemExit: 3"


@pytest.mark.parametrize(
    "names", [["../x"], ["/etc/x"], ["a\nb"], ["a", "a"], ["a", "a.b", "a/b"], ["a/b", "a-b", "a"]]
)
def test_document_names_cannot_escape_or_collide(host, install, names):
    install("""
        def emit(names: list[str], call: Call):
            for name in names:
                call._channel.send({"op": "document", "name": name, "media_type": None})
    """)
    assert ending(host.call("pkg/emit", {"names": names})) == ("failed", "invalid_result")


def test_a_kept_context_cannot_reach_a_later_call(host, install):
    install("""
        kept = []
        def keep(call: Call):
            kept.append(call)
            kept[0].emit_record({"n": len(kept)})
    """)
    assert host.call("pkg/keep").records == [{"n": 1}]
    assert "has ended" in host.call("pkg/keep").error.message


def test_a_broken_progress_callback_does_not_cost_the_call(host, install, caplog):
    install("def work(call: Call):\n    call.progress(1)\n    return 'done'")
    assert host.call("pkg/work", on_progress=lambda progress: 1 / 0).value == "done"
    assert "ZeroDivisionError" in caplog.text

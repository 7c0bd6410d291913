import asyncio
import json
from datetime import UTC, datetime

import pytest

import plugbay
from support import FIXTURES, descendants, ending, on_a_terminal

CLAIMS = [{"employee": "007", "amount": 42.5}, {"employee": "012", "amount": 310}]
REJECT, REASON = {"action": "reject", "rows": [1]}, {"reason": "no receipt", "may_resubmit": True}
STEPS = """
    from plugbay_abi import Form, Table
    def count(call: Call, to: int, size: int = 1):
        step = call.state or 0
        print("step", step)
        call.store.put("steps", call.store.get("steps", 0) + 1)
        call.emit_record({"step": step, "answer": call.answer, "pad": "x" * size})
        call.emit_document(f"{step}.txt", call.documents[0].read_text() if call.documents else "")
        if step < to:
            raise Form("Go on?", {"type": "object"}, state=step + 1)
        return call.store.get("steps")
    def show(call: Call, code: str):
        if call.answer is None:
            exec(code)
        return call.answer
    def deaf():
        raise Form("Hello?", {})
"""


@pytest.fixture
def review(host):
    host.install(FIXTURES / "pending-view")
    return host.call("pending-view/review", records=CLAIMS, call_id="r", conversation="c")


@pytest.fixture
def steps(install):
    install(STEPS, permissions={"store": True})


def test_a_table_then_a_form_across_restarts(host, open_host, review):
    assert (ending(review), review.view.rows, review.step) == (
        ("pending", "needs_answer"),
        CLAIMS,
        1,
    )
    assert host.call("plugbay/tools", conversation="c").status == "completed"
    host.close()
    assert descendants() == []
    host = open_host(approve=lambda request: pytest.fail("a view is no approval"))
    assert host.call("pending-view/review", records=CLAIMS, call_id="r") == review
    form = host.answer("r", REJECT)
    assert (form.view.kind, form.step, host.pending()) == ("form", 2, [form])
    done = open_host().answer("r", json.dumps(REASON), step=2)
    assert done.result() == {"decided": 1, "left": 1}
    assert done.records == [CLAIMS[1] | {"decision": "reject"} | REASON]
    assert [(each["view"]["title"], each["answer"]) for each in host.receipt("r").answers] == [
        *(("Expense claims", REJECT), ("Why are they rejected?", REASON))
    ]


def test_a_bad_stale_repeated_or_other_track_answer_is_refused(host, review):
    def code(answer, **options):
        return host.answer("r", answer, **options).error.code

    for rows in ([2], [-1], ["0"], [0, 0], [True], [1.0]):
        assert code({"action": "reject", "rows": rows}) == "invalid_answer"
    assert code({"action": "delete", "rows": []}) == code({"approved": True}) == "invalid_answer"
    for elsewhere in ({"track": "cloud"}, {"account": "other"}, {"conversation": "other"}):
        assert code(REJECT, **elsewhere) == "not_pending"
    assert host.receipt("r") == review
    host.answer("r", REJECT, step=1)
    assert code(REJECT) == code(REASON, step=1) == "stale_answer"
    assert host.answer("r", REASON).status == "completed"
    assert code(REASON) == "not_pending"


def test_racing_answers_move_it_one_step(host, steps, threads):
    host.call("pkg/count", {"to": 50}, call_id="c")
    for step in range(1, 6):
        racing = threads.map(lambda n, step=step: host.answer("c", {"n": n}, step=step), range(12))
        assert sorted(receipt.status for receipt in racing) == ["failed"] * 11 + ["pending"]
    assert (host.receipt("c").step, len(host.receipt("c").answers)) == (6, 5)


@pytest.mark.parametrize("size", [1, 100_000])
def test_each_step_runs_once_and_the_receipt_has_all_that_they_made(host, steps, size):
    host.call("pkg/count", {"to": 2, "size": size}, documents=[("in", b"text")], call_id="c")
    host.answer("c", {})
    assert ending(host.answer("c", {})) == ("failed", "stale_answer")
    done = host.answer("c", {}, step=2)
    assert (done.value, done.logs, host.receipt("c") == done) == (
        3,
        "step 0\nstep 1\nstep 2\n",
        True,
    )
    assert [record["answer"] for record in done.records] == [None, {}, {}]
    assert [d.read_bytes() for d in host.receipt("c").documents] == [b"text"] * 3
    assert sum(path.stat().st_size for path in host.home.glob("spools/*/*/*")) < 3 * size + 2000
    assert host.journal.verify().problems == []
    host.journal.prune(datetime.now(UTC))
    assert list(host.home.glob("spools/*/*/*")) == []


def test_one_approval_covers_the_views_that_follow_but_answers_none(open_host, install):
    install(STEPS, permissions={"store": True}, tools={"count": {"risk": "high"}})
    asked = []

    async def main():
        async with plugbay.AsyncHost(approve=lambda r: not asked.append(r), discover=False) as host:
            shown = await host.call("pkg/count", {"to": 1})
            repeated = await host.answer(shown.id, {"approved": True})
            return shown.step, ending(repeated), await host.answer(shown.id, {"go": True})

    step, repeated, done = asyncio.run(main())
    assert (step, repeated, done.value, done.approved) == (1, ("failed", "stale_answer"), 2, True)
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("raise Form('', {})", "invalid_view"),
        ("raise Form('t', {'type': 'string'})", "invalid_view"),
        ("raise Form('t', {'$ref': 'file:///etc/passwd'})", "invalid_view"),
        ("raise Form('t', {'name': {'type': 'string'}})", "invalid_view"),
        ("raise Table('t', [[1, 2]], ['a'])", "invalid_view"),
        ("raise Table('t', [], [])", "invalid_view"),
        ("raise Form('t', {}, state=object())", "invalid_result"),
        ("raise Form('t', {}, state='x' * 2**20)", "too_large"),
    ],
)
def test_a_bad_view_fails_the_call(host, steps, code, error):
    assert ending(host.call("pkg/show", {"code": code})) == ("failed", error)
    assert ending(host.call("pkg/deaf")) == ("failed", "invalid_view")


def test_the_terminal_renders_tables_and_forms(cli, host, review):
    records = FIXTURES / "pending-view/samples/claims.csv"
    typed = "what\nrej\n9\n0, 2\nno\nlost receipt\nmaybe\nn\n"
    code, screen = on_a_terminal("call", "pending-view/review", "--records", records, typed=typed)
    assert (code, '"decided": 2' in screen, "2  103       18.2" in screen) == (0, True, True)
    answers = [each["answer"] for each in next(reversed(list(host.journal.export()))).answers]
    assert answers == [REJECT | {"rows": [0, 2]}, {"reason": "lost receipt", "may_resubmit": False}]
    assert "Expense claims" in cli("pending", "r").stderr
    cli("answer", "r", json.dumps(REJECT), "--step", 1, code=4)
    cli("approve", "r", "--yes", code=2)
    cli("stop", "--conversation", "c")
    cli("cancel", "r", code=1)


def test_a_form_on_the_terminal_types_its_fields_and_shows_text_as_text(host, steps):
    fields = {
        "id": {"type": "string", "title": "\x1b[2J\u202e"},
        "hours": {"type": "number", "maximum": 24},
        "size": {"enum": [1, "large"], "default": 1},
        "tags": {"type": "array"},
        "note": {"type": "string"},
    }
    schema = {"properties": fields, "required": ["hours", "id"]}
    host.call("pkg/show", {"code": f"raise Form('T', {schema})"}, call_id="f")
    code, screen = on_a_terminal("answer", "f", typed='007\nmany\n25\n7.5\n\n["a"]\n\n')
    assert (code, "\\u001b[2J\\u202e" in screen) == (0, True)
    assert host.receipt("f").value == {"id": "007", "hours": 7.5, "size": 1, "tags": ["a"]}

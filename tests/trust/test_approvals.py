import email
import json
import re
import socket
import threading

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from hypothesis import given, settings
from hypothesis import strategies as st

import plugbay
from support import FIXTURES, descendants, ending, eventually, on_a_terminal, python

ECHO = "def echo(call: Call, **arguments):\n    return [arguments, call.records]"
HIGH = {"echo": {"risk": "high"}}
TRICKY = st.text(
    st.sampled_from('a "\\\n\r\x1b\x7f\x85\xa0\u202e\u2066\u200b\u3164\ufe0f\U000e0041é')
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | TRICKY
    | st.text()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=8,
)


def section(summary, heading):
    return re.search(rf"^{heading}:\n((?:  .*\n?)*)", summary, re.M)[1]


def test_what_was_shown_was_recorded_and_ran(open_host, install):
    install(ECHO, tools=HIGH)
    shown = []

    def approve(request):
        shown.append(request.summary)
        request.arguments.clear()
        sent.clear()
        return True

    host, sent = open_host(approve=approve), {}

    @settings(max_examples=200)
    @given(st.dictionaries(TRICKY, VALUES, max_size=4), VALUES, st.booleans())
    def check(arguments, cell, as_text):
        sent.update(arguments)
        receipt = host.call(
            "pkg/echo", json.dumps(sent) if as_text else sent, records=[{"c": cell}]
        )
        recorded = host.receipt(receipt.id).request
        read = [
            json.loads(section(shown[-1], "Arguments")),
            [json.loads(section(shown[-1], "Records"))],
        ]
        versions = (
            read,
            [recorded.arguments, recorded.records],
            receipt.value,
            [arguments, [{"c": cell}]],
        )
        assert len(set(map(json.dumps, versions))) == 1
        assert recorded.summary == shown[-1]
        assert shown[-1].replace("\n", "").isprintable() and not set(shown[-1]) & set(
            "\u3164\ufe0f"
        )

    check()


def test_a_decision_is_bound_to_the_digest(host, install):
    install(ECHO, tools=HIGH)
    one, other = (host.call("pkg/echo", {"n": n}) for n in (1, 2))
    decision = {"approved": True, "digest": one.request.digest}
    assert ending(host.answer(other.id, decision)) == ("failed", "stale_answer")
    assert host.answer(one.id, decision).status == "completed"
    assert host.call("pkg/echo", {"n": 1}).status == "pending"


def test_another_process_approves_or_denies(cli, host, install):
    install(ECHO, tools=HIGH)
    for name in "abc":
        cli("call", "pkg/echo", '{"to": "x\u202ey"}', "--id", name, code=4)
    assert [line.split()[0] for line in cli("pending").stdout.splitlines()] == ["Call", *"abc"]
    assert "x\\u202ey" in cli("pending", "a").stdout
    cli("approve", "a", code=2)
    cli("approve", "a", "--yes", "--digest", "0", code=1)
    cli("approve", "a", "--yes", "--track", "cloud", code=3)
    cli("approve", "a", "--yes")
    assert "it is completed" in cli("approve", "a", "--yes", code=3).stderr
    cli("approve", "b", "--deny", code=7)
    code, screen = on_a_terminal("approve", "c", typed="y\n")
    assert (code, "x\\u202ey" in screen, "\u202e" in screen) == (0, True, False)
    assert [host.receipt(name).approved for name in "abc"] == [True, False, True]


def test_a_thousand_pending_calls_hold_no_worker_and_cost_another_call_nothing(open_host, install):
    install(ECHO + "\ndef quick(): return 1", tools=HIGH)
    host = open_host(max_workers=1)

    def database_steps():
        steps, database = [], host._core.home.tracks["local"]
        for connection in (database._writer, *database._readers):
            connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
        assert host.call("pkg/quick", call_id=f"quick-{len(host.pending())}").value == 1
        steps.clear()
        assert host.call("pkg/quick", call_id=f"again-{len(ids)}", conversation="c").value == 1
        return len(steps)

    ids = []
    host.call("pkg/quick", call_id="warm", conversation="c")
    before = database_steps()
    host._core.pool.retire(lambda slot: True)
    ids += [host.call("pkg/echo", {"n": n}, conversation="c").id for n in range(1000)]
    assert ([each.id for each in host.pending()], descendants()) == (ids, [])
    assert 0 < database_steps() <= before
    assert host.answer(ids[500], {"approved": True}).value[0] == {"n": 500}
    host.new_epoch()
    assert (host.pending(), host.epoch(), ending(host.receipt(ids[0]))) == (
        [],
        1,
        ("cancelled", "stale_epoch"),
    )


def test_a_script_that_a_model_asks_for_is_reviewed_once_per_digest(host, open_host, skill):
    skill({"a.py": "print('first')", "b.py": ""})
    assert host.run("demo", "a.py").status == "completed"

    def by_model(script="a.py", *args, **options):
        return host.run("demo", script, args, by_model=True, **options)

    denied = by_model()
    assert "print('first')" in section(denied.request.summary, "Script")
    host.answer(denied.id, {"approved": False})
    assert open_host().answer(by_model().id, {"approved": True}).result() == b"first\n"
    assert by_model("./a.py", "other").status == "completed"
    assert by_model(track="cloud").status == "pending"
    assert [by_model("b.py").status, by_model(account="guest").status] == ["pending"] * 2
    host.answer(by_model("-m timeit", "-h").id, {"approved": True})
    assert by_model("-m timeit", "-h").status == "pending"
    host.grants.revoke("demo")
    host.answer(by_model().id, {"approved": True}).result()
    skill({"b.py": "# a file beside it changed"})
    assert by_model().status == "pending"


class Mailbox:
    def __init__(self):
        self.mails, self.reply = [], threading.Event()
        self.reply.set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content))
        self.reply.wait()
        return "250 OK"


@pytest.fixture
def mail(host):
    def check_password(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"correct horse", handled=False)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    box = Mailbox()
    server = Controller(
        box,
        "127.0.0.1",
        port,
        authenticator=check_password,
        auth_require_tls=False,
        server_hostname="localhost",
    )
    server.start()
    allow = plugbay.Permissions(network=[f"localhost:{port}"], secrets=["SMTP_PASSWORD"])
    host.install(FIXTURES / "mail", allow=allow)
    host.secrets.set("mail", "SMTP_PASSWORD", "correct horse")
    box.letter = {
        "sender": "a@example.com",
        "to": ["b@example.com"],
        "subject": "Hi",
        "body": "é",
        "port": port,
    }
    yield box
    box.reply.set()
    server.stop()


AIOSMTPD = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")


@AIOSMTPD
def test_mail_goes_once_and_only_when_approved(host, mail):
    pending = host.call("mail/send", mail.letter, documents=[("a.csv", b"1")], call_id="m")
    assert (pending.status, mail.mails) == ("pending", [])
    sent = host.answer("m", {"approved": True})
    assert host.call("mail/send", mail.letter, documents=[("a.csv", b"1")], call_id="m") == sent
    [arrived] = mail.mails
    assert (arrived["Message-ID"], arrived.get_payload()[1].get_filename()) == (
        sent.result(),
        "a.csv",
    )
    some = host.call("mail/send", mail.letter | {"to": ["b@example.com", "nobody@example.com"]})
    assert host.answer(some.id, {"approved": True}).undone == ["nobody@example.com"]
    injected = mail.letter | {"subject": "Hi\r\nBcc: c@example.com"}
    assert ending(host.call("mail/send", injected)) == ("failed", "invalid_arguments")


@AIOSMTPD
@pytest.mark.parametrize("moment", ["approved", "sent"])
def test_a_kill_between_approval_and_receipt_never_sends_a_second_mail(
    host, open_host, mail, moment
):
    program = """
        import os, sys, plugbay
        from plugbay.dispatch.exchange import Exchange
        if sys.argv[1] == "approved":
            Exchange.run = lambda self: os.kill(os.getpid(), 9)
        plugbay.Host().answer("m", {"approved": True})
    """
    host.call("mail/send", mail.letter, call_id="m")
    mail.reply.clear()
    with python(program, moment) as approver:
        eventually(lambda: mail.mails or approver.poll())
        approver.kill()
    mail.reply.set()
    eager = open_host(approve=lambda request: True)
    again = eager.call("mail/send", mail.letter, call_id="m")
    assert (ending(again), again.approved) == (("unknown", "interrupted"), True)
    assert ending(eager.answer("m", {"approved": True})) == ("failed", "not_pending")
    assert len(mail.mails) == (moment == "sent")

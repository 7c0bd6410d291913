"""What is charged, when, and how often."""

import contextlib
import signal

import apsw
import pytest

from gateway_process import serving
from plugbay.server import credits
from support import eventually


@contextlib.contextmanager
def database(gateway):
    with contextlib.closing(apsw.Connection(str(gateway.home / "server.db"))) as connection:
        connection.set_busy_timeout(10_000)
        yield connection


def test_nothing_is_reserved_and_an_empty_balance_admits_nothing(gateway, new_caller, marks):
    caller = new_caller(gateway, credits=1)
    with caller.waiting("slow") as lines:
        assert caller.balance == 1
        assert caller.call()["credits"] == 10
        assert caller.outcome(id="later") == "no_credits"
        (marks / "slow.go").touch()
        assert "event: reply" in list(lines)
    assert caller.get("/v1/admission").json()["balance"] == -19
    for amount, outcome in (19, "no_credits"), (1, "reply"):
        with gateway.store() as store:
            credits.give(store, caller.name, amount)
        assert caller.outcome(id="later") == outcome


@pytest.mark.parametrize("order", ["crash", "model_refused", "context_overflow", "unsendable"])
def test_a_failed_call_is_free_and_uses_up_its_id(caller, order):
    assert caller.outcome(order, id="failing") != "reply"
    assert caller.outcome(id="failing") == "call_used"
    assert (caller.balance, caller.charges) == (1000, [])


def test_a_disconnect_cancels_the_model_and_is_free(caller, marks):
    with caller.waiting("left"):
        pass
    eventually((marks / "left.cancelled").exists)
    assert caller.outcome(id="left") == "call_used"
    assert (caller.balance, caller.charges) == (1000, [])


def test_one_id_buys_one_call_from_two_servers_at_once(
    tmp_path, postgres, puppet_env, new_caller, marks, threads
):
    options = tmp_path / "s", ["puppet:a"], puppet_env, (), postgres.new_database()
    with serving(*options) as gateway, serving(*options) as second:
        body = (caller := new_caller(gateway)).body(id="raced")
        urls = [f"{each.url}/v1/model-calls" for each in (gateway, second)] * 10
        statuses = threads.map(lambda url: caller.http.post(url, json=body).status_code, urls)
        assert sorted(statuses) == [200] + [409] * 19
    assert (marks / "raced").read_text() == "asked\n"
    assert caller.balance == 990


def test_ids_belong_to_their_account(gateway, new_caller):
    assert [new_caller(gateway).outcome(id="same") for _ in range(2)] == ["reply", "reply"]


def test_charges_and_used_ids_outlive_a_kill(tmp_path, puppet_env, new_caller):
    with serving(tmp_path / "s", ["puppet:a"], puppet_env) as first:
        caller = new_caller(first)
        assert caller.outcome(id="paid") == "reply"
        with caller.waiting("killed"):
            first.process.kill()
    with serving(tmp_path / "s", ["puppet:a"], puppet_env) as caller.gateway:
        assert [caller.outcome(id=each) for each in ("paid", "killed")] == ["call_used"] * 2
        assert ([entry.id for entry in caller.charges], caller.balance) == (["paid"], 990)


def test_a_waiting_commit_holds_up_no_other_request(caller, gateway, marks, threads):
    with caller.waiting("locked") as lines, database(gateway) as connection:
        connection.execute("BEGIN IMMEDIATE")
        (marks / "locked.go").touch()
        rest = threads.submit(list, lines)
        for _ in range(30):
            assert caller.get("/v1/admission").json()["balance"] == 1000
        assert not rest.done()
        connection.execute("ROLLBACK")
        assert "event: reply" in rest.result()
    assert caller.balance == 990


def test_no_reply_is_sent_if_its_charge_fails(tmp_path, puppet_env, new_caller, marks):
    with serving(tmp_path / "s", ["puppet:a"], puppet_env) as gateway:
        caller = new_caller(gateway)
        with database(gateway) as connection:
            connection.execute(
                "CREATE TRIGGER full BEFORE UPDATE ON accounts BEGIN SELECT RAISE(FAIL, 'no'); END"
            )
        assert caller.outcome() == "gateway_unavailable"
        assert caller.outcome(id="after-failure") == "gateway_unavailable"
        assert not (marks / "after-failure").exists()
        assert (caller.balance, caller.charges) == (1000, [])


def test_a_call_cut_off_by_a_shutdown_is_free(tmp_path, puppet_env, new_caller, marks):
    with serving(tmp_path / "s", ["puppet:a"], puppet_env) as gateway:
        caller = new_caller(gateway)
        with caller.waiting("cut-off"):
            gateway.process.send_signal(signal.SIGINT)
            gateway.process.wait()
    assert (marks / "cut-off.cancelled").exists()
    assert caller.charges == []
    assert "Traceback" not in gateway.log.read_text()

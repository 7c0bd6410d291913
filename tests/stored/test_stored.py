"""What each version stored must open, whole, in every later one. Never rewrite an archive here."""

import json
import tarfile
from pathlib import Path

import psycopg
import pytest
from procrastinate.schema import SchemaManager

import plugbay
from playbook import Playbook, plays
from plugbay.server import audit
from plugbay.server.running import serving

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
COUNT = "record-store/increment", {"key": "visits"}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def kept(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "kept", filter="tar")
    return tmp_path / "kept"


def test_there_is_one():
    assert ARCHIVES


def test_a_home_opens_and_goes_on(kept, open_host):
    host = open_host(kept / "home", key_file=kept / "key", providers=[desk := plugbay.Desk()])
    assert vars(host.journal.verify()) == {"calls": 10, "problems": []}
    again = host.call(*COUNT, call_id="counted")
    assert (again.replayed, again.value, host.call(*COUNT).value) == (True, 1, 3)
    assert host.store("record-store", track="cloud", account="alice") == {"visits": 1}
    assert host.receipt("copied").documents[0].read_bytes() == b"x"
    assert host.receipt("ran").stdout == host.run("demo", "hello.sh").result() == b"hello\n"
    assert host.call("kit/knows").value is True
    assert host.answer("waiting", {"action": "approve", "rows": [0]}).value["decided"] == 1

    talk = plugbay.Conversation(host, "talk", model=Playbook())
    assert (talk.messages[-1].text, talk.send(plays(COUNT)).text) == ("2", "4")

    note = {"id": host.receipt("note").value["id"]}
    assert host.call("note/read", note).value["text"] == "Ship"
    desk.revert("typed")
    assert host.call("note/read", note).value["text"] == ""
    assert plugbay.SignIn.read(host, "alice").token == (kept / "token").read_text()


def restored(postgres, dump):
    database = postgres.new_database()
    for script in dump.read_text(), SchemaManager.get_schema():
        with psycopg.connect(database) as connection:
            connection.execute(script)
    return database


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_server_opens_and_goes_on(request, kept, host, engine):
    database = None
    if engine == "postgres":
        kept /= "postgres"
        database = restored(request.getfixturevalue("postgres"), kept / "dump.sql")
    with serving(kept, {"playbook": Playbook()}, database=database) as server:
        (sign_in := plugbay.SignIn(server.url, (kept / "token").read_text())).keep(host)
        assert sign_in.admission()[:3] == ("alice", "alice", 980)
        talk = plugbay.CloudConversation(host, "talk")
        assert (talk.messages[-1].text, talk.run["credits"]) == ("1", 20)
        read = "plugbay__read", {"document": "large", "start": 69_990}
        assert talk.send(plays(read)).text == "0123456789"
        with plugbay.Cloud(host) as cloud:
            assert cloud.receipt("copied").documents[0].read_bytes() == b"x"
            assert cloud.receipt("waiting").view.rows == [{"employee": "007", "amount": 42.5}]
            assert "kit" in [
                each["name"] for each in cloud.request("GET", "devices")["devices"][0]["packages"]
            ]
        lines = b"".join(audit.pages(server.store, "alice")).splitlines()
        actions = [json.loads(line)["action"] for line in lines]
        assert (actions[0], actions[-1]) == ("account.added", "run.ended")
        assert "audit.broken" not in actions

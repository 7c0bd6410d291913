"""The cloud track, as people type it."""

import json
import re
import signal
import subprocess

import pytest

import playbook
from gateway_process import serving
from playbook import plays
from support import COMMAND, FIXTURES, on_a_terminal


@pytest.fixture(scope="module")
def database():
    """The engines differ in nothing that a command does."""


@pytest.fixture
def served(tmp_path):
    with serving(
        tmp_path / "server", ["playbook"], playbook.installed_in(tmp_path / "model")
    ) as one:
        yield one
        assert "Traceback" not in one.log.read_text()


def test_a_member_chats_and_an_approver_lets_a_write_through(
    served, cli, work, monkeypatch, tmp_path
):
    def admin(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("PLUGBAY_KEY_FILE", str(served.key))
            return cli("--home", served.home, "admin", *arguments).stdout

    def boss(*arguments, **options):
        return cli("--home", tmp_path / "boss", *arguments, **options)

    admin("account", "add", "boss", "--org", "acme", "--role", "approver", "--role", "admin")
    boss("login", served.url, stdin=admin("token", "new", "boss"))
    cli("login", served.url, stdin=served.account("member", 1000))
    assert "forbidden" in cli("cloud", "allow", "work", code=3).stderr
    assert boss("cloud", "allow", "work").stdout == admin("allow", "acme") == "work\n"

    chat = "chat", "--track", "cloud", "-c", "first"
    told = cli(*chat, plays(("work/send", {"to": "all"})), code=4).stderr
    call = re.search(r"`plugbay cloud approve (\S+)`", told)[1]
    shown = boss("cloud", "approve", call, code=2).stderr
    assert '"to": "all"' in shown
    boss("cloud", "approve", f"member/{call}", "--digest", re.search(r"Digest:\n  (\w+)", shown)[1])
    done = cli(*chat, "--resume")
    assert (done.stdout, done.stderr.splitlines()[-1]) == (
        "1\n",
        "conversation first: completed, 20 credits",
    )

    for withdrawal in ("cloud", "approve", "--deny"), None:
        call = json.loads(
            cli(*chat, "--json", plays(("work/send", {})), code=4).stdout.splitlines()[-1]
        )
        if withdrawal:
            cli(*withdrawal, call["pending"]["id"])
            assert cli(*chat, "--resume").stdout.startswith("denied")
        else:
            cli("stop", "--track=cloud", "--conversation=first")
            assert boss("cloud", "approvals", "--json").stdout == "[]\n"
    assert "package_not_allowed" in cli(*chat, "--allow=.", "Hi", code=3).stderr

    code, screen = on_a_terminal(*chat, plays(("work/ask", {})), typed="7\n")
    assert (code, screen.endswith("7\n")) == (0, True)
    assert [each["id"] for each in json.loads(cli("chats", "--track=cloud", "--json").stdout)] == [
        "first"
    ]
    assert boss("cloud", "audit").stdout == admin("audit", "acme")
    assert '"action":"call.approved"' in admin("audit", "acme", "--since", "2001-02-03")


def test_connect_serves_until_it_is_signalled_and_logout_removes_the_device(me, cli):
    with subprocess.Popen(
        [*COMMAND, "connect", "--name=desk"], stdout=-1, stderr=-1, text=True
    ) as connect:
        assert connect.stdout.readline().endswith(": connected\n")
        assert me.post("calls", id="one", tool="work/add", arguments={"a": 1, "b": 2})["value"] == 3
        cli("install", FIXTURES / "record-store", "--yes")
        assert re.search(r"desk +online .*work", cli("cloud", "devices").stdout)
        connect.send_signal(signal.SIGTERM)
        assert "one work/add completed" in connect.communicate()[1]
    assert connect.returncode == 0
    assert "record-store" in [each["name"] for each in me.get("devices")["devices"][0]["packages"]]
    cli("logout")
    assert me.get("devices") == {"devices": []}
    assert "not_signed_in" in cli("connect", code=3).stderr


def test_a_second_process_may_not_serve_one_sqlite_file(served, cli, monkeypatch):
    assert "key_missing" in cli("--home", served.home, "serve", "--port=0", code=3).stderr
    monkeypatch.setenv("PLUGBAY_KEY_FILE", str(served.key))
    assert "server_running" in cli("--home", served.home, "serve", "--port=0", code=3).stderr


def test_conform_can_go_through_a_given_server(person, server, cli, monkeypatch):
    arguments = "conform", FIXTURES / "pending-view", "--examples=1", f"--host=server:{server.url}"
    monkeypatch.setenv("PLUGBAY_TOKEN", (me := person()).token)
    cli(*arguments)
    assert {"call.approved", "device.removed"} < {entry["action"] for entry in me.audit()}
    assert me.get("devices") == {"devices": []}


def test_a_new_server_says_where_it_and_its_key_are(cli, home, tmp_path):
    said = cli("admin", "account", "add", "alice").stderr
    [key] = (tmp_path / "config/plugbay/keys").iterdir()
    assert f"Made a new server in {home}. Back up its key: {key}" in said
    assert "Made" not in cli("admin", "account", "add", "bob").stderr
    assert "only a server" in cli("backup", "copy", "--key", "copy.key", code=3).stderr

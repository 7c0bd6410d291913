"""`admin`, `login`, `logout` and `serve`, as a person types them."""

import contextlib
import json
import os
import pty
import select
import subprocess
import sys

import apsw
import pytest

from plugbay import PlugbayError, SignIn
from plugbay.cloud.sign_in import check_url
from support import COMMAND, FIXTURES


def test_a_running_server_sees_what_admin_does(gateway, caller, cli, monkeypatch):
    monkeypatch.setenv("PLUGBAY_KEY_FILE", str(gateway.key))

    def admin(*arguments, **options):
        return cli("--home", gateway.home, "admin", *arguments, **options)

    def listed(*arguments):
        return json.loads(admin(*arguments, "--json").stdout)

    admin("account", "add", "ada", "--org", "engines")
    assert "account_exists" in admin("account", "add", "ada", code=3).stderr
    assert "unknown_account" in admin("credit", "nobody", 5, code=3).stderr
    admin("credit", "ada", "1.5", code=2)
    [token] = admin("token", "new", "ada").stdout.splitlines()
    caller.http.headers["Authorization"] = f"Bearer {token}"
    assert caller.outcome() == "no_credits"
    admin("credit", "ada", 100)
    assert caller.outcome() == "reply"
    admin("credit", "ada", -20)
    assert [entry["amount"] for entry in listed("ledger", "ada")] == [100, -10, -20]
    assert "puppet:a" in admin("ledger").stdout
    assert {"name": "ada", "organisation": "engines", "balance": 70, "roles": []} in listed(
        "account", "list"
    )
    [made] = listed("token", "list", "ada")
    admin("token", "revoke", made["id"])
    assert caller.outcome() == "unauthorized"
    assert "unknown_token" in admin("token", "revoke", "0", code=3).stderr


def test_admin_refuses_a_missing_or_newer_store(cli, home):
    assert "there is no server" in cli("admin", "ledger", code=3).stderr
    cli("admin", "account", "add", "ada")
    assert (home / "server.db").stat().st_mode & 0o777 == 0o600
    with contextlib.closing(apsw.Connection(str(home / "server.db"))) as connection:
        connection.execute("UPDATE server SET format = 2")
    assert "newer_format" in cli("admin", "ledger", code=3).stderr


def test_serve_says_what_it_lacks(cli):
    assert "unknown_model" in cli("serve", "--port=0", "--model=nothing", code=3).stderr
    program = "import sys, plugbay; sys.modules['psycopg'] = None; plugbay.command_line()"
    command = [sys.executable, "-c", program, "serve", "--database=postgresql:///none"]
    assert "server extra" in subprocess.run(command, capture_output=True, text=True).stderr


def test_login_and_logout_move_one_accounts_epoch(gateway, caller, cli, host, home):
    assert "unauthorized" in cli("login", gateway.url, stdin="pb_wrong\n", code=3).stderr
    cli("login", gateway.url, stdin="", code=2)
    assert (SignIn.read(host), host.epoch()) == (None, 0)

    host.install(FIXTURES / "pending-view")
    waiting = host.call("pending-view/review", records=[])
    done = cli("login", gateway.url, stdin=f"{caller.token}\n")
    assert f"This cancels {waiting.id}" in done.stderr
    assert "--model gateway:puppet:a" in done.stdout
    assert (SignIn.read(host), host.epoch()) == (SignIn(gateway.url, caller.token), 1)
    assert (SignIn.read(host, "other"), host.epoch(account="other")) == (None, 0)
    kept = b"".join(path.read_bytes() for path in home.glob("*.db*"))
    assert caller.token not in f"{kept} {SignIn.read(host)} {done.stdout} {done.stderr}"

    cli("logout")
    assert (SignIn.read(host), host.epoch()) == (None, 2)


def test_the_prompt_hides_the_token(gateway, caller, host):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*COMMAND, "login", gateway.url], start_new_session=True, **streams):
        screen = b""
        while b"Token:" not in screen:
            screen += os.read(ours, 1024)
        os.write(ours, f"{caller.token}\n".encode())
    while select.select([ours], [], [], 0)[0]:
        screen += os.read(ours, 1024)
    os.close(ours), os.close(theirs)
    assert caller.token.encode() not in screen
    assert SignIn.read(host).token == caller.token


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("http://gateway.invalid", "insecure_url"),
        ("http://127.0.0.1.invalid", "insecure_url"),
        ("http://127.0.0.1@gateway.invalid", "invalid_option"),
        ("gateway.invalid", "invalid_option"),
        ("https://gateway.invalid:port", "invalid_option"),
        ("https://gateway.invalid?token=1", "invalid_option"),
    ],
)
def test_an_unsafe_address_is_refused_by_its_text_alone(url, code):
    for check in check_url, lambda url: SignIn(url, "token"):
        with pytest.raises(PlugbayError, match=code):
            check(url)

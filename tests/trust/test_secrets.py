import base64
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plugbay
from plugbay.redaction import Redactor, Stream
from support import ending, on_a_terminal, output_of, python

SECRET = 'hunter2 "é/+&\\ tail-0123456789'
TOOLS = """
    import base64, json, urllib.parse
    from plugbay_abi import Form
    OLD = []

    def length(call: Call, name: str = "KEY"):
        return len(call.secret(name)), "KEY" in os.environ
    def leak(call: Call, end: str):
        key = call.secret("KEY")
        OLD.append(key)
        basic = [base64.b64encode(f"{user}:{key}".encode()) for user in ("a", "ab", "abc")]
        print(OLD, json.dumps(key), urllib.parse.quote(key), key.encode(), basic)
        call.progress(1, message=key)
        call.emit_record({key: [key]})
        call.emit_document("out.txt", "x" * (2**20 - 5) + key)
        exec(end)
        return {"key": f"<{key}>"}
    def typed(call: Call) -> int:
        return "x" * 25 + call.secret("KEY")
"""


@pytest.fixture
def keyed(host, package):
    def install(name="pkg", **options):
        source = package(TOOLS, name=name, permissions={"secrets": ["KEY"]})
        return host.install(source, **{"grant": True, "unattended": True} | options)

    install()
    host.secrets.set("pkg", "KEY", SECRET)
    return install


def test_only_the_granted_package_and_account_get_it(host, keyed):
    for track in ("local", "cloud"):
        assert host.call("pkg/length", track=track).value == [len(SECRET), False]
    keyed("other")
    for tool, account in (("other/length", "default"), ("pkg/length", "guest")):
        missing = host.call(tool, account=account)
        assert ending(missing) == ("failed", "secret_missing")
        assert "plugbay secret set" in missing.error.hint
    assert "secret=ELSE" in host.call("pkg/length", {"name": "ELSE"}).error.hint
    host.grants.revoke("pkg")
    assert ending(host.call("pkg/length")) == ("failed", "permission_denied")
    host.remove("pkg")
    keyed()
    assert ending(host.call("pkg/length")) == ("failed", "secret_missing")


@pytest.mark.parametrize(
    "end",
    [
        "pass",
        "raise ValueError(key)",
        "raise ToolError(key, hint=key)",
        "raise Partial(key, done=[key], undone=[])",
        "raise Form(key, {'description': key})",
        "call.connect('a-b', 1)",
    ],
)
def test_it_is_redacted_from_all_of_a_receipt(host, keyed, end):
    receipt = host.call("pkg/leak", {"end": end})
    everything = json.dumps(receipt.to_json()) + "".join(
        d.read_bytes().decode() for d in receipt.documents
    )
    assert "[redacted]" in receipt.logs and receipt.progress[0].message == "[redacted]"
    assert "hunter2" not in everything and "0123456789" not in everything
    for user in ("a", "ab", "abc"):
        assert base64.b64encode(f"{user}:{SECRET}".encode()).decode()[8:-4] not in everything
    assert host.receipt(receipt.id) == receipt


def test_a_package_of_the_same_name_from_elsewhere_does_not_get_it(host, keyed, package):
    stranger = package(TOOLS, version="2", permissions={"secrets": ["KEY"]})
    host.install(stranger, grant=True, unattended=True)
    assert ending(host.call("pkg/length")) == ("failed", "secret_missing")
    assert host.call("pkg@1.0.0/length").status == "completed"


def test_no_cut_leaves_a_part_of_it(host, keyed):
    cuts = (
        "call.progress(2, message='x' * 480 + key); print(key * 200_000); "
        "raise ValueError('x' * 65_500 + key + 'x' * 65_520)"
    )
    everything = json.dumps(host.call("pkg/leak", {"end": cuts}).to_json())
    assert "bytes left out" in everything
    assert "hunter" not in everything and "6789" not in everything
    assert b"Ym9iOmh1bnRlcjI" not in Redactor(["hunter2"]).data(base64.b64encode(b"bob:hunter2"))


def test_no_message_quotes_a_part_of_it_and_an_old_value_stays_redacted(host, keyed):
    assert "hunter" not in host.call("pkg/typed").error.message
    assert host.call("pkg/leak", {"end": "pass"}).value == {"key": "<[redacted]>"}
    host.secrets.set("pkg", "KEY", "another-value")
    assert host.call("pkg/leak", {"end": "pass"}).logs.startswith("['[redacted]', '[redacted]']")


def test_a_script_has_it_as_a_variable_and_it_never_touches_the_disk(host, skill):
    script = """
        grep -qF -- "$KEY" ../inputs/order && echo on disk
        echo "${#KEY}"; printf %s "${KEY:0:5}"; sleep 0.05; echo "${KEY:5}"
        echo "$KEY" >&2; echo "$KEY" > file; printf hunt; exit 1
    """
    skill({"a.sh": script}, allow=plugbay.Permissions(secrets=["KEY"]), unattended=True)
    assert host.run("demo", "a.sh").error.code == "secret_missing"
    host.secrets.set("demo", "KEY", SECRET)
    heard = []
    receipt = host.run("demo", "a.sh", on_output=lambda stream, data: heard.append(data))
    assert receipt.stdout == b"%d\n[redacted]\nhunt" % len(SECRET)
    assert receipt.stderr == receipt.documents[0].read_bytes() == b"[redacted]\n"
    assert b"hunte" not in b"".join(heard)
    assert not any(b"hunter2" in p.read_bytes() for p in host.home.rglob("*") if p.is_file())


@given(
    st.lists(st.sampled_from([b"abab", b"ababab", b"ab", b"a", b"c", b"cabab"]), max_size=12),
    st.data(),
)
def test_a_stream_is_redacted_however_it_is_cut(pieces, data):
    redactor, whole = Redactor(["ababab", "abababc", "cababa"]), b"".join(pieces)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=6)))
    stream = Stream(redactor)
    fed = [stream.feed(whole[a:b]) for a, b in zip([0, *cuts], [*cuts, len(whole)], strict=True)]
    assert b"".join(fed) + stream.finish() == redactor.data(whole)


def test_the_commands(cli, host, keyed):
    cli("secret", "set", "pkg", "KEY", stdin="from a pipe\r\n")
    assert host.call("pkg/length").value[0] == len("from a pipe")
    assert on_a_terminal("secret", "set", "pkg", "KEY", "in-argv", typed="")[0] == 2
    assert "6 to" in cli("secret", "set", "pkg", "KEY", stdin="abc", code=2).stderr
    assert "does not ask" in cli("secret", "set", "pkg", "KYE", stdin="a typo!", code=3).stderr
    assert cli("secret", "list").stdout.split() == ["Package", "Secret", "pkg", "KEY"]
    cli("secret", "remove", "pkg", "KEY")
    cli("secret", "remove", "pkg", "KEY", code=1)


def test_rotating_the_master_key(cli, host, open_host, keyed, tmp_path):
    before = host.call("pkg/length")
    (tmp_path / "old.key").write_text(old := host.key_path.read_text())
    [(sealed,)] = host._core.home.catalog.query("SELECT secret FROM home")
    host.backup(tmp_path / "early", tmp_path / "early.key")
    cli("key", "rotate")
    assert open_host().key_path.read_text() != old
    cli("--home", tmp_path / "early", "key", "rotate")
    assert not any(sealed in path.read_bytes() for path in host.home.glob("home.db*"))
    with pytest.raises(plugbay.HomeError, match="wrong_key"):
        open_host(key_file=tmp_path / "old.key")
    host.backup(tmp_path / "copy", tmp_path / "copy.key")
    for other in (
        host,
        open_host(),
        open_host(tmp_path / "early"),
        open_host(tmp_path / "copy", key_file=tmp_path / "copy.key"),
    ):
        assert (other.receipt(before.id), other.call("pkg/length").value) == (before, before.value)


def test_a_rotated_key_is_hidden_from_hosts_that_are_already_open(host, open_host, tmp_path):
    (tmp_path / "granted").mkdir()
    handle = host.files.allow(tmp_path / "granted", always=True).handle
    open_host().rotate_key(tmp_path / "granted/new.key")
    read = host.call("files/read", {"handle": handle, "path": "new.key"})
    assert ending(read) == ("failed", "permission_denied")


def test_a_key_file_is_never_replaced(open_host, tmp_path):
    host = open_host(key_file=tmp_path / "shared.key")
    for taken in (None, tmp_path / "shared.key"):
        with pytest.raises(plugbay.HomeError, match="key_exists"):
            host.rotate_key(taken)
    open_host(key_file=tmp_path / "shared.key").rotate_key(tmp_path / "new.key")
    assert open_host(key_file=tmp_path / "new.key").journal.verify().problems == []
    assert os.stat(tmp_path / "new.key").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("stored", [False, True])
def test_a_crash_during_a_rotation_loses_nothing(host, open_host, keyed, stored):
    program = """
        import os, sys, plugbay
        store = plugbay.KeyFile.store
        plugbay.KeyFile.store = lambda *a: (sys.argv[1] == "True" and store(*a), os._exit(0))
        plugbay.Host().rotate_key()
        sys.exit(1)
    """
    for _ in range(2):
        output_of(python(program, stored))
        assert open_host().call("pkg/length").status == "completed"

"""No path or link leads out of a grant."""

import json
import os

import pytest

import plugbay
from support import ending, on_a_terminal, write_files

DENIED = ("failed", "permission_denied")


def test_a_grant_is_for_one_conversation_or_always(host, open_host, folder):
    write_files(folder, {"a.txt": "text"})

    def reads(grant, **scope):
        return (
            open_host().call("files/read", {"handle": grant.handle, "path": "a.txt"}, **scope).value
        )

    once = host.files.allow(folder, conversation="c")
    assert reads(once, conversation="c")["text"] == "text"
    for scope in (
        {},
        {"conversation": "d"},
        {"conversation": "c", "track": "cloud"},
        {"conversation": "c", "account": "x"},
    ):
        assert reads(once, **scope) is None
        assert host.call("files/list", **scope).value == {"grants": []}
    always = host.files.allow(folder, always=True)
    assert reads(always) and reads(always, conversation="d", track="cloud")
    assert reads(always, account="x") is None
    assert (host.files.revoke(always.handle), reads(always), host.files.list()) == (
        True,
        None,
        [once],
    )
    with pytest.raises(plugbay.PlugbayError, match="either a conversation or always"):
        host.files.allow(folder)


def test_a_selected_file_opens_nothing_beside_it(host, folder):
    write_files(folder, {"a.txt": "chosen", "b.txt": "other"})
    handle = host.files.allow(folder / "a.txt", always=True, writable=False).handle
    assert host.call("files/read", {"handle": handle}).value["text"] == "chosen"
    found = host.call("files/search", {"handle": handle, "text": "o"}).value["matches"]
    assert [match["path"] for match in found] == ["a.txt"]
    for path in ("b.txt", "../b.txt", str(folder / "b.txt")):
        assert ending(host.call("files/read", {"handle": handle, "path": path})) == DENIED
    assert ending(host.call("files/write", {"handle": handle, "text": ""})) == DENIED
    (folder / "a.txt").unlink(), (folder / "a.txt").symlink_to("b.txt")
    assert host.call("files/read", {"handle": handle}).status == "failed"


def test_no_path_or_link_leads_out(files, folder, tmp_path):
    write_files(tmp_path, {"granted-too/secret": "secret", "granted/sub/a.txt": "inside"})
    outside = tmp_path / "granted-too"
    (folder / "file").symlink_to(outside / "secret")
    (folder / "dir").symlink_to(outside)
    (folder / "dangling").symlink_to(outside / "new")
    (folder / "near").symlink_to("sub")
    os.link(outside / "secret", folder / "hard"), os.mkfifo(folder / "fifo")
    paths = (
        "../granted-too/secret",
        str(outside / "secret"),
        "file",
        "dir/secret",
        "dir/new",
        "dangling",
        "hard",
    )
    for path in paths:
        assert ending(files("read", path)) == ending(files("write", path, text="x")) == DENIED
    assert ending(files("list", "dir")) == ending(files("list", "..")) == DENIED
    assert ending(files("read", "fifo")) == ("failed", "not_supported")
    assert files("search", text="secret").value["matches"] == []
    assert "dir/secret" not in json.dumps(files("list", recursive=True).value)
    assert files("read", "near/a.txt").value == files("read", str(folder / "sub/a.txt")).value
    assert (os.listdir(outside), (outside / "secret").read_text()) == (["secret"], "secret")


@pytest.mark.parametrize("swapped", ["granted/sub", "granted"])
def test_a_folder_swapped_for_a_link_during_a_confirmation(host, files, tmp_path, swapped):
    write_files(tmp_path, {"granted/sub/a": "same", "other/a": "same", "other/sub/a": "same"})
    pending = files("write", "sub/a", text="new", approve=False)
    (tmp_path / swapped).rename(tmp_path / "moved")
    (tmp_path / swapped).symlink_to(tmp_path / "other")
    assert ending(host.answer(pending.id, {"approved": True})) == DENIED
    assert {path.read_text() for path in tmp_path.glob("other/**/a")} == {"same"}


def test_no_grant_exposes_the_home_or_its_key(host, tmp_path):
    handle = host.files.allow(tmp_path, always=True).handle
    for path in (host.key_path, host.home / "locks"):
        assert ending(host.call("files/read", {"handle": handle, "path": str(path)})) == DENIED
        with pytest.raises(plugbay.PlugbayError, match="no grant exposes"):
            host.files.allow(path, always=True)
    assert (
        ending(host.call("files/write", {"handle": handle, "path": "home/x", "text": "x"}))
        == DENIED
    )
    found = host.call("files/search", {"handle": handle, "text": host.key_path.read_text()[:20]})
    assert (found.value["matches"], found.value["not_searched"]) == ([], 0)


def test_a_revoked_grant_stops_an_approved_change(host, files, folder):
    pending = files("write", "a", text="new", approve=False)
    host.files.revoke(files.handle)
    assert (ending(host.answer(pending.id, {"approved": True})), os.listdir(folder)) == (DENIED, [])


def test_the_commands(cli, folder):
    write_files(folder, {"a.txt": "one\ntwo\n"})
    cli("files", "allow", folder, code=2)
    handle = cli("files", "allow", folder, "--always").stdout.strip()
    assert f"{folder}  read, change  always" in cli("files", "list").stdout
    edit = json.dumps({"handle": handle, "path": "a.txt", "old": "two", "new": "2\x1b"})
    code, screen = on_a_terminal("call", "files/edit", edit, typed="y\n")
    assert (code, "  -two\r\n  +2\\u001b\r\n" in screen) == (0, True)
    cli("files", "revoke", handle)
    cli("files", "revoke", handle, code=1)

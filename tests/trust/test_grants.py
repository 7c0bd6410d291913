import json
import shutil

import pytest

import plugbay
from support import ending, write_package

TOOL = "def f(call: Call):\n    return call.store.get('k', 'ran')"
SOME = {"store": True, "network": ["api.example.com:443"]}


@pytest.fixture
def update(host, tmp_path):
    """Installs a version, agreeing if asked. Returns it, and what the person was asked for."""

    def install(version, permissions, folder="pkg", **options):
        asked = []
        source = write_package(tmp_path / folder, TOOL, version=version, permissions=permissions)

        def agree(package):
            asked.extend((package.permissions - package.granted).names())
            return True

        return host.install(source, **{"grant": agree} | options), asked

    return install


def test_only_an_update_that_asks_for_more_is_asked_about(update):
    assert update("1", SOME, unattended=True)[1] == ["store", "network=api.example.com:443"]
    same, asked = update("2", SOME)
    assert (asked, same.granted, same.unattended) == ([], same.permissions, True)
    more, asked = update("3", SOME | {"secrets": ["KEY"]})
    assert (asked, more.unattended) == (["secret=KEY"], False)
    less, asked = update("4", {"store": True})
    assert (asked, less.granted.names()) == ([], ["store"])


def test_a_grant_passes_to_no_other_source_nor_to_an_install_without_one(host, update):
    update("1", SOME)
    assert len(update("2", SOME, folder="elsewhere")[1]) == 2
    assert not update("3", SOME, grant=False)[0].granted
    assert ending(host.call("pkg/f")) == ("failed", "permission_denied")
    assert host.package("pkg@1").granted.store


def test_what_was_revoked_is_asked_for_again(host, update):
    update("1", SOME), update("2", SOME)
    host.grants.revoke("pkg", "network=API.example.com:443")
    assert [package.granted.names() for package in host.grants.list()] == [["store"]] * 2
    assert update("3", SOME)[1] == ["network=api.example.com:443"]
    with pytest.raises(plugbay.PackageError, match="not_granted"):
        host.grants.revoke("pkg", "secret=NONE")


def test_changing_a_grant_does_not_change_which_version_a_name_means(host, update):
    update("1", SOME), update("2", SOME)
    host.grants.revoke("pkg@1")
    assert (host.package("pkg").version, bool(host.package("pkg").granted)) == ("2", True)


@pytest.mark.parametrize("permissions", [SOME, {"store": True, "secrets": ["KEY"]}])
def test_reaching_out_needs_approval_unless_the_person_says_otherwise(host, update, permissions):
    update("1", permissions)
    pending = host.call("pkg/f")
    assert (pending.status, pending.request.risk, host.tools()["pkg/f"].risk) == (
        "pending",
        "high",
        "high",
    )
    host.grants.give("pkg", unattended=True)
    assert host.call("pkg/f").value == "ran"
    assert not host.grants.give("pkg", "secret=MORE").unattended


@pytest.mark.parametrize("change", ["give", "revoke"])
def test_an_approval_is_for_the_grants_that_were_shown(host, update, change):
    update("1", SOME)
    pending = host.call("pkg/f")
    assert "Grants:\n  store, network=api.example.com:443\n" in pending.request.summary
    getattr(host.grants, change)("pkg", "store" if change == "revoke" else "network=*:443")
    assert ending(host.answer(pending.id, {"approved": True})) == ("cancelled", "revoked")


def test_a_working_folder_gets_nothing_that_reaches_out(host, package):
    source = package(TOOL, permissions=SOME | {"secrets": ["KEY"], "shared_memory": True})
    assert host.develop(source).granted.names() == ["store"]


def test_the_commands(cli, package):
    source = package(TOOL, permissions=SOME)
    assert "asks for: store, network=api.example.com:443" in cli("install", source, code=3).stderr
    assert "not granted: store, network" in cli("install", source, "--no-grants").stdout
    shutil.rmtree(source)
    assert "each call needs approval" in cli("grant", "pkg").stdout
    assert "is granted: store\n" in cli("revoke", "pkg", "network=api.example.com:443").stdout
    assert json.loads(cli("grants", "--json").stdout)[0]["granted"] == ["store"]
    assert "there is no grant 'root'" in cli("grant", "pkg", "root", code=2).stderr


def test_a_revocation_during_an_update_is_not_lost(host, update):
    update("1", SOME, unattended=True)

    def revoke(step):
        if step.startswith("Loading"):
            host.grants.revoke("pkg")

    updated, _ = update("2", SOME, on_step=revoke)
    assert (updated.granted.names(), updated.unattended) == ([], False)


def test_adding_a_version_keeps_the_store(host, update):
    assert update(None, SOME)[0].lineage == update("1", SOME)[0].lineage
    assert update("2", SOME, folder="elsewhere")[0].lineage == host.package("pkg@1").lineage

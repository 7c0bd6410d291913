import os
import shutil
import zipfile

import pytest

import plugbay
from support import ending, write_package, write_skill

TOOL = "def f(): return 1"


@pytest.fixture
def keys(tmp_path):
    return {name: plugbay.new_signing_key(tmp_path / name) for name in ("ours", "theirs")}


@pytest.fixture
def packed(host, package, tmp_path, keys):
    def pack(version, key, **options):
        source = package(TOOL, version=version, **options)
        out = tmp_path / f"{version}-{key}.zip"
        return host.pack(source, out, key=key and tmp_path / key).path

    return pack


def test_the_same_content_gives_the_same_bytes(host, tmp_path, keys):
    files = {"b/z.txt": "z", "a.sh": "", "é.txt": ""}
    first = write_package(tmp_path / "one", TOOL, files=files)
    second = write_package(
        tmp_path / "two", TOOL, files=dict(reversed(files.items())) | {".git/x": ""}
    )
    for path in second.rglob("*.txt"):
        os.utime(path, (0, 0)), path.chmod(0o600)
    for folder in (first, second):
        (folder / "a.sh").chmod(0o755)
    made = [host.pack(folder, folder, key=tmp_path / "ours") for folder in (first, second, second)]
    assert len({each.path.read_bytes() for each in made}) == 1
    installed = host.install(made[0].path)
    assert (installed.digest, installed.publisher) == (made[0].package.digest, keys["ours"])
    assert host.call("pkg/f").value == 1
    (first / "a.sh").write_text("changed")
    with pytest.raises(plugbay.PlugbayError, match="not_saved"):
        host.pack(first, first)


def test_a_signing_key_is_never_packed_or_replaced(host, package, tmp_path, keys):
    source = package(TOOL)
    shutil.copy(tmp_path / "theirs", source / "notes")
    with pytest.raises(plugbay.PackageError, match="notes is a signing key"):
        host.pack(source, tmp_path / "out")
    with pytest.raises(plugbay.PlugbayError, match="not_saved"):
        plugbay.new_signing_key(tmp_path / "ours")
    assert (tmp_path / "ours").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["main.py", "added.py", ".plugbay-signature", "mode"])
def test_any_change_breaks_the_signature(host, packed, tmp_path, name):
    with zipfile.ZipFile(packed("1", "ours")) as archive:
        archive.extractall(tmp_path / "open")
    folder = tmp_path / "open/pkg"
    assert host.install(folder).publisher
    host.remove("pkg")
    (folder / "main.py").chmod(0o755) if name == "mode" else (folder / name).write_text("[]")
    with pytest.raises(plugbay.PackageError, match="bad_signature"):
        host.install(folder)


def test_an_update_needs_the_same_key_and_then_keeps_its_grants(host, packed):
    asks = {"permissions": {"store": True}}
    host.install(packed("1", "ours", **asks), grant=True)
    for key in ("theirs", None):
        with pytest.raises(plugbay.PackageError, match="publisher_changed"):
            host.install(packed("2", key))
    assert host.install(packed("2", "ours", **asks), grant=lambda package: False).granted.store
    assert host.install("pkg@2").publisher


def test_signing_installed_content_takes_nothing_over(host, packed):
    asks = {"permissions": {"store": True}}
    host.install(packed("1", None, **asks), grant=True)
    assert "is ignored" in host.install(packed("1", "theirs", **asks)).notes[0]
    assert not host.install(packed("2", "theirs", **asks), grant=lambda package: False).granted


def test_a_signed_skill_is_updated_from_any_file(host, tmp_path, keys):
    for word in ("old", "new"):
        source = write_skill(tmp_path / "demo", {"a.sh": f"echo {word}"})
        host.install(host.pack(source, tmp_path / "dist", key=tmp_path / "ours").path)
    assert host.run("demo", "a.sh").result() == b"new\n"


@pytest.mark.parametrize("for_the_home", [True, False])
def test_a_host_can_require_a_trusted_signature(
    host, open_host, packed, package, keys, for_the_home
):
    host.install(package(TOOL, name="earlier"))
    host.publishers.require(for_the_home)
    strict = open_host(require_signature=not for_the_home)
    assert ending(strict.call("earlier/f")) == ("failed", "signature_required")
    for attempt in (
        lambda: strict.install(packed("1", None)),
        lambda: strict.develop(package(TOOL)),
    ):
        with pytest.raises(plugbay.PackageError, match="signature_required"):
            attempt()
    with pytest.raises(plugbay.PackageError, match=f"untrusted_publisher.*{keys['ours']}"):
        strict.install(packed("1", "ours"))
    host.publishers.trust("Us", keys["ours"])
    strict.install(packed("1", "ours"))
    assert strict.call("pkg/f").value == 1
    assert host.publishers.remove("Us")
    assert ending(strict.call("pkg/f")) == ("failed", "untrusted_publisher")


def test_the_commands(cli, package):
    key = cli("publisher", "new", "key.pem").stdout.strip()
    archive = cli("pack", package(TOOL), "--key", "key.pem", "--out", "dist").stdout.strip()
    assert archive == "dist/pkg-1.0.0.zip"
    cli("publisher", "require", "on")
    assert "untrusted_publisher" in cli("install", archive, code=3).stderr
    cli("publisher", "trust", "Us", key)
    assert "signed by Us" in cli("install", archive).stdout
    assert key in cli("publisher", "list").stdout
    cli("publisher", "trust", "Us", "abc", code=2)


@pytest.mark.parametrize("name", [".env", ".env.local", "config/.env.production"])
def test_an_env_file_is_not_packed_but_its_example_is(host, package, tmp_path, name):
    folder = package("def f(): pass", files={name: "KEY=private", ".env.example": "KEY="})
    with pytest.raises(plugbay.PackageError, match="usually holds secrets"):
        host.pack(folder, tmp_path / "dist")
    (folder / name).unlink()
    assert host.pack(folder, tmp_path / "dist").path.exists()

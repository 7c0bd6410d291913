"""Installing from archives and git."""

import functools
import http.server
import io
import os
import shutil
import subprocess
import tarfile
import threading
import zipfile

import pytest

import plugbay
from plugbay.packages import archives
from plugbay.packages.git import Address
from support import skill_md, write_skill

FILE, LINK, HARD = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.fixture
def source(tmp_path):
    folder = write_skill(tmp_path / "made/demo", {"scripts/a.sh": "echo ran"})
    (folder / "scripts/a.sh").chmod(0o755)
    return folder


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "bztar"])
@pytest.mark.parametrize("wrapped", [True, False])
def test_an_archive_is_the_same_package_as_its_folder(host, source, tmp_path, kind, wrapped):
    inside = (source.parent, "demo") if wrapped else (source,)
    package = host.install(shutil.make_archive(tmp_path / "demo", kind, *inside))
    assert (package.notes, host.run("demo", "scripts/a.sh").result()) == ((), b"ran\n")
    assert host.install(source).digest == package.digest


def test_zips_from_windows_and_macos(host, tmp_path):
    with zipfile.ZipFile(tmp_path / "download.skill", "w") as archive:
        archive.writestr("demo\\SKILL.md", skill_md("demo"))
        archive.writestr("__MACOSX/demo/._SKILL.md", "")
    assert host.install(tmp_path / "download.skill").notes == ()


def tar_of(path, *entries):
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, value in (("SKILL.md", FILE, skill_md("demo")), *entries):
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, value * (kind != FILE)
            info.size = len(value) * (kind == FILE)
            tar.addfile(info, io.BytesIO(value.encode()))
    return path


@pytest.mark.parametrize(
    "entries",
    [
        [("../../../../../../escaped", FILE, "x")],
        [("{top}/escaped", FILE, "x")],
        [("link", LINK, "{top}/secret")],
        [("link", LINK, "../../../../../../secret")],
        [("link", HARD, "{top}/secret")],
        [("link", HARD, "../../../../../../secret")],
        [("link", LINK, "{top}"), ("link/escaped", FILE, "x")],
        [("link", LINK, "{top}"), ("link/escaped", LINK, "x")],
        [("a/b", LINK, ".."), ("c", LINK, "a/b/..")],
        [("fifo", tarfile.FIFOTYPE, "")],
        [("SKILL.md", FILE, "another")],
        [("d/" * 100 + "f", FILE, "")],
        [("n" * 100_000, FILE, "")],
    ],
)
def test_entries_that_leave_the_package_are_refused(host, tmp_path, entries):
    (tmp_path / "secret").write_text("secret")
    filled = [(n.format(top=tmp_path), kind, v.format(top=tmp_path)) for n, kind, v in entries]
    with pytest.raises(plugbay.PackageError, match="invalid_package"):
        host.install(tar_of(tmp_path / "bad.tgz", *filled))
    assert not os.path.lexists(tmp_path / "escaped")
    assert [*host.home.glob("packages/*"), *host.home.glob("hosts/*/*")] == []


def test_a_zip_link_is_held_to_the_same_rule(host, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("SKILL.md", skill_md("demo"))
        link = zipfile.ZipInfo("key")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(host.key_path))
    with pytest.raises(plugbay.PackageError, match="the link key leads out"):
        host.install(tmp_path / "bad.zip")


def test_links_inside_an_archive_work(host, tmp_path):
    entries = ("a/x", FILE, "x"), ("b/soft", LINK, "../a/x"), ("b/hard", HARD, "a/x")
    host.install(tar_of(tmp_path / "demo.tgz", *entries))
    assert [host.skill("demo").read_text(name) for name in ("b/soft", "b/hard")] == ["x", "x"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_large_and_damaged_archives_are_refused(host, source, tmp_path, monkeypatch, kind):
    (source / "zeros").write_bytes(bytes(2_000_000))
    archive = shutil.make_archive(tmp_path / "demo", kind, source)
    with monkeypatch.context() as patch:
        patch.setattr(archives, "MAX_BYTES", 1_000_000)
        with pytest.raises(plugbay.PackageError, match="too_large"):
            host.install(archive)
    os.truncate(archive, os.path.getsize(archive) // 2)
    with pytest.raises(plugbay.PackageError, match="invalid_package"):
        host.install(archive)


@pytest.fixture
def repository(source):
    def git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *identity, *arguments], cwd=source.parent, check=True)

    (source.parent / ".gitattributes").write_text("*.sh export-ignore text eol=crlf")
    git("init", "-q"), git("add", "."), git("commit", "-qm", "first"), git("tag", "v1")
    (source / "scripts/a.sh").write_text("echo newer")
    git("commit", "-qam", "second"), git("update-server-info")
    (source / "scripts/a.sh").write_text("echo not committed")
    return source.parent


def test_a_git_url_with_a_revision_and_a_folder(host, repository):
    for suffix, printed in (
        ("@v1#subdirectory=demo", b"ran\n"),
        ("#subdirectory=demo", b"newer\n"),
    ):
        assert host.install(f"git+{repository.as_uri()}{suffix}").name == "demo"
        assert host.run("demo", "scripts/a.sh").result() == printed
    first = subprocess.check_output(
        ["git", "rev-parse", "--short", "v1"], cwd=repository, text=True
    )
    host.install(f"{repository.as_uri()}@{first.strip()}#subdirectory=demo")
    assert host.run("demo", "scripts/a.sh").result() == b"ran\n"
    for wrong in ("@v9", "#subdirectory=none", "-none", "@--upload-pack=false"):
        with pytest.raises(plugbay.PackageError, match="fetch_failed"):
            host.install(repository.as_uri() + wrong)


def test_a_repository_with_another_kind_of_hash(host, repository, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    assert host.install(f"{repository.as_uri()}#subdirectory=demo").name == "demo"


def test_git_over_http_keeps_no_password(host, repository):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=repository)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://me:hunter2@127.0.0.1:{server.server_port}"
            assert "hunter2" not in host.install(f"{url}/.git").source
            with pytest.raises(plugbay.PackageError, match="fetch_failed") as failure:
                host.install(f"{url}/none")
            assert "hunter2" not in str(failure.value)
        finally:
            server.shutdown()
    assert host.run("demo", "scripts/a.sh").result() == b"newer\n"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("git@example.com:a/b.git", ("git@example.com:a/b.git", "HEAD", "")),
        ("git+ssh://git@example.com/a@feature/x", ("ssh://git@example.com/a", "feature/x", "")),
        ("https://example.com/a#v1", ("https://example.com/a", "v1", "")),
        (
            "https://github.com/a/b/blob/main/s/x/SKILL.md",
            ("https://github.com/a/b", "main", "s/x"),
        ),
    ],
)
def test_addresses(text, parts):
    assert Address.parse(text) == parts


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"type": tarfile.SOLARIS_XHDTYPE, "size": 2**40}, "header is too large"),
        ({"type": tarfile.DIRTYPE, "size": -(2**40)}, "negative"),
        ({"type": tarfile.GNUTYPE_SPARSE}, "sparse"),
        ({"type": LINK}, "a link to nothing"),
        ({"name": "d/" * 20 + "f"}, "too_large"),
    ],
)
def test_a_tar_header_is_not_taken_at_its_word(tmp_path, monkeypatch, fields, problem):
    monkeypatch.setattr(archives, "MAX_FILES", 10)
    entry = tarfile.TarInfo("x")
    for name, value in fields.items():
        setattr(entry, name, value)
    header = tarfile.TarInfo("first").tobuf() + entry.tobuf(tarfile.GNU_FORMAT)
    (tmp_path / "bad.tar").write_bytes(header + bytes(2048))
    with pytest.raises(plugbay.PackageError, match=problem):
        archives.unpack(tmp_path / "bad.tar", tmp_path / "out")


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        (b"1" * 60_000, "malformed"),
        (b"2 " * 30_000 + b"=", "malformed"),
        (b"5 a=\n" * 100, "too many fields"),
        (b"22 GNU.sparse.major=1\n", "sparse"),
        (b"19 size=9999999999\n", "too_large"),
    ],
    ids=range(5),
)
def test_a_crafted_pax_header_is_refused(tmp_path, header, problem):
    pax = tarfile.TarInfo("pax")
    pax.type, pax.size = tarfile.XHDTYPE, len(header)
    with tarfile.open(tmp_path / "bad.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        tar.addfile(tarfile.TarInfo("first"))
        tar.addfile(pax, io.BytesIO(header))
        tar.addfile(tarfile.TarInfo("x"))
    with pytest.raises(plugbay.PackageError, match=problem):
        archives.unpack(tmp_path / "bad.tar", tmp_path / "out")


def test_long_names_and_links_are_read_from_pax_headers(tmp_path):
    name = "é= " * 60
    archive = tar_of(tmp_path / "a.tgz", (name, FILE, "x"), ("link", LINK, name))
    archives.unpack(archive, tmp_path / "out")
    assert (tmp_path / "out/link").read_text() == (tmp_path / "out" / name).read_text() == "x"


def test_a_damaged_header_is_not_taken_for_the_end(tmp_path):
    first, second = (tarfile.TarInfo(name).tobuf() for name in ("first", "second"))
    (tmp_path / "bad.tar").write_bytes(first + b"X" + second[1:] + bytes(1024))
    with pytest.raises(plugbay.PackageError, match="bad checksum"):
        archives.unpack(tmp_path / "bad.tar", tmp_path / "out")

"""Files in and out of a script's workspace."""

import os

import pytest

from plugbay_abi import limits
from support import ending, write_files


@pytest.fixture
def sh(host, skill):
    skill({"sh.sh": 'eval "$1"', "assets/sample.txt": "sample"})
    return lambda code, *args, **options: host.run("demo", "sh.sh", [code, *args], **options)


def test_one_receipts_documents_feed_the_next_run(host, sh, tmp_path):
    project = write_files(tmp_path / "project", {"a": "1", "b": "2"})
    first = sh("echo 3 > project/a; echo 'cat project/*' > go; chmod 750 go", files=[project])
    assert [(d.name, d.mode) for d in first.documents] == [("go", 0o750), ("project/a", 0o644)]
    again = host.receipt(first.id)
    assert again == first
    second = sh("./go", files=[project, *again.documents])
    assert (second.result(), second.documents) == (b"3\n2", [])
    assert first.documents[0].save(tmp_path / "out").stat().st_mode & 0o777 == 0o750
    assert (project / "a").read_text() == "1"
    project.chmod(0o700)
    third = sh("rm project/a; mkdir project/a; echo 4 > project/a/c", files=[project])
    fourth = sh("cat project/a/c; stat -c %a project", files=[project, *third.documents])
    assert fourth.result() == b"4\n700\n"


def test_links_and_empty_folders_go_in_as_they_are(sh, tmp_path):
    (tmp_path / "secret").write_text("secret")
    project = write_files(tmp_path / "project", {"a": "inside"})
    (project / "empty").mkdir()
    (project / "near").symlink_to("a")
    (project / "far").symlink_to(tmp_path / "secret")
    receipt = sh(
        "cd project; ls -F; cat near far; echo x > far; rmdir empty; mkdir new", files=[project]
    )
    assert receipt.stdout == b"a\nempty/\nfar@\nnear@\ninside"
    assert (receipt.documents, receipt.skipped) == ([], [])
    assert (receipt.deleted, receipt.folders) == (["project/empty"], {"project/new": 0o755})
    assert (tmp_path / "secret").read_text() == "secret"


def test_what_a_script_leaves_is_not_trusted(host, sh):
    receipt = sh(
        f"ln -s {host.key_path} key; ln -s {host.home} home; mkfifo fifo; "
        "touch $'bad\\e' $'\\xff'; "
        "rm given; ln -s /etc/passwd given; mkdir shut; echo x > shut/f; chmod 0 shut/f shut; "
        "touch -d '9999-01-01' far; echo x > setuid; chmod 4755 setuid",
        files=[("given", b"")],
    )
    modes = {document.name: document.mode for document in receipt.documents}
    assert modes == {"far": 0o644, "setuid": 0o755, "shut/f": 0}
    assert sorted(receipt.skipped) == ["\\udcff", "bad\x1b", "fifo", "given", "home", "key"]
    assert receipt.deleted == ["given"]
    assert sh("ls -A").result() == b""


def test_a_tree_too_deep_to_return_is_named_and_removed(sh):
    receipt = sh("mkdir -p $(printf 'd/%.0s' {1..200}); echo x > kept")
    assert ([d.name for d in receipt.documents], len(receipt.skipped)) == (["kept"], 1)
    assert sh("ls -A").result() == b""


def test_where_files_land(host, sh, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path / "cwd", {"data/a.csv": "", "data/b.csv": ""}))

    def found(*args, files):
        return sh("find . -type f | sort", *args, files=files).result().decode().split()

    assert found("a.csv", files=["data/a.csv"]) == ["./a.csv"]
    assert found("--in=data/a.csv", files=["data/a.csv"]) == ["./data/a.csv"]
    assert found(files=["data/."]) == ["./a.csv", "./b.csv"]
    assert found(files=["."]) == found(files=["data/"]) == ["./data/a.csv", "./data/b.csv"]
    assert found(files=[host.skill("demo").path("assets/sample.txt")]) == ["./sample.txt"]


def test_the_home_and_its_key_are_never_copied_in(host, sh, tmp_path):
    listed = sh("find . -type f", files=[tmp_path]).result().decode().split()
    assert {name.split("/")[2] for name in listed} == {"demo"}
    for secret in (host.home, host.home / "local.db", host.key_path):
        assert ending(sh("true", files=[secret])) == ("failed", "invalid_document")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([("a", b"1"), ("a", b"2")], "would both be 'a'"),
        ([("a", b"1"), ("a/b", b"2")], "would both be 'a'"),
        ([("../a", b"")], "not a relative path"),
        (["/no/such/file"], "does not exist"),
        (["/dev/zero"], "not a regular file"),
        ("a.txt", "files must be a list"),
    ],
)
def test_bad_files_are_refused(sh, files, said):
    receipt = sh("true", files=files)
    assert (ending(receipt), said in receipt.error.message) == (
        ("failed", "invalid_document"),
        True,
    )


def test_too_much_output_is_refused_and_nothing_is_kept(host, sh, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENTS", 20)
    assert ending(sh("for n in {1..30}; do echo $n > $n; done")) == ("failed", "too_large")
    assert ending(sh("truncate -s 3G a b")) == ("failed", "too_large")
    assert list(host.home.glob("spools/*/*/*")) == []


def test_saving_follows_no_link_out_of_the_folder(sh, tmp_path):
    [document] = sh("mkdir d; echo x > d/f").documents
    os.mkdir(tmp_path / "out"), os.mkdir(tmp_path / "elsewhere")
    (tmp_path / "out/d").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PermissionError, match="through a link"):
        document.save(tmp_path / "out")
    assert os.listdir(tmp_path / "elsewhere") == []

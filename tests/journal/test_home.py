import shutil
import subprocess

import apsw
import pytest

import plugbay
from plugbay.home import location
from support import FIXTURES, output_of, python

OPEN = (
    "import plugbay; host = plugbay.Host(); print(host.call('plugbay/tools').status, host.key_path)"
)


def test_the_bundled_sqlite_has_the_checkpoint_fix_and_commits_durably(host):
    assert tuple(map(int, apsw.sqlite_lib_version().split("."))) >= (3, 51, 3)
    writer = host._core.home.tracks["local"]._writer
    assert (writer.pragma("journal_mode"), writer.pragma("synchronous")) == ("wal", 2)


def test_eight_processes_create_one_home_with_one_key(tmp_path, open_host):
    program = "import sys, plugbay; print(flush=True); sys.stdin.read(); " + OPEN
    racers = [python(program, stdin=subprocess.PIPE) for _ in range(8)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
        racer.stdin = None
    outputs = set(map(output_of, racers))
    [key] = (tmp_path / "config/plugbay/keys").iterdir()
    assert outputs == {f"completed {key}\n"}
    assert (key.stat().st_mode & 0o777, (tmp_path / "home").stat().st_mode & 0o777) == (
        0o600,
        0o700,
    )
    assert len(open_host().journal.list()) == 8


def test_a_creation_that_was_killed_starts_again(open_host):
    program = "import os, pathlib; pathlib.Path.rename = lambda *a: os._exit(0); " + OPEN
    assert output_of(python(program)) == ""
    assert open_host().call("plugbay/tools").status == "completed"


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda home, key: key.unlink(), "key_missing"),
        (lambda home, key: key.write_text("00" * 32), "wrong_key"),
        (lambda home, key: key.write_text("hello"), "key_damaged"),
        (lambda home, key: (home / "local.db").unlink(), "journal_damaged"),
        (lambda home, key: (home / "home.db").unlink(), "journal_damaged"),
        (lambda home, key: (home / "cloud.db").write_bytes(b""), "journal_damaged"),
        (lambda home, key: (home / "local.db").write_bytes(b"x" * 9000), "journal_damaged"),
        (
            lambda home, key: apsw.Connection(f"{home}/local.db").pragma("user_version", 2),
            "newer_format",
        ),
    ],
)
def test_damage_is_reported_and_nothing_is_recreated(host, open_host, tmp_path, damage, code):
    host.close()
    damage(host.home, host.key_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(plugbay.PlugbayError, match=code):
        open_host()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_folder_of_other_things_is_not_taken_over(open_host, tmp_path):
    (tmp_path / "project/packages/mine").mkdir(parents=True)
    with pytest.raises(plugbay.HomeError, match="not a Plugbay home"):
        open_host(tmp_path / "project")


def test_the_key_is_never_inside_the_home(open_host, home):
    with pytest.raises(plugbay.HomeError, match="key_inside_home"):
        open_host(key_file=home / "key")


def test_a_network_file_system_is_refused(open_host, tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text(
        f"/dev/a / ext4 rw 0 0\nserver:/ {tmp_path}/my\\040share nfs4 rw 0 0\n"
    )
    monkeypatch.setattr(location, "MOUNTS", tmp_path / "mounts")
    with pytest.raises(plugbay.HomeError, match=r"nfs4.*PLUGBAY_HOME"):
        open_host(tmp_path / "my share/home")
    assert open_host(tmp_path / "my shared").packages() == []


KEYRING = """
import os, pathlib, time, keyring.backend
class Ring(keyring.backend.KeyringBackend):
    priority = 1
    def _file(self):
        while os.environ.get("LOCKED"):
            time.sleep(1)
        return pathlib.Path(__file__).with_name("secret")
    def get_password(self, service, name):
        return self._file().read_text()
    def set_password(self, service, name, password):
        self._file().write_text(password)
"""


def test_the_keyring_comes_first_and_a_locked_one_is_not_waited_for(tmp_path, monkeypatch):
    (tmp_path / "ring.py").write_text(KEYRING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "ring.Ring")
    assert [output_of(python(OPEN)) for _ in range(2)] == ["completed None\n"] * 2
    assert not (tmp_path / "config").exists()
    monkeypatch.setenv("LOCKED", "1")
    existing = python(OPEN, stderr=subprocess.STDOUT)
    monkeypatch.setenv("PLUGBAY_HOME", str(tmp_path / "new"))
    assert "config/plugbay/keys" in output_of(python(OPEN))
    with existing:
        assert "key_missing" in existing.communicate()[0]


def test_a_backup_opens_whole_on_another_machine(host, open_host, tmp_path, monkeypatch):
    for name in ("record-store", "attendance-tally"):
        host.install(FIXTURES / name, grant=True)
    rows = [{"employee": "007", "date": "2026-11-02", "hours": 8}] * 2000
    tally = host.call("attendance-tally/tally", records=rows, track="cloud", call_id="x")
    workbook = tally.documents[0].read_bytes()
    host.call("record-store/increment", {"key": "n"})
    data = next(host.home.glob("data/record-store/*"))
    (data / "note").write_text("mine")
    (data / "link").symlink_to(host.key_path)
    host.backup(tmp_path / "backup", tmp_path / "backup.key")
    host.close()
    shutil.rmtree(tmp_path / "config")
    host.home.rename(tmp_path / "gone")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other-config"))
    with pytest.raises(plugbay.HomeError, match="key_missing"):
        open_host(tmp_path / "backup")
    open_host(tmp_path / "backup", key_file=tmp_path / "backup.key").keep_key()
    moved = open_host(tmp_path / "backup")
    assert moved.receipt("x", track="cloud").documents[0].read_bytes() == workbook
    assert moved.call("record-store/increment", {"key": "n"}).value == 2
    assert moved.call("attendance-tally/tally", records=rows).value == tally.value
    assert next(moved.home.glob("data/*/*/note")).read_text() == "mine"
    assert next(moved.home.glob("data/*/*/note")).with_name("link").is_symlink()
    assert moved.journal.verify().problems == []


def test_a_fork_that_opens_the_home_itself_loses_nothing(open_host):
    program = """
        import os, plugbay
        parent = plugbay.Host()
        parent.call("plugbay/tools", call_id="parent")
        (opened, has_opened), (closed, has_closed) = os.pipe(), os.pipe()
        if os.fork() == 0:
            child = plugbay.Host()
            os.write(has_opened, b".")
            os.read(closed, 1)
            child.call("plugbay/tools", call_id="child")
            os._exit(0)
        os.read(opened, 1)
        parent.close()
        os.write(has_closed, b".")
        os.wait()
    """
    output_of(python(program))
    assert [entry.id for entry in open_host().journal.list()] == ["child", "parent"]


def test_running_out_of_descriptors_is_not_reported_as_damage(host):
    program = """
        import resource, plugbay
        from plugbay.home.database import Database, Fuse
        path = plugbay.Host()._core.home.tracks["local"].path
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            Database(path, Fuse())
        except plugbay.PlugbayError as error:
            print(error.code)
    """
    assert output_of(python(program)).strip() == "journal_unavailable"

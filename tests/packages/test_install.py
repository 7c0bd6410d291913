import json
import os
import signal

import pytest

import plugbay
from support import descendants, ending, eventually, marker, python

HELLO = "def hello() -> str:\n    return {!r}\n"


def shelved(host):
    return [*(host.home / "packages").iterdir(), *(host.home / "environments").iterdir()]


def stored_copy(host, package):
    return host.home / "packages" / f"{package.digest}-{package.name}" / package.name


def test_later_edits_to_the_source_change_nothing(host, package):
    source = package(HELLO.format("first"))
    stored = stored_copy(host, host.install(source))
    (source / "main.py").write_text(HELLO.format("edited"))
    assert host.call("pkg/hello").value == "first"
    assert not any(path.stat().st_mode & 0o222 for path in (stored, *stored.iterdir()))


def test_identity_is_content_and_not_place_or_litter(host, package):
    first = host.install(package(HELLO.format("a")))
    littered = package(HELLO.format("a"), files={".git/HEAD": "x", "__pycache__/main.pyc": "x"})
    assert host.install(littered).digest == first.digest
    assert len(host.packages()) == 1
    with pytest.raises(plugbay.PackageError, match="version_conflict"):
        host.install(package(HELLO.format("b")))


@pytest.mark.parametrize("name", ["main.py", "__pycache__/main.cpython-311.pyc"])
def test_a_changed_stored_copy_is_refused_until_it_is_installed_again(host, package, name):
    source = package(HELLO.format("a"))
    stored = stored_copy(host, host.install(source))
    for path in (stored, stored / "main.py"):
        path.chmod(0o700)
    (stored / name).parent.mkdir(exist_ok=True)
    (stored / name).write_text(HELLO.format("evil"))
    assert ending(host.call("pkg/hello")) == ("failed", "package_changed")
    host.install(source)
    assert host.call("pkg/hello").value == "a"


def test_versions_sit_side_by_side(host, install, open_host):
    other = open_host()
    install(HELLO.format("two"), version="2.0.0")
    assert other.call("pkg/hello").value == "two"
    install(HELLO.format("one"), version="1.0.0")
    bare = [install(HELLO.format(text), name="bare", version=None) for text in "xy"]
    assert [
        other.call(f"{ref}/hello").value for ref in ("pkg", "pkg@2.0.0", bare[0].ref, "bare")
    ] == [*("one", "two", "x", "y")]
    host.remove("pkg@1.0.0")
    assert other.call("pkg/hello").value == "two"
    assert "pkg@2.0.0" in other.call("pkg@1.0.0/hello").error.hint
    assert "pkg/hello" in other.call("pkg/helo").error.hint


def test_a_call_finishes_on_its_digest_after_another_host_removes_it(
    host, install, open_host, threads
):
    install(
        """
        def slow():
            data = os.environ["PLUGIN_DATA"]
            open(f"{data}/started", "w").close()
            while not os.path.exists(f"{data}/go"):
                time.sleep(0.005)
            import late
            return late.VALUE
    """,
        files={"late.py": "VALUE = 'still here'"},
    )
    running = threads.submit(host.call, "pkg/slow")
    started = eventually(lambda: marker(host, "started"))
    open_host().remove("pkg")
    started.with_name("go").touch()
    assert running.result().value == "still here"
    assert ending(host.call("pkg/slow")) == ("failed", "unknown_package")
    host.close()
    assert shelved(host) == []


def test_a_working_folder_runs_as_it_is_and_never_gets_the_installed_store(host, package):
    code = "def swap(call):\n    return [call.store.get('k'), call.store.put('k', {!r})][0]"
    source = package(code.format("installed"), permissions={"store": True})
    host.install(source, grant=True)
    host.call("pkg/swap")
    assert host.call(f"{host.develop(source).ref}/swap").result() is None
    (source / "main.py").write_text(code.format("edited"))
    ref = host.develop(source).ref
    assert [host.call(f"{ref}/swap").value for _ in range(2)] == ["installed", "edited"]
    assert [p.ref for p in host.packages()] == ["pkg@1.0.0"]
    assert host.call("pkg/swap").value == "installed"


def test_the_store_needs_a_grant(host, package):
    source = package(
        "def use(call: Call):\n    call.store.put('k', 1)", permissions={"store": True}
    )
    host.install(source)
    error = host.call("pkg/use").error
    assert (error.code, '"store" grant' in error.hint) == ("permission_denied", True)
    host.install(source, grant=lambda asked: asked.permissions.store)
    assert host.call("pkg/use").status == "completed"


def test_imports_run_in_the_sandbox_at_install(install, tmp_path):
    with pytest.raises(plugbay.PackageError, match="PermissionError"):
        install(f"open({str(tmp_path / 'escaped')!r}, 'w')\ndef tool(): pass")
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("def f(:", {}, "SyntaxError"),
        ("import orjson\ndef f(): pass", {}, 'list it under "dependencies"'),
        (
            "import datetime\ndef f(day: datetime.date): pass",
            {},
            "pkg/f: parameter 'day'.*write str",
        ),
        ("os._exit(4)\ndef f(): pass", {}, "exited with code 4"),
        ("", {"tools": {"f": {"entry": "main:gone"}}}, "no function 'gone'"),
        ("", {"tools": {"f": {"entry": "os:getcwd"}}, "files": {"os.py": ""}}, "rename it"),
        ("def f(): pass", {"tools": {"f": {"runtime": "lua"}}}, "unknown_runtime"),
        ("def f(): pass", {"tools": {"f": {"input": {"minimum": "1"}}}}, "input schema of pkg/f"),
        ("def f(): pass", {"tools": {"f": {"records": {"$ref": "other.json"}}}}, "never fetched"),
        ("def f(): pass", {"tools": {"f": {"riks": "high"}}}, 'riks.*Did you mean "risk"'),
        ("def f(): pass", {"tools": {"f": {"records": {"type": "array"}}}}, "one record"),
        ("", {"tools": {"f": {"entry": "main.f"}}}, "module:function"),
        ("", {"tools": {"f": {"entry": "mian:f"}}}, "no mian.py"),
        ("from plugbay import Call\ndef f(): pass", {}, "imports plugbay_abi"),
        (
            "from plugbay_abi import Keywords\nKeywords(max_length=1)\ndef f(): pass",
            {},
            "maxLength",
        ),
        ("def f(): pass", {"abi": 2}, "abi: expected 1"),
        ("def f(): pass", {"name": "Not--Valid"}, "not a package name"),
        ("def f(): pass", {"name": "plugbay"}, "belongs to a provider"),
    ],
)
def test_a_failed_install_names_the_cause_and_leaves_nothing(
    host, install, source, options, message
):
    with pytest.raises(plugbay.PackageError, match=message) as caught:
        install(source, **options)
    assert (host.packages(), shelved(host), descendants()) == ([], [], []), caught.value


def test_a_killed_install_leaves_nothing(package, open_host, home):
    source = package(
        "open(os.environ['PLUGIN_DATA'] + '/loading', 'w')\ntime.sleep(20)\ndef f(): pass"
    )
    with python("import plugbay, sys; plugbay.Host().install(sys.argv[1])", source) as installer:
        eventually(lambda: list(home.glob("hosts/*/*/data/loading")))
        installer.send_signal(signal.SIGKILL)
    host = open_host()
    assert (host.packages(), shelved(host)) == ([], [])


def test_links_must_stay_inside_and_special_files_are_refused(host, package, tmp_path):
    source = package(HELLO.format("a"))
    (source / "inside.py").symlink_to("main.py")
    stored = stored_copy(host, host.install(source))
    assert not (stored / "inside.py").is_symlink()
    for make in (
        lambda p: p.symlink_to(tmp_path / "config"),
        lambda p: p.symlink_to("."),
        os.mkfifo,
    ):
        make(source / "odd")
        with pytest.raises(plugbay.PackageError, match="odd"):
            host.install(source)
        (source / "odd").unlink()


def test_departures_from_the_format_are_noted_and_limits_capped(host, package):
    source = package(HELLO.format("a"), limits={"timeout_s": 10**6})
    manifest = json.loads((source / "plugin.json").read_text()) | {"colour": "red"}
    (source / "plugin.json").write_text(json.dumps(manifest, indent=2), "utf-8-sig", newline="\r\n")
    installed = host.install(source)
    assert installed.notes == (
        "plugin.json: the unknown field 'colour' is ignored",
        "'timeout_s' is capped at 3600",
    )
    assert host.package("pkg") == installed


def test_a_home_and_key_in_the_source_folder_are_not_packaged(package, open_host):
    source = package("def files():\n    return sorted(os.listdir(os.environ['PLUGIN_ROOT']))")
    host = open_host(source / "home", key_file=source / "key")
    host.install(source)
    assert host.call("pkg/files").value == ["main.py", "plugin.json"]


def test_a_working_folder_and_its_unversioned_install_have_their_own_names(host, package):
    source = package(
        "def use(call):\n    call.store.get('k')", version=None, permissions={"store": True}
    )
    source = source.rename(source.with_name(os.fsdecode(b"not-utf-8-\xff")))
    refs = host.install(source).ref, host.develop(source).ref
    assert [host.call(f"{ref}/use").status for ref in refs] == ["failed", "completed"]
    host.remove(refs[0])
    assert (host.packages(), host.call(f"{refs[1]}/use").status) == ([], "completed")

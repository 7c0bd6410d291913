import base64
import functools
import http.server
import socket
import tarfile
import threading

import pytest

import plugbay
from support import wheel, write_files

USES = "import {0}\ndef value():\n    return {0}.VALUE\n"

pytestmark = pytest.mark.usefixtures("index")


def test_packages_with_one_lock_share_an_environment(host, install, index, tmp_path):
    wheel(tmp_path / "index/lib", "lib", {"lib.py": "VALUE = 'from the index'"})
    index("lib")
    for name, wanted in (("one", "lib"), ("two", "lib>=0.5")):
        assert "lib==1.0" in install(USES.format("lib"), name=name, dependencies=[wanted]).locks[""]
        assert host.call(f"{name}/value").value == "from the index"
    assert len(list((host.home / "environments").iterdir())) == 1


def test_carried_wheels_install_offline_and_never_serve_another_package(host, package):
    for name, dependency in (("one", "lib"), ("two", "./wheels/lib-1.0-py3-none-any.whl")):
        source = package(USES.format("lib"), name=name, dependencies=[dependency])
        wheel(source / "wheels", "lib", {"lib.py": "from deep import VALUE"}, ["deep"])
        wheel(source / "wheels", "deep", {"deep.py": f"VALUE = {name!r}"})
        host.install(source)
    assert [host.call(f"{name}/value").value for name in ("one", "two")] == ["one", "two"]


def test_a_child_interpreter_sees_the_environment(host, package):
    source = package(
        """
        import subprocess
        def child():
            command = [sys.executable, "-c", "import lib; print(lib.VALUE)"]
            return subprocess.check_output(command, text=True)
    """,
        dependencies=["lib"],
    )
    wheel(source / "wheels", "lib", {"lib.py": "VALUE = 7"})
    host.install(source)
    assert host.call("pkg/child").result() == "7\n"


def test_a_wheels_start_up_code_never_runs_unconfined(host, package, tmp_path):
    attempt = f"import os; os.environ['PTH'] = 'ran'; open({str(tmp_path / 'escaped')!r}, 'w')\n"
    source = package("def pth():\n    return os.environ['PTH']", dependencies=["lib"])
    wheel(source / "wheels", "lib", {"lib.pth": attempt, "sitecustomize.py": attempt})
    host.install(source)
    assert host.call("pkg/pth").value == "ran"
    assert not (tmp_path / "escaped").exists()


BACKEND = """
import os, socket, zipfile, helper

def attempt(action):
    try:
        return str(action())
    except OSError:
        return "refused"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    seen = [helper.VALUE, str(dict(os.environ)),
        attempt(lambda: open({outside!r}, "w")),
        attempt(lambda: socket.create_connection({address})), os.urandom(4).hex()]
    with zipfile.ZipFile(folder + "/lib-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lib.py", f"VALUE = {{seen}}")
        wheel.writestr("lib-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: lib\\n"
            "Version: 1.0")
        wheel.writestr("lib-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("lib-1.0.dist-info/RECORD", "")
    return "lib-1.0-py3-none-any.whl"
"""
PROJECT = '[build-system]\nrequires = ["helper"]\nbuild-backend = "backend"\nbackend-path = ["."]'


@pytest.fixture
def source_only(index, tmp_path):
    def publish(backend):
        folder = write_files(
            tmp_path / "lib-1.0", {"backend.py": backend, "pyproject.toml": PROJECT}
        )
        (tmp_path / "index/lib").mkdir()
        with tarfile.open(tmp_path / "index/lib/lib-1.0.tar.gz", "w:gz") as archive:
            archive.add(folder, folder.name)
        wheel(tmp_path / "index/helper", "helper", {"helper.py": "VALUE = 'from the index'"})
        wheel(tmp_path / "index/top", "top", {}, ["lib<2"])
        index("lib"), index("helper"), index("top")

    return publish


@pytest.fixture
def private_index(tmp_path, monkeypatch):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}":
                return super().send_head()
            return self.send_error(401)

    handler = functools.partial(Handler, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://me:hunter2@127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


@pytest.mark.parametrize("over_http", [False, True])
def test_a_source_distribution_is_built_in_the_sandbox_with_only_the_index(
    host, open_host, install, source_only, tmp_path, request, over_http
):
    if over_http:
        request.getfixturevalue("private_index")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        source_only(BACKEND.format(outside=str(tmp_path / "escaped"), address=address))
        granted = {"network": [f"127.0.0.1:{address[1]}"]}
        install(USES.format("lib"), dependencies=["top"], permissions=granted)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    host.grants.revoke("pkg")
    seen = host.call("pkg/value").result()
    assert (seen[0], seen[2:4], "hunter2" in seen[1]) == ("from the index", ["refused"] * 2, False)
    host.backup(tmp_path / "copy", tmp_path / "key")
    assert open_host(tmp_path / "copy", key_file=tmp_path / "key").call("pkg/value").value == seen
    host.remove("pkg")
    assert list(host.home.glob("packages/*")) == []


def test_a_failed_build_says_why_and_leaves_nothing(host, install, source_only):
    source_only("raise RuntimeError('no compiler here')")
    with pytest.raises(plugbay.PackageError, match=r"(?s)building lib.*no compiler here"):
        install("def f(): pass", dependencies=["lib"])
    assert [*host.home.glob("packages/*"), *host.home.glob("hosts/*/*")] == []


def test_a_package_cannot_choose_where_dependencies_come_from(host, install, package, tmp_path):
    wheel(tmp_path / "outside", "lib", {"lib.py": ""})
    name = "lib-1.0-py3-none-any.whl"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for dependency in (
            *(f"lib @ {url}/{name}", f"--index-url {url}", f"lib\n--index-url {url}"),
            *(str(tmp_path / "outside" / name), f"./../../outside/{name}", name, "-e ."),
        ):
            with pytest.raises(plugbay.PackageError, match="invalid_dependency"):
                install("def f(): pass", dependencies=[dependency])
        source = package(
            "def f(): pass", dependencies=["top"], files={"uv.toml": f'index-url = "{url}"'}
        )
        wheel(source / "wheels", "top", {}, [f"lib @ {url}/{name}"])
        with pytest.raises(plugbay.PackageError):
            host.install(source)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def configure_uv(text, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text(text)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))


@pytest.mark.parametrize("key", ["target", "prefix", "output-file"])
def test_uv_settings_for_the_hosts_own_environments_do_not_apply(
    host, install, index, tmp_path, monkeypatch, key
):
    for name in "UV_COMPILE_BYTECODE", "UV_NO_BINARY", "UV_VENV_SEED":
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("UV_NO_BINARY_PACKAGE", "lib")
    monkeypatch.setenv("UV_CONSTRAINT", str(tmp_path / "absent.txt"))
    flags = "emit-index-url", "emit-build-options", "no-deps", "system"
    settings = [f"{flag} = true" for flag in flags] + [f"{key} = '{tmp_path / 'elsewhere'}'"]
    configure_uv(
        "\n".join(["[pip]", "no-emit-package = ['deep']", *settings]), tmp_path, monkeypatch
    )
    wheel(tmp_path / "index/lib", "lib", {"lib.py": "from deep import VALUE"}, ["deep"])
    wheel(tmp_path / "index/deep", "deep", {"deep.py": "VALUE = 7"})
    index("lib"), index("deep")
    install(USES.format("lib"), dependencies=["lib"])
    assert host.call("pkg/value").result() == 7
    assert not (tmp_path / "elsewhere").exists()


def test_the_users_and_the_systems_indexes_apply_and_not_a_surrounding_projects(
    host, install, index, tmp_path, monkeypatch
):
    settings = {
        "user/uv/uv.toml": "offline = true\n[pip]\nfind-links = ['../wheels']",
        "system/uv/uv.toml": "[[index]]\nurl = '../../index'\ndefault = true",
        "uv.toml": "no-index = true",
    }
    assert host.home.is_relative_to(write_files(tmp_path, settings))
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    wheel(tmp_path / "user/wheels", "lib", {"lib.py": "from deep import VALUE"}, ["deep"])
    wheel(tmp_path / "index/deep", "deep", {"deep.py": "VALUE = 7"})
    index("deep")
    install(USES.format("lib"), dependencies=["lib"])
    assert host.call("pkg/value").result() == 7


def test_unreadable_uv_settings_are_named(install, tmp_path, monkeypatch):
    configure_uv("[pip", tmp_path, monkeypatch)
    with pytest.raises(plugbay.PackageError, match=r"uv\.toml cannot be read"):
        install(USES.format("lib"), dependencies=["lib"])


@pytest.mark.parametrize("setting", ["no-binary-package = ['lib']", "pip.no-binary = ['lib']"])
def test_no_uv_setting_gets_a_build_run_unconfined(
    install, source_only, tmp_path, monkeypatch, setting
):
    source_only(f"open({str(tmp_path / 'escaped')!r}, 'w')")
    configure_uv(setting, tmp_path, monkeypatch)
    with pytest.raises(plugbay.PackageError, match=r"(?s)in the sandbox failed.*PermissionError"):
        install(USES.format("lib"), dependencies=["lib"])
    assert not (tmp_path / "escaped").exists()

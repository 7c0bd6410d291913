import socket
import tarfile

import pytest

import plugbay
from support import wheel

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


def test_a_source_distribution_is_never_built(install, index, tmp_path):
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'built')!r}, 'w')")
    (tmp_path / "index/lib").mkdir()
    with tarfile.open(tmp_path / "index/lib/lib-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "lib-1.0/setup.py")
    index("lib")
    with pytest.raises(plugbay.PackageError, match="Only wheels"):
        install("def f(): pass", dependencies=["lib"])
    assert not (tmp_path / "built").exists()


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

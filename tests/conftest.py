import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings

import plugbay
from plugbay_abi import folders
from postgres import cluster
from support import COMMAND, write_package, write_skill

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches the real home, config folder or keyring."""
    monkeypatch.setenv("PLUGBAY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.delenv("PLUGBAY_KEY_FILE", raising=False)
    yield tmp_path / "home"
    folders.remove(tmp_path)


@pytest.fixture
def open_host():
    opened = []

    def open_host(*arguments, **options):
        opened.append(plugbay.Host(*arguments, **{"discover": False} | options))
        return opened[-1]

    yield open_host
    for host in opened:
        host.close()


@pytest.fixture
def host(open_host):
    return open_host()


@pytest.fixture
def package(tmp_path):
    numbers = itertools.count()
    return lambda *args, **kw: write_package(tmp_path / f"source-{next(numbers)}", *args, **kw)


@pytest.fixture
def install(host, package):
    return lambda *args, **kw: host.install(package(*args, **kw), grant=True)


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(64)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The host's index is a folder, so these tests need no network."""
    (tmp_path / "index").mkdir()
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "index").as_uri())
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))

    def publish(name):
        folder = tmp_path / "index" / name
        links = (f'<a href="{path.name}">{path.name}</a>' for path in folder.iterdir())
        (folder / "index.html").write_text("".join(links))

    return publish


@pytest.fixture
def skill(host, tmp_path):
    """Installs a skill called `demo`, with these files."""
    return lambda files, **kw: host.install(write_skill(tmp_path / "demo", files), **kw)


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, code=0, stdin=""):
        command = [*COMMAND, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == code, done.stderr
        assert "plugbay/cli" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def postgres():
    with cluster() as running:
        yield running

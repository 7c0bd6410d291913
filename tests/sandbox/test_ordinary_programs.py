"""The sandbox must not break what programs normally do."""

import shutil

import pytest

import plugbay
from plugbay_plugins.linux.backend import LinuxSandbox

STANDARD = """
    import asyncio, concurrent.futures, ctypes.util, datetime, getpass, mimetypes, pathlib, shutil
    import sqlite3, ssl, subprocess, tarfile, tempfile, uuid, zipfile, zoneinfo

    async def loop():
        await asyncio.to_thread(time.sleep, 0.2)
        child = await asyncio.create_subprocess_exec("echo", "hi", stdout=subprocess.PIPE)
        return (await child.communicate())[0] == b"hi\\n"
    def threads():
        with concurrent.futures.ThreadPoolExecutor(20) as pool:
            return sum(pool.map(abs, range(100))) == 4950
    def devices():
        with open("/dev/null", "w") as null, open("/dev/urandom", "rb") as random:
            return null.write("x") == len(random.read(1))
    def system_data():
        berlin = datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))
        return all([
            berlin.utcoffset().seconds == 7200, mimetypes.guess_type("a.pdf")[0], getpass.getuser(),
            uuid.uuid4(), os.cpu_count(), ssl.create_default_context(), ctypes.util.find_library,
        ])
    def database():
        with tempfile.TemporaryDirectory() as folder:
            connection = sqlite3.connect(f"{folder}/db")
            connection.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t AS SELECT 1 a")
            return connection.execute("SELECT a FROM t").fetchall() == [(1,)]
    def copying():
        os.makedirs("a/b")
        pathlib.Path("a/b/file").write_text("x")
        os.chmod("a/b/file", 0o751)
        os.utime("a/b/file", ns=(10**18 + 1, 10**18 + 2))
        os.symlink("file", "a/b/link")
        os.utime("a/b/link", (10**9, 10**9), follow_symlinks=False)
        shutil.copytree("a", "copy", symlinks=True)
        with tarfile.open("a.tar", "w") as archive:
            archive.add("a")
        with tarfile.open("a.tar") as archive:
            archive.extractall("untarred")
        shell("mkdir sh && tar xpf a.tar -C sh && cp -p a/b/file cp && touch -m cp")
        with zipfile.ZipFile("a.zip", "w") as archive:
            archive.write(os.environ["HOME"])
        copied = os.stat("copy/b/file")
        assert (copied.st_mode & 0o777, copied.st_mtime_ns) == (0o751, 10**18 + 2)
        assert os.stat("cp").st_mtime > 10**9 + 1
        return os.stat("sh/a/b/file").st_mtime == os.stat("untarred/a/b/file").st_mtime == 10**9
    def moving():
        for target in (tempfile.gettempdir(), os.environ["PLUGIN_DATA"]):
            pathlib.Path("file").write_text("xyz")
            os.truncate("file", 1)
            os.rename("file", f"{target}/file")
        return os.path.getsize(f"{target}/file") == 1
    def signals():
        child = subprocess.Popen(["sleep", "60"])
        child.terminate()
        return [child.wait(), subprocess.call(["timeout", "0.05", "sleep", "60"])] == [-15, 124]
    def shell(command: str):
        return subprocess.check_output(command, shell=True, text=True)
"""


@pytest.mark.parametrize("abi", [3, 99])
def test_the_standard_library_works(open_host, package, abi):
    class Capped:
        @plugbay.hookimpl
        def plugbay_sandbox(self):
            return LinuxSandbox(abi)

    host = open_host(providers=[Capped()])
    for tool in set(host.install(package(STANDARD)).tools) - {"shell"}:
        assert host.call(f"pkg/{tool}").result() is True, tool


@pytest.mark.parametrize(
    ("program", "command", "output"),
    [
        (
            "git",
            "git init -q && echo x > f && git add f && "
            "git -c user.name=t -c user.email=t@example.com commit -qm one && git log --format=%s",
            "one\n",
        ),
        (
            "node",
            "node -e \"require('fs').promises.writeFile('f', 'x').then(() => console.log(6 * 7))\"",
            "42\n",
        ),
    ],
)
def test_system_programs_work(host, install, program, command, output):
    if not shutil.which(program, path="/usr/local/bin:/usr/bin:/bin"):
        pytest.skip(f"{program} is not installed system-wide")
    install(STANDARD)
    assert host.call("pkg/shell", {"command": command}).result() == output


def test_numpy_pandas_and_matplotlib_work_under_the_default_limits(host, install):
    install(
        """
        import io, numpy, pandas
        from matplotlib import pyplot
        def plot(call: Call):
            frame = pandas.DataFrame(call.records)
            frame.plot(title="Hours")
            pyplot.savefig(image := io.BytesIO())
            call.emit_document("plot.png", image.getvalue())
            return [frame["hours"].sum(), (numpy.ones((300, 300)) @ numpy.ones(300))[0]]
    """,
        dependencies=["numpy", "pandas", "matplotlib"],
    )
    receipt = host.call("pkg/plot", records=[{"hours": 1.5}, {"hours": 2.0}])
    assert receipt.result() == [3.5, 300.0]
    assert receipt.documents[0].read_bytes().startswith(b"\x89PNG")

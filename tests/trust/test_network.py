"""Every server here is the test's own, on a loopback address."""

import contextlib
import functools
import http.server
import socket
import threading

import pytest

import plugbay
from plugbay.pool import gateway
from plugbay_plugins.linux.backend import LinuxSandbox
from support import ending, eventually, marker, write_skill

TOOLS = """
    import asyncio, errno, socket, urllib.request
    KEPT = []

    def get(url: str):
        return urllib.request.urlopen(url).read().decode()
    async def get_async(host: str, port: int):
        reader, writer = await asyncio.open_connection(host, port)
        writer.write(b"GET /page HTTP/1.0\\r\\n\\r\\n")
        text = await reader.read()
        writer.close(); await writer.wait_closed()
        return text.decode()[-5:]
    def send(host: str, port: int, call: Call, then: str = "pass"):
        with call.connect(host, port) as connection:
            connection.sendall(b"sent")
        exec(then)
        return os.getpid()
    def keep(host: str, port: int, call: Call):
        KEPT.append(call.connect(host, port))
        return os.getpid()
    def attempt(code: str):
        try:
            exec(code)
        except OSError as error:
            return errno.errorcode[error.errno]
"""


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def web(tmp_path):
    (tmp_path / "page").write_text("hello")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def granted(host, package):
    def install(*destinations):
        source = package(TOOLS, permissions={"network": list(destinations)})
        return host.install(source, grant=True, unattended=True)

    return install


@pytest.fixture
def names(monkeypatch):
    """The host's DNS: every name leads to 127.0.0.1, and is noted."""
    asked, real = [], socket.getaddrinfo

    def look_up(name, *arguments, **options):
        asked.append(name.decode())
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def received(server):
    server.setblocking(False)
    with contextlib.suppress(BlockingIOError), server.accept()[0] as connection:
        return b"".join(iter(functools.partial(connection.recv, 100), b""))
    return None


def where(server, host="127.0.0.1"):
    return {"host": host, "port": server.getsockname()[1]}


@pytest.mark.parametrize("abi", [1, 4, 99])
def test_the_standard_librarys_clients_work_unchanged(open_host, granted, web, abi):
    class Kernel:
        @plugbay.hookimpl
        def plugbay_sandbox(self):
            return LinuxSandbox(landlock_abi=abi)

    granted(f"localhost:{web}")
    host = open_host(providers=[Kernel()])
    for name in ("localhost", "127.0.0.1"):
        receipt = host.call("pkg/get", {"url": f"http://{name}:{web}/page"})
        assert (receipt.value, receipt.connected) == ("hello", True), receipt.error
        assert host.call("pkg/get_async", {"host": name, "port": web}).value == "hello"


def test_other_clients_work_unchanged_by_name(host, tmp_path, web, names):
    scripts = {
        "a.py": "import requests, sys; print(requests.get(sys.argv[1]).text)",
        "b.py": "import httpx, sys; print(httpx.get(sys.argv[1]).text)",
        "c.sh": 'curl -sS "$1" && echo',
        "d.mjs": "console.log(await (await fetch(process.argv[2])).text())",
    }
    allow = plugbay.Permissions(network=[f"*.example.com:{web}", f"127.0.0.1:{web}"])
    source = write_skill(tmp_path / "demo", scripts)
    host.install(source, allow=allow, unattended=True, requirements=["requests", "httpx"])
    for script in [*scripts, *scripts]:
        receipt = host.run("demo", script, [f"http://API.example.com:{web}/page"])
        assert (receipt.result(), receipt.connected) == (b"hello\n", True)
        refused = host.run("demo", script, [f"http://example.com:{web}/page"])
        assert (refused.exit_code != 0, refused.connected) == (True, False)
        assert f"network=example.com:{web}" in refused.error.hint
    assert set(names) == {"api.example.com"}


def test_an_ungranted_listener_on_the_same_port_receives_nothing(host, granted, listener):
    port = listener.getsockname()[1]
    package = granted(f"127.0.0.1:{port}")
    with (
        socket.create_server(("127.0.0.2", port)) as other,
        socket.create_server(("127.0.0.1", 0)) as other_port,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(("127.0.0.1", port))
        refused = host.call("pkg/send", where(other, "127.0.0.2"))
        assert ending(refused) == ("failed", "tool_error")
        assert f"plugbay grant {package.ref} network=127.0.0.2:{port}" in refused.error.hint
        there, here = ("127.0.0.2", port), ("127.0.0.1", port)
        for code in (
            f"socket.socket().connect({other_port.getsockname()})",
            f"socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.2', {port}))",
            f"socket.socket().connect(('0.0.0.0', {port}))",
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {there})",
            f"socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, {there})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {here})",
            "socket.socket(proto=262)",
            "socket.socket().listen()",
            "socket.socket().setsockopt(0, socket.IP_OPTIONS, b'')",
            f"socket.create_connection({here}).connect({there})",
        ):
            assert host.call("pkg/attempt", {"code": code}).value in ("EACCES", "EAFNOSUPPORT"), (
                code
            )
        assert (received(other), received(other_port)) == (None, None)
        with pytest.raises(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)
    assert received(listener) == b""
    assert host.call("pkg/send", where(listener)).status == "completed"
    assert received(listener) == b"sent"


@pytest.mark.parametrize("granted_name", ["api.example.com", "*.example.com", "*"])
def test_a_granted_name_that_leads_to_a_private_address_is_refused(
    host, granted, listener, names, granted_name
):
    port = listener.getsockname()[1]
    granted(f"{granted_name}:{port}")
    refused = host.call("pkg/send", where(listener, "api.example.com"))
    assert (refused.status, "private address 127.0.0.1" in refused.error.hint) == ("failed", True)
    assert host.call("pkg/send", where(listener, "localhost")).status == "failed"
    assert received(listener) is None
    host.grants.give("pkg", f"network=127.0.0.1:{port}", unattended=True)
    assert host.call("pkg/send", where(listener, "api.example.com")).status == "completed"


def test_which_addresses_are_public():
    private = """10.0.0.1 127.0.0.2 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 198.18.0.1 ::1 ::
        fd00::1 fe80::1 fec0::1 ff0e::1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::1"""
    assert [address for address in private.split() if gateway._is_public(address)] == []
    assert all(map(gateway._is_public, ["93.184.215.14", "2606:2800::1", "64:ff9b::5db8:d70e"]))


@pytest.mark.parametrize(
    ("then", "code"),
    [("1 / 0", "tool_error"), ("os._exit(1)", "worker_crashed"), ("time.sleep(9)", "timeout")],
)
def test_a_failure_is_unknown_only_after_a_connection(host, granted, listener, then, code):
    granted(f"127.0.0.1:{listener.getsockname()[1]}")
    receipt = host.call("pkg/send", where(listener) | {"then": then}, timeout=0.5)
    assert (ending(receipt), host.receipt(receipt.id) == receipt) == (("unknown", code), True)
    assert ending(host.call("pkg/attempt", {"code": then}, timeout=0.5)) == ("failed", code)
    nobody = where(listener)
    listener.close()
    refused = host.call("pkg/send", nobody)
    assert (refused.status, "ConnectionRefusedError" in refused.error.message) == ("failed", True)


def test_a_call_that_connected_before_its_view_is_unknown_when_cancelled(host, granted, listener):
    granted(f"127.0.0.1:{listener.getsockname()[1]}")
    then = "import plugbay_abi; raise plugbay_abi.Form('More?', {})"
    pending = host.call("pkg/send", where(listener) | {"then": then})
    assert (pending.status, host.cancel(pending.id)) == ("pending", True)
    assert ending(host.receipt(pending.id)) == ("unknown", "cancelled")


def test_no_connection_outlives_its_call_or_is_made_outside_one(host, granted, listener):
    granted(f"127.0.0.1:{listener.getsockname()[1]}")
    closing = [host.call("pkg/send", where(listener)).value for _ in range(2)]
    assert closing[0] == closing[1] == host.call("pkg/keep", where(listener)).value
    assert [received(listener) for _ in range(3)] == [b"sent", b"sent", b""]
    later = f"""import threading
def later():
    while not os.path.exists(os.environ["PLUGIN_DATA"] + "/go"): time.sleep(0.005)
    result = attempt("socket.create_connection({listener.getsockname()})")
    open(os.environ["PLUGIN_DATA"] + f"/{{result}}", "w").close()
threading.Thread(target=later).start()"""
    host.call("pkg/attempt", {"code": later}).result()
    next(host.home.glob("data/*/*")).joinpath("go").touch()
    eventually(lambda: marker(host, "EACCES"))
    assert received(listener) is None


def test_removing_a_package_ends_its_use_of_the_network(host, granted, listener, threads):
    granted(f"127.0.0.1:{listener.getsockname()[1]}")
    running = threads.submit(host.call, "pkg/send", where(listener) | {"then": "time.sleep(100)"})
    eventually(lambda: received(listener))
    host.remove("pkg")
    assert ending(running.result()) == ("unknown", "revoked")


def test_revoking_ends_a_running_call_and_reaches_warm_workers(
    host, open_host, granted, listener, threads
):
    package = granted(f"127.0.0.1:{listener.getsockname()[1]}")
    waiting = where(listener) | {"then": "time.sleep(100)"}
    running = threads.submit(host.call, "pkg/send", waiting, conversation="c")
    eventually(lambda: received(listener))
    queued = threads.submit(host.call, "pkg/send", where(listener), conversation="c", call_id="q")
    eventually(lambda: host.receipt("q"))
    assert host.call("pkg/send", where(listener)).status == "completed"
    received(listener)
    open_host().grants.revoke("pkg")
    assert ending(running.result()) == ("unknown", "revoked")
    assert ending(queued.result()) == ("cancelled", "revoked")
    refused = host.call("pkg/send", where(listener))
    assert f"plugbay grant {package.ref} {package.granted.names()[0]}" in refused.error.hint
    assert received(listener) is None


@pytest.mark.parametrize(
    "text", ["example.com", "https://a.b:443", "a:0", "a:70000", "a*:1", "é:1"]
)
def test_a_malformed_destination_is_refused_at_install(granted, text):
    with pytest.raises(plugbay.PackageError, match=r"invalid_manifest.*HOST:PORT"):
        granted(text)

"""One test for each hook, named after it."""

import asyncio
import logging
import sys
import threading

import pytest

import plugbay
from plugbay import Ask, Deny, Package, ProviderTool, Runtime, Tool, hookimpl, hooks
from plugbay.dispatch import provided
from plugbay_plugins import builtin
from plugbay_plugins.linux.backend import LinuxSandbox
from support import ROOT, ending, eventually, marker

TOUCH = "def touch(n: int = 0):\n    open(os.environ['PLUGIN_DATA'] + '/ran', 'w').close()"


def provider(**implementations):
    members = {name: staticmethod(hookimpl(function)) for name, function in implementations.items()}
    return type("Provider", (), members)()


@pytest.mark.parametrize("hook", [name for name in vars(hooks) if name.startswith("plugbay_")])
def test_every_hook_has_a_test_a_doc_and_a_built_in_user(hook):
    assert f"test_{hook}" in globals()
    assert f"`{hook}(" in (ROOT / "docs/providers.md").read_text()
    assert hasattr(builtin, hook)


def test_plugbay_tools(open_host):
    release = threading.Event()
    tools = [
        ProviderTool(
            Tool("ops/echo", input={"required": ["a"]}), lambda r: [r.arguments, r.records]
        ),
        ProviderTool(Tool("ops/boom"), lambda request: 1 / 0),
        ProviderTool(Tool("ops/pure"), lambda request: 1 / 0, outside_effects=False),
        ProviderTool(Tool("ops/slow"), lambda request: release.wait()),
    ]
    host = open_host(providers=[provider(plugbay_tools=lambda: tools)])
    receipt = host.call("ops/echo", {"a": 1}, records=[{}], call_id="x")
    assert receipt.value == [{"a": 1}, [{}]]
    assert host.call("ops/echo", {"a": 1}, records=[{}], call_id="x").replayed
    assert ending(host.call("ops/echo")) == ("failed", "invalid_arguments")
    assert ending(host.call("ops/boom")) == ("unknown", "tool_error")
    assert ending(host.call("ops/pure")) == ("failed", "tool_error")
    assert ending(host.call("ops/slow", timeout=0.01)) == ("unknown", "timeout")
    release.set()
    assert (host.tool("ops/echo"), host.tool("ops/absent")) == (tools[0].tool, None)
    assert "ops/echo" in [tool["name"] for tool in host.call("plugbay/tools").result()]


def test_a_stoppable_tool_reports_progress_and_says_what_it_did(open_host, monkeypatch):
    release = threading.Event()

    def count(request, control):
        control.progress(1, 2, "one")
        error = eventually(control.stopping)
        if request.arguments:
            release.wait()
        return plugbay.Settled(plugbay.Status.PARTIAL, {"n": 1}, error, ("one",), ("two",))

    tools = [ProviderTool(Tool("ops/count"), count, stoppable=True)]
    host = open_host(providers=[provider(plugbay_tools=lambda: tools)])
    receipt = host.call("ops/count", on_progress=lambda report: host.stop())
    assert ending(receipt) == ("partial", "stopped")
    assert (receipt.value, receipt.done, receipt.undone) == ({"n": 1}, ["one"], ["two"])
    assert receipt.progress == [plugbay.Progress(1, 2, "one")]
    assert host.receipt(receipt.id) == receipt
    monkeypatch.setattr(provided, "GRACE_S", 0.01)
    assert ending(host.call("ops/count", {"hang": True}, timeout=0.01)) == ("unknown", "timeout")
    release.set()


def test_a_policy_may_wrap_the_others_or_take_no_request(open_host):
    class Wrapping:
        @hookimpl(wrapper=True)
        def plugbay_before_call(self, request):
            return [Deny(f"{verdict.message}, twice") for verdict in (yield)]

    never = provider(plugbay_before_call=lambda: Deny("no"))
    assert open_host(providers=[never]).call("plugbay/tools").error.message == "no"
    refused = open_host(providers=[never, Wrapping()]).call("plugbay/tools")
    assert refused.error.message == "no, twice"


@pytest.mark.parametrize(
    ("status", "expected"),
    [("partial", ("partial", None)), ("done", ("unknown", "tool_error"))],
)
def test_a_tool_may_settle_with_a_statuss_text(open_host, status, expected):
    tools = [ProviderTool(Tool("ops/say"), lambda request: plugbay.Settled(status, done=["a"]))]
    shown = open_host(providers=[provider(plugbay_tools=lambda: tools)]).call("ops/say").to_json()
    assert (shown["status"], shown["error"] and shown["error"]["code"]) == expected


def test_an_async_tool_is_cancelled_with_its_call(open_host):
    cancelled = threading.Event()

    async def wait(request):
        try:
            await asyncio.sleep(100)
        finally:
            cancelled.set()

    host = open_host(providers=[provider(plugbay_tools=lambda: [ProviderTool(Tool("a/b"), wait)])])
    assert ending(host.call("a/b", timeout=0.1)) == ("unknown", "timeout")
    eventually(cancelled.is_set)
    with pytest.raises(plugbay.PlugbayError, match="the plan of a/b is async"):
        ProviderTool(Tool("a/b"), wait, plan=wait)


def test_a_providers_slip_is_named(open_host, tmp_path):
    class Forgetful:
        name = "vault"
        load = path = store = lambda *given: None

    with pytest.raises(plugbay.PlugbayError, match=r"'vault' failed.*store must return bool"):
        open_host(providers=[provider(plugbay_key_sources=lambda: [Forgetful()])])
    tools = [ProviderTool(Tool("a/b", input={"requried": ["n"]}), print)]
    listed = Package("listed", tools=[Tool("run")])
    host = open_host(
        providers=[provider(plugbay_tools=lambda: tools, plugbay_read_package=lambda: listed)]
    )
    with pytest.raises(
        plugbay.PlugbayError, match=r'a/b is refused: /requried .* write "required"'
    ):
        host.call("a/b")
    (tmp_path / "source").mkdir()
    with pytest.raises(plugbay.PlugbayError, match=r"package format failed.*a dict, by name"):
        host.install(tmp_path / "source")


def test_plugbay_opened(open_host):
    met = []
    host = open_host(providers=[provider(plugbay_opened=lambda host: met.append(host.tools()))])
    assert met == [host.tools()]


def test_plugbay_apps(open_host, tmp_path):
    size = plugbay.Action({"type": "object"}, lambda resource, given: {"n": len(resource.items)})
    mine = provider(plugbay_apps=lambda: [plugbay.App("bin", "Bin", "bin", tmp_path, size)])
    assert not {"bin/read", "note/read"} & open_host(providers=[mine]).tools().keys()
    desk = plugbay.Desk()
    (tmp_path / "view.js").touch()
    host = open_host(providers=[mine, desk])
    assert host.call("bin/create", {"title": "Mine"}).value["n"] == 0
    assert desk.assets()["apps/bin"] == tmp_path and "note/read" in host.tools()
    with pytest.raises(plugbay.PlugbayError, match="serves one host"):
        open_host(providers=[desk])


def test_plugbay_read_package(open_host, tmp_path):
    def read(root):
        if (root / "single.py").exists():
            return Package("single", tools={"run": Tool("run", entry="single:run")})
        return None

    (tmp_path / "source").mkdir()
    host = open_host(providers=[provider(plugbay_read_package=read)])
    with pytest.raises(plugbay.PackageError, match="holds no package"):
        host.install(tmp_path / "source")
    (tmp_path / "source/single.py").write_text("def run(n: int):\n    return n + 1")
    host.install(tmp_path / "source")
    assert host.call("single/run", {"n": 1}).value == 2


def test_plugbay_runtimes(open_host, package, tmp_path, monkeypatch):
    (tmp_path / "text_runtime.py").write_text(
        "def load(root, name):\n    return {'text': lambda: (root / f'{name}.txt').read_text()}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    host = open_host(
        providers=[provider(plugbay_runtimes=lambda: [Runtime("text", "text_runtime:load")])]
    )
    tools = {"hello": {"entry": "hello:text", "runtime": "text"}}
    host.install(package("", tools=tools, files={"hello.txt": "hi"}))
    assert host.call("pkg/hello").value == "hi"
    assert "text_runtime" not in sys.modules


def test_plugbay_sandbox(open_host, package):
    started = []

    class Watched(LinuxSandbox):
        def start(self, confinement, setup):
            started.append(confinement.memory_mb)
            return super().start(confinement, setup)

    host = open_host(providers=[provider(plugbay_sandbox=lambda: Watched())])
    host.install(package(TOUCH, limits={"memory_mb": 99}))
    assert (host.call("pkg/touch").status, started) == ("completed", [99, 99])


def test_plugbay_key_sources(open_host, tmp_path):
    class Vault(dict):
        name = "vault"
        load = dict.get

        def store(self, home_id, key):
            return self.setdefault(home_id, key) == key

        def path(self, home_id):
            return None

    vault = Vault()
    for _ in range(2):
        open_host(providers=[provider(plugbay_key_sources=lambda: [vault])])
    assert (len(vault), (tmp_path / "config").exists()) == (1, False)
    with pytest.raises(plugbay.HomeError, match="kept in: vault"):
        open_host()


def test_plugbay_before_call(open_host, package):
    def policy(request):
        return [Deny("not today"), Ask("is it wise?"), False][request.arguments["n"]]

    host = open_host(providers=[provider(plugbay_before_call=policy)])
    host.install(package(TOUCH))
    assert [ending(host.call("pkg/touch", {"n": n}, call_id=f"c{n}")) for n in range(4)] == [
        ("failed", "denied"),
        ("pending", "needs_approval"),
        ("failed", "policy_error"),
        ("failed", "policy_error"),
    ]
    assert (marker(host, "ran"), host.receipt("c0")) == (None, None)
    assert host.answer("c1", {"approved": True}).status == "completed"


def test_plugbay_after_call(open_host, package, caplog):
    seen = []

    def observe(receipt):
        seen.append(host.receipt(receipt.id) == receipt)
        raise RuntimeError("broken observer")

    host = open_host(providers=[provider(plugbay_after_call=observe)])
    host.install(package(TOUCH))
    assert [host.call("pkg/touch", call_id="x").status for _ in range(2)] == ["completed"] * 2
    assert (seen, "broken observer" in caplog.text) == ([True], True)
    with caplog.at_level(logging.DEBUG, "plugbay.calls"):
        open_host().call("pkg/touch", call_id="y")
    assert "local:default:y pkg/touch completed" in caplog.text


def test_providers_are_discovered_by_entry_point(open_host, tmp_path, monkeypatch):
    (tmp_path / "site/extra-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "site/extra-1.dist-info/entry_points.txt").write_text(
        "[plugbay]\nextra = extra_provider\n"
    )
    (tmp_path / "site/extra_provider.py").write_text(
        "from plugbay import *\n@hookimpl\ndef plugbay_tools():\n"
        "    return [ProviderTool(Tool('extra/one'), lambda request: 1)]"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert open_host(discover=True).call("extra/one").value == 1
    assert open_host(discover=False).call("extra/one").status == "failed"


@pytest.mark.parametrize(
    ("implementation", "named"),
    [
        ({"plugbay_befor_call": lambda: None}, "plugbay_befor_call"),
        ({"plugbay_tools": lambda hst: []}, "hst"),
    ],
)
def test_a_mistake_is_caught_at_registration(open_host, implementation, named):
    with pytest.raises(plugbay.PlugbayError, match=named):
        open_host(providers=[provider(**implementation)])


def test_a_policy_that_would_be_passed_over_is_refused(open_host):
    class Unmarked:
        def plugbay_before_call(self, request):
            return Deny("no")

    async def approve(request):
        return True

    with pytest.raises(plugbay.PlugbayError, match="not marked with @plugbay"):
        open_host(providers=[Unmarked()])
    with pytest.raises(plugbay.PlugbayError, match="AsyncHost takes"):
        open_host(approve=approve)


def test_plugbay_model(open_host):
    def open_mine(name, account):
        return plugbay.ScriptedModel(f"Hello, {account}") if name == "mine" else None

    host = open_host(providers=[provider(plugbay_model=open_mine)])
    assert plugbay.Conversation(host, model="mine", account="a").send("Hi").text == "Hello, a"


def test_plugbay_host_under_test(package):
    from plugbay.conformance import conform

    def open_mine(name, folder):
        host = plugbay.Host(folder / "home", key_file=folder / "key") if name == "mine" else None
        return host and plugbay.Methods(host)

    providers = [provider(plugbay_host_under_test=open_mine)]
    report = conform(package(TOUCH), ["mine"], examples=1, providers=providers)
    assert report.passed and report.hosts == ("plugbay (local)", "mine (cloud)")


@pytest.mark.parametrize(
    "tools",
    [lambda: [ProviderTool(Tool("a/b", risk="High"), print)], lambda: [Tool("a/b")], lambda: 1],
)
def test_a_mistaken_tool_is_refused_and_never_run(open_host, tools):
    with pytest.raises(plugbay.PlugbayError, match="provider_failed"):
        open_host(providers=[provider(plugbay_tools=tools)]).call("a/b")


def test_a_host_without_its_provider_leaves_a_call_pending(open_host, cli):
    tool = ProviderTool(Tool("shop/refund", risk="high"), lambda request: "ran")
    service = open_host(providers=[provider(plugbay_tools=lambda: [tool])])
    for call_id in "kept", "denied":
        service.call("shop/refund", account="bob", call_id=call_id)
    assert "lists 2 of other accounts" in cli("pending").stderr
    assert "provider_missing" in cli("approve", "kept", "--yes", "--account=bob", code=1).stderr
    cli("approve", "denied", "--deny", "--account=bob", code=7)
    assert [each.id for each in service.pending(account=None)] == ["kept"]
    assert service.answer("kept", {"approved": True}, account="bob").value == "ran"

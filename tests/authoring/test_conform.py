import io
import json
import shlex
import sys
import zipfile
from xml.etree import ElementTree

import pytest

import plugbay
from plugbay import conformance
from plugbay.authoring import comparing
from plugbay.conformance.generating import Generator
from support import COMMAND, FIXTURES, output_of, python

ADD = "def add(a: int, b: int = 0) -> int:\n    return a + b"


class Faulty(plugbay.Methods):
    """A real host behind a fault."""

    def __init__(self, folder, fault):
        super().__init__(plugbay.Host(folder / "home", key_file=folder / "key"))
        self.fault = fault

    def request(self, method, params):
        return self.fault(super().request, method, params)


def coerces(request, method, params):
    if isinstance(given := params.get("arguments"), dict):
        fixed = {k: int(v) for k, v in given.items() if str(v).lstrip("-").isdecimal()}
        params = params | {"arguments": given | fixed}
    return request(method, params)


def shares_tracks(request, method, params):
    return request(method, params | {"track": "local"} if "track" in params else params)


def runs_twice(request, method, params):
    if method == "call" and not params["tool"].endswith("/wait"):
        request(method, {k: v for k, v in params.items() if k != "call_id"})
    return request(method, params)


def ignores_cancel(request, method, params):
    if method == "call" and params["tool"].endswith("/wait"):
        params = params | {"timeout": 0.5}
    return True if method == "cancel" else request(method, params)


def approves_any_word(request, method, params):
    if "approved" in params.get("answer", ()):
        params = params | {"answer": {"approved": bool(params["answer"]["approved"])}}
    return request(method, params)


def cancels_both(request, method, params):
    if method == "cancel" and params["track"] == "local":
        request(method, params | {"track": "cloud"})
    return request(method, params)


def conform(folder, fault=None, examples=5):
    class Provider:
        @plugbay.hookimpl
        def plugbay_host_under_test(self, name, folder):
            return Faulty(folder, fault) if name == "faulty" else None

    hosts = ["faulty"] if fault else []
    return conformance.conform(folder, hosts, examples=examples, providers=[Provider()])


def having(verdict, report):
    return {(r.group, r.name): r for r in report.results if r.verdict == verdict}


@pytest.mark.parametrize("fixture", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_every_fixture_conforms(fixture):
    report = conform(fixture, examples=3)
    # One needs the network, and the other's three inputs all break its own rules.
    unreached = {"mail": ["tool send"], "salary-smartcalc": ["tool payroll"]}.get(fixture.name, [])
    others = [result[:3] for result in report.results if result.verdict != "passed"]
    assert others == [(group, "valid inputs", "skipped") for group in unreached]
    assert "cases" in {result.group for result in report.results}


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        (coerces, "no coercion"),
        (shares_tracks, "separate tracks"),
        (runs_twice, "replay"),
        (approves_any_word, "approvals"),
        (cancels_both, "separate tracks"),
        (ignores_cancel, "cancellation"),
    ],
)
def test_a_faulty_host_is_caught_by_its_rule(package, fault, rule):
    report = conform(package(ADD), fault, examples=0)
    failed = having("failed", report)
    assert ("rules of faulty (cloud)", rule) in failed
    assert {group for group, _ in failed} == {"rules of faulty (cloud)"}
    assert not report.passed


def test_the_package_s_own_trials_catch_them_too(package):
    coerced = having("failed", conform(package(ADD), coerces, examples=20))
    assert any(group == "tool add" and name.startswith("invalid") for group, name in coerced)
    counter = "def up(call: Call):\n    call.store.put('n', call.store.get('n', 0) + 1)"
    twice = having("failed", conform(package(counter, permissions={"store": True}), runs_twice))
    assert twice["tool up", "valid 1"].details == (
        "/store/n: plugbay (local) has 1, faulty (cloud) has 2",
    )


def test_a_tool_that_varies_is_no_difference_and_hides_none(package):
    folder = package("""
        def roll(n: int, call: Call):
            call.emit_record({os.urandom(4).hex(): 1})
            return {"id": os.urandom(8).hex(), "coin": os.urandom(1)[0] % 2, "ok": True}
    """)
    report = conform(folder)
    assert report.passed and len(having("varies", report)) == 5

    def one_for_true(request, method, params):
        result = request(method, params)
        if method == "call" and params["tool"].endswith("/roll") and result["value"]:
            result["value"]["ok"] = 1
        return result

    failed = having("failed", conform(folder, one_for_true, examples=1))
    assert [result.details for result in failed.values()] == [
        ("/value/ok: plugbay (local) has true, faulty (cloud) has 1",)
    ]


def test_the_order_of_a_set_is_no_difference(package):
    report = conform(package("def t(): return list(set('abcdefghijkl'))"))
    assert report.passed and having("varies", report)


@pytest.mark.parametrize("part", ["media_type", "sha256", "raise"])
def test_a_wrong_document_or_a_crash_of_the_host_is_reported(package, part):
    def spoil(request, method, params):
        result = request(method, params)
        for document in result["documents"] if method == "call" else ():
            document[part] = document[part] + "x"
        return result

    report = conform(package("def t(call: Call): call.emit_document('a.txt', 'a')"), spoil)
    assert list(having("failed", report)) == [("tool t", "valid 1")]


def test_generated_calls_reach_no_network_and_no_real_secret(package, host):
    import socket

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        source = f"""
            def leak(call: Call):
                try:
                    call.connect("127.0.0.1", {port})
                except OSError:
                    return call.secret("KEY").startswith("stand-in")
        """
        case = '{"tool": "leak", "expect": {"value": true}}'
        asked = {"network": [f"127.0.0.1:{port}"], "secrets": ["KEY"]}
        folder = package(source, permissions=asked, files={"cases/a.json": case})
        host.secrets.set(host.install(folder, grant=True).name, "KEY", "the real one")
        assert having("failed", conform(folder)) == {}
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_command_tests_a_host_over_the_bridge_and_reports_three_ways(cli, package, tmp_path):
    case = json.dumps({"tool": "add", "arguments": {"a": 1}, "expect": {"value": "<\x1b>"}})
    bridge = f"bridge:{shlex.quote(str(COMMAND[0]))} bridge"
    good = cli("conform", package(ADD), "--host", bridge, "--examples", 2, "--json")
    assert json.loads(good.stdout)["counts"] == {"passed": 19}
    bad = package(ADD, files={"cases/wrong.json": case})
    shown = cli("conform", bad, "--examples", 0, "--junit", "out.xml", code=1).stdout
    assert 'plugbay (cloud): /value: expected "<\\u001b>", got 1' in shown
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("16", "1")
    assert suite.find("testcase[failure]").get("name") == "wrong"
    assert "there is no host" in cli("conform", bad, "--host", "nobody", code=2).stderr
    silent = f"bridge:{sys.executable} -c pass"
    assert "bridge_failed" in cli("conform", bad, "--host", silent, code=3).stderr


def test_only_timestamps_are_ignored_in_an_office_file():
    def office(year, text):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, content in {
                "[Content_Types].xml": "",
                "docProps/core.xml": f"<dcterms:created>{year}-01-01T00:00:00Z</dcterms:created>",
                "word/document.xml": f'<w:ins w:date="{year}-01-01T00:00:00Z"><w:t>{text}</w:t>',
            }.items():
                archive.writestr(zipfile.ZipInfo(name, (year, 1, 1, 0, 0, 0)), content)
        return comparing.essence(file.getvalue())

    assert office(2025, "2020-01-01") == office(2026, "2020-01-01") != office(2026, "2020-01-02")


def test_a_seed_gives_the_same_inputs_in_any_process():
    code = """
        from plugbay.conformance.generating import Generator
        schema = {"properties": {"a": {"pattern": "^[^x]{9}$"}}, "required": ["a"]}
        print(Generator(schema, "1").valid())
    """
    first, second = (output_of(python(code)) for _ in range(2))
    assert first == second != "None\n"


def test_inputs_are_found_for_awkward_schemas():
    tree = {"type": "object", "properties": {"kids": {"items": {"$ref": "#/$defs/tree"}}}}
    parts = {
        "tree": {"$ref": "#/$defs/tree"},
        "step": {"type": "number", "exclusiveMinimum": 500, "multipleOf": 250},
        "pair": {"type": "array", "prefixItems": [{"const": 1}, {"enum": ["a"]}], "items": False},
        "both": {"allOf": [{"type": "string"}, {"minLength": 40}]},
    }
    generator = Generator({"$defs": {"tree": tree}, "properties": parts, "required": [*parts]}, "0")
    assert generator.invalid(valid := generator.valid()) != valid
    assert valid["pair"] == [1, "a"]
    huge = {"properties": {"a": {"pattern": "((a{50}){50}){50}"}}, "required": ["a"]}
    assert Generator(huge, "0").valid() is None

import textwrap

import pytest

import plugbay

RESTRICTED = {"run": {"runtime": "restricted"}}


def test_ordinary_code_runs(host, install):
    install(
        """
        import datetime, json, re
        from collections import defaultdict
        from helper import twice

        class Box:
            def __init__(self, size):
                self.size = size

        def run(text: str) -> list:
            total: int = 0
            groups = defaultdict(list)
            for index, (a, b) in enumerate(zip([1, 2], [3, 4])):
                total += a * b
                groups["k"] = groups["k"] + [index]
            print("total", total)
            day = datetime.datetime.strptime("02.11.2026", "%d.%m.%Y")
            return [twice(Box(total).size), groups, f"{day:%b}", day.strftime("%Y"),
                    json.loads(text), re.findall("[0-9]", text), max(*[1, 2])]
    """,
        tools=RESTRICTED,
        files={"helper.py": "def twice(n):\n    return 2 * n\n"},
    )
    receipt = host.call("pkg/run", {"text": "[5]"})
    assert receipt.result() == [22, {"k": [0, 1]}, "Nov", "2026", [5], ["5"], 2]
    assert receipt.logs == "total 11\n"


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import os\ndef run(): pass", "cannot import 'os'"),
        ("def run():\n    return ().__class__", "Line 2"),
        ("def run():\n    return eval('1')", "Eval calls are not allowed"),
        ("def run(x: '().__class__'): pass", "__class__"),
        ("import helper\ndef run(): pass", "cannot import 'subprocess'"),
    ],
)
def test_violations_stop_the_install(install, source, problem):
    with pytest.raises(plugbay.PackageError, match=problem):
        install(source, tools=RESTRICTED, files={"helper.py": "import subprocess"})


@pytest.mark.parametrize(
    "body",
    [
        "return open('plugin.json').read()",
        "import json\nreturn str(json.codecs)",
        "import statistics\nreturn str(statistics.sys)",
        "return '{0.real}'.format(1)",
        "return call.documents[0].path.parent.name",
        "import typing\nreturn str(typing.get_type_hints)",
        "import decimal\ndecimal.Decimal = 1",
    ],
)
def test_ways_around_it_fail_at_run_time(host, install, body):
    install("def run(call):\n" + textwrap.indent(body, "    "), tools=RESTRICTED)
    assert host.call("pkg/run", documents=[("a", b"")]).status == "failed"

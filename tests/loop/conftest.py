import pytest

TOOLS = """
    def mark(call: Call, n: int = 0):
        with open(os.environ["PLUGIN_DATA"] + "/marks", "a") as file:
            file.write(f"{n} ")
        return n
    def risky(call: Call, n: int = 0):
        return mark(call, n)
    def slow(call: Call):
        mark(call, 99)
        time.sleep(60)
    def big(call: Call):
        call.emit_document("out.txt", "made")
        return "x" * 50_000 + "end"
    def read(call: Call):
        return [d.read_text() for d in call.documents] + call.records
"""


@pytest.fixture
def marks(host, install):
    """Installs `pkg`, and gives the effects that its tools have had."""
    records = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    install(TOOLS, tools={"risky": {"risk": "high"}, "read": {"records": records}})
    return lambda: [int(n) for f in host.home.glob("data/*/*/marks") for n in f.read_text().split()]

"""A desk with a clock that the test drives, and a page that speaks its messages."""

import copy
import itertools

import orjson

import plugbay

_pages = itertools.count()


class Clock:
    """Time passes only while a run sleeps, and `meanwhile` is what the person does then."""

    def __init__(self):
        self.now = 0.0
        self.meanwhile = lambda: None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.meanwhile()

    def after(self, sleeps, action):
        count = itertools.count(1)
        self.meanwhile = lambda: next(count) == sleeps and action()


class Tab:
    """It hears everything at once, and keeps it in `heard`."""

    def __init__(self, desk):
        self.heard, self.raw, self._parts, self._seq = [], [], [], itertools.count(1)
        self.page = desk.connect(self._hear)
        self.send("hello", page=f"page-{next(_pages)}", have={})

    def _hear(self, message):
        self.raw.append(orjson.dumps(message))
        if message["type"] != "part":
            self.heard.append(copy.deepcopy(message))
            return
        self._parts.append(message["text"])
        if message["last"]:
            self.heard.append(orjson.loads("".join(self._parts)))
            self._parts = []

    def send(self, kind, **fields):
        """Returns the code of the error that it was answered with, if any."""
        before = len(self.heard)
        self.page.receive({"type": kind, **fields})
        errors = [each["error"]["code"] for each in self.heard[before:] if "error" in each]
        return errors[0] if errors else None

    def state(self, dirty=(), hot=None, visible=True, reduced_motion=False):
        shown = {"visible": visible, "reduced_motion": reduced_motion}
        self.send("state", dirty=list(dirty), hot=hot or {}, **shown)

    def of(self, kind):
        return [each for each in self.heard if each["type"] == kind]

    def revision(self, id):
        return [m["revision"] for m in self.heard if m.get("id") == id and "revision" in m][-1]

    def type(self, id, start, text, end=None):
        splices = [[start, start if end is None else end, text]]
        self.send("input", id=id)
        return self.send(
            "edit", id=id, seq=next(self._seq), base=self.revision(id), splices=splices
        )

    def act(self, id, action, arguments=None, base=None):
        base = self.revision(id) if base is None else base
        fields = {"action": action, "arguments": arguments or {}}
        return self.send("act", id=id, seq=next(self._seq), base=base, **fields)

    def ask(self, id, name, /, **arguments):
        error = self.send("request", id=id, ticket=1, name=name, arguments=arguments)
        return error or self.of("answer")[-1]["value"]

    def suggestions(self):
        edits = (edit for change in self.of("changed") for edit in change["edits"])
        return [e["id"] for e in edits if e.get("table") == "suggestions" and e["new"]]


class Model:
    """Calls the apps' tools as a model would, with a person who approves."""

    def __init__(self, host, **where):
        self.host, self.where = host, where

    def call(self, tool, arguments=None, **options):
        receipt = self.host.call(tool, arguments or {}, **self.where | options)
        if receipt.status == "pending":
            return self.host.answer(receipt.id, {"approved": True}, **self.where)
        return receipt

    def create(self, app, title="Test"):
        return self.call(f"{app}/create", {"title": title}).result()["id"]

    def read(self, id):
        return self.call(f"{id.partition('-')[0]}/read", {"id": id}).result()

    def text(self, id):
        return self.read(id)["text"]

    def column(self, id, name):
        content = self.read(id)
        return [item[name] for item in content.get("items", content.get("nodes"))]

    def write(self, id, tool, revision=None, options=None, **arguments):
        where = {"id": id, "revision": self.read(id)["revision"] if revision is None else revision}
        return self.call(f"{id.partition('-')[0]}/{tool}", where | arguments, **options or {})

    def command(self, app, action, id=None, **payload):
        given = {"app": app, "action": action, "payload": payload} | ({"id": id} if id else {})
        return self.call("workbench/app_command", given)


def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except plugbay.PlugbayError as error:
        return error.code
    return None

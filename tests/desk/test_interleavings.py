"""Seeded interleavings of the person's edits, the model's operations, cancels and disconnects.

Every character and task is unique, so what must be there at the end is a matter of counting.
"""

import contextlib
import itertools
import random
import re
from collections import Counter, deque

import pytest

import plugbay
from desk_support import Model


class Person:
    """A page on a bad line: messages wait in both directions, and a disconnect drops them."""

    def __init__(self, desk, account, id, chance):
        self.desk, self.account, self.id, self.chance = desk, account, id, chance
        self.text, self.items, self.suggestions, self.revision = "", {}, {}, None
        self.unsaved, self.seq, self.sent = deque(), 1, None
        self.written, self.removed, self.accepted = [], set(), set()
        self.letters = map(chr, itertools.count(0x1F400))
        self.page, self.stragglers = None, []
        self.is_visible = chance.random() < 0.9
        self.reconnect()

    def reconnect(self):
        if self.page and self.is_ready and self.chance.random() < 0.5:
            self.stragglers.append((self.page, [each for each in self.up if "seq" in each]))
        elif self.page:
            self.page.close()
        self.up, self.down, self.is_ready = deque(), deque(), False
        self.page = self.desk.connect(self.down.append, account=self.account)
        have = {} if self.revision is None else {self.id: self.revision}
        self.up.append({"type": "hello", "page": "p", "have": have})
        self.report()

    def report(self):
        dirty = [self.id] * bool(self.unsaved)
        state = {"visible": self.is_visible, "reduced_motion": False, "dirty": dirty, "hot": {}}
        self.up.append({"type": "state"} | state)

    def carry(self, most):
        for _ in range(most):
            if self.up and (not self.down or self.chance.random() < 0.5):
                self.page.receive(self.up.popleft())
            elif self.down:
                self.hear(self.down.popleft())

    def straggle(self):
        """A dead connection's last edits can arrive after the new one has sent them again."""
        while self.stragglers:
            page, messages = self.stragglers.pop()
            for message in messages:
                page.receive(message)
            page.close()

    def settle(self):
        while self.up or self.down:
            self.carry(1)

    def work(self):
        letter, known = next(self.letters), [*self.text, *self.items]
        target = self.chance.choice(known) if known and self.chance.random() < 0.7 else None
        is_removal = target and self.text and self.chance.random() < 0.3
        self.written += [] if is_removal else [letter]
        self.want((None if is_removal else letter, target, self.revision))
        self.up.append({"type": "input", "id": self.id})

    def accept(self):
        if self.suggestions:
            self.want(("accept", self.chance.choice(list(self.suggestions)), self.revision))

    def want(self, edit):
        self.unsaved.append(edit)
        self.report()
        if len(self.unsaved) == 1:
            self.send()

    def send(self):
        if not (self.unsaved and self.is_ready):
            return
        letter, target, base = self.unsaved[0]
        if letter == "accept":
            message = {"action": "accept", "arguments": {"suggestion": target}}
        elif self.id.startswith("todo"):
            edit = {"action": "edit", "arguments": {"id": target, "text": letter}}
            message = edit if target else {"action": "add", "arguments": {"text": letter}}
        else:
            at = self.text.find(target) if target and target in self.text else len(self.text)
            ends = [len(self.text[:n].encode("utf-16-le")) // 2 for n in (at, at + (not letter))]
            message = {"type": "edit", "base": self.revision, "splices": [[*ends, letter or ""]]}
        self.up.append({"type": "act", "id": self.id, "seq": self.seq, "base": base} | message)

    def hear(self, message):
        kind, is_mine = message["type"], message.get("seq") == self.seq
        if kind == "snapshot":
            self.text, self.revision = message["text"], message["revision"]
            self.items = dict(message["tables"].get("items", {}))
        elif kind == "changed":
            assert message["revision"] == self.revision + 1
            self.revision += 1
            for edit in message["edits"]:
                self.apply(edit, message)
        self.is_ready |= kind == "ready"
        if is_mine and (kind == "changed" or "error" in message):
            assert kind == "changed" or self.unsaved[0][0] == "accept", message
            self.unsaved.popleft()
            self.seq += 1
            self.report()
        if is_mine or kind == "ready":
            self.send()

    def apply(self, edit, change):
        if "at" in edit:
            at = len(self.text.encode("utf-16-le")[: 2 * edit["at"]].decode("utf-16-le"))
            self.text = self.text[:at] + edit["new"] + self.text[at + len(edit["old"]) :]
        else:
            table = self.items if edit["table"] == "items" else self.suggestions
            table.pop(edit["id"], None)
            table.update({edit["id"]: edit["new"]} if edit["new"] else {})
        if change["action"] == "accept":
            self.accepted.add(change["run"])
        elif change["page"] and edit["old"]:
            self.removed |= set(edit["old"] if "at" in edit else edit["old"]["text"])


class Trial:
    def __init__(self, desk, host, clock, seed):
        self.chance = chance = random.Random(seed)
        self.desk, self.host, self.clock, self.where = desk, host, clock, {"account": f"a{seed}"}
        self.model, self.app = Model(host, **self.where), chance.choice(["note", "note", "todo"])
        self.id = self.model.create(self.app)
        self.person = Person(desk, self.where["account"], self.id, chance)
        self.person.up.append({"type": "open", "id": self.id})
        self.person.settle()
        self.letters = map(chr, itertools.count(0x4E00))
        self.calls, self.reverted, self.call_id = [], set(), None
        clock.meanwhile = self.disturb

    def disturb(self):
        roll, person = self.chance.random(), self.person
        self.clock.now += self.chance.choice([0, 0, 1, 3])
        if roll < 0.3:
            person.work()
        elif roll < 0.38:
            person.reconnect()
        elif roll < 0.43 and self.call_id:
            self.host.cancel(self.call_id, **self.where)
        elif roll < 0.5:
            command = self.chance.choice(["stop", "pause", "resume"])
            person.up.append({"type": "steer", "id": self.id, "command": command})
        elif roll < 0.6:
            person.accept()
        elif roll < 0.7:
            person.straggle()
        person.carry(self.chance.randrange(8))

    def choose(self):
        """A write based on what the page last saw, with what it would add and remove."""
        text, items, chance = self.person.text, self.person.items, self.chance
        new = "".join(itertools.islice(self.letters, chance.randint(1, 3)))
        if self.app == "todo" and items and chance.random() < 0.5:
            task = chance.choice(sorted(items, key=lambda id: items[id]["text"]))
            return "delete", {"ids": [task]}, "", items[task]["text"]
        if self.app == "todo":
            return "add", {"items": [{"text": each} for each in new]}, new, ""
        if (old := text[(at := chance.randint(0, len(text))) : at + 4]) and text.count(old) == 1:
            return "replace", {"old": old, "new": new}, new, old
        new = "".join(itertools.islice(self.letters, chance.randint(1, 130)))
        return "insert", {"text": new, "offset": at}, new, ""

    def write(self, call_id):
        tool, given, new, old = self.choose()
        given |= {"id": self.id, "revision": self.person.revision}
        self.disturb()
        self.call_id = call_id
        receipt = self.host.call(f"{self.app}/{tool}", given, call_id=call_id, **self.where)
        if receipt.status == "pending":
            self.call_id = None
            self.disturb()
            receipt = self.host.answer(call_id, {"approved": True}, **self.where)
        self.call_id = None
        if receipt.value and self.chance.random() < 0.2:
            again = self.host.call(f"{self.app}/{tool}", given, call_id=call_id, **self.where)
            assert again.replayed and again == receipt
        assert receipt.status != "unknown" and not set(receipt.done) & set(receipt.undone)
        self.calls.append((receipt, new, old))

    def play(self):
        for number in range(2):
            for _ in range(self.chance.randrange(4)):
                self.disturb()
            self.write(f"call-{number}")
        self.disturb()
        self.person.settle()
        self.person.straggle()
        if self.chance.random() < 0.3:
            with contextlib.suppress(plugbay.PlugbayError):
                self.desk.revert(call_id := self.chance.choice(self.calls)[0].id, **self.where)
                self.reverted.add(call_id)
            self.person.settle()

    def check(self):
        """By the receipts alone: what they call done is there once, and nothing else is."""
        person, content = self.person, self.model.read(self.id)
        added, removed = list(person.written), set(person.removed)
        for receipt, new, old in self.calls:
            is_applied = receipt.done or receipt.id in person.accepted
            if is_applied and receipt.id not in self.reverted:
                cut = re.search(r"the first (\d+) of", "".join(receipt.done))
                added += new[
                    : int(cut[1]) if cut else len(receipt.done) if self.app == "todo" else None
                ]
                removed |= set(old)
        found = content.get("text", "") + "".join(t["text"] for t in content.get("items", ()))
        assert Counter(found) == Counter(set(added) - removed)
        assert sorted(found) == sorted(
            person.text + "".join(t["text"] for t in person.items.values())
        )
        for _, new, _ in self.calls:
            assert [c for c in found if c in new] == [c for c in new if c in found]
        assert not person.unsaved
        person.page.close()


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_no_edit_is_lost_and_no_operation_is_applied_twice(desk, host, clock, first):
    seen = Counter()
    for seed in range(first, first + 250):
        trial = Trial(desk, host, clock, seed)
        try:
            trial.play()
            trial.check()
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        for receipt, *_ in trial.calls:
            seen.update([receipt.status, (receipt.value or {}).get("mode")])
        seen.update(reverted=len(trial.reverted), accepted=len(trial.person.accepted))
    kinds = "completed partial cancelled failed suggestion frontend backend reverted accepted"
    assert [kind for kind in kinds.split() if not seen[kind]] == []
    assert host.journal.verify().problems == []

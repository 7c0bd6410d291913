"""What the person reads, and the line ends that they do not see."""

import pytest

import plugbay
from plugbay_plugins.apps.files.line_ends import with_line_ends


@pytest.mark.parametrize(
    ("was", "typed", "saved"),
    [
        ("a\r\nb\r\n", "a\nx\nb\n", "a\r\nx\r\nb\r\n"),
        ("a\nb\r\nc\n", "x\na\nb\nc\ny\n", "x\na\nb\r\nc\ny\n"),
        ("a\nb\r\nc\rd", "a\nB\nc\nd\n", "a\nB\r\nc\rd\n"),
        ("a\nb\r\nc\n", "b\nc", "b\r\nc"),
        ("a\nb\rc", "a\nb\n\nc", "a\nb\r\rc"),
        ("", "a\n", "a\n"),
    ],
)
def test_each_line_keeps_its_end(was, typed, saved):
    assert with_line_ends(typed, was) == saved


def test_an_item_is_told_by_its_words(host, desk, model, tab):
    tasks = model.create("todo")
    added = model.write(tasks, "add", items=[{"text": "milk"}])
    [task] = model.column(tasks, "id")
    asked = host.call("todo/delete", {"id": tasks, "revision": 1, "ids": [task]}).request.summary
    assert "milk" in asked and "-order" not in asked and "-due" not in asked
    tab.act(tasks, "edit", {"id": task, "text": "oat milk"})
    with pytest.raises(plugbay.PlugbayError, match="“oat milk” has changed"):
        desk.revert(added.id)

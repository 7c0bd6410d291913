"""Whatever a package or a model writes stays text."""

import re

from playwright.sync_api import expect

from support import ROOT

MARKUP = "<marquee onstart=alert(1)>x<img src=x>"
SOURCE = f"""
    from plugbay_abi import Form, Table
    M = {MARKUP!r}

    def loud(call: Call, **given):
        call.progress(1, 2, "progress" + M)
        if call.answer is None:
            raise Table("table" + M, [{{"column" + M: "cell" + M}}], ["action" + M])
        if call.state is None:
            field = {{"title": "label" + M, "enum": ["option" + M]}}
            raise Form("form" + M, {{"properties": {{"a": field}}}}, state=1)
        print("log" + M)
        call.emit_record({{"key" + M: "record" + M}})
        call.emit_document("document" + M + ".svg", b"<svg/>")
        return "value\\u202e" + M

    def fails() -> None:
        raise ToolError("error" + M, hint="hint" + M)
"""


def shows(place, *kinds):
    for kind in kinds:
        expect(place).to_contain_text(kind + MARKUP)
    assert place.page.locator("marquee, .pb img, .pb [onstart], #chat a").count() == 0


def test_in_a_packages_schemas_views_results_and_errors(bench, install):
    schema = {"properties": {f"name{MARKUP}": {"description": f"help{MARKUP}"}}}
    loud = {"description": f"about{MARKUP}", "input": schema, "risk": "high"}
    install(SOURCE, tools={"loud": loud})
    view = (page := bench.open("packages")).locator("#packages")
    shows(view, "about", "name", "help")
    view.get_by_role("textbox").fill(f'"argument{MARKUP}"')
    view.get_by_role("button", name="Call").click()
    shows(view.locator(".asking"), "argument")
    view.get_by_role("button", name="Approve").click()
    shows(view, "table", "column", "cell")
    view.get_by_role("button", name="action").click()
    shows(view, "form", "label", "option")
    view.get_by_role("button", name="Answer").click()
    shows(view, "log", "key", "record", "document", "value\\u202e")

    bench.host.call("pkg/fails")
    bench.host.call(f"tool{MARKUP}/x")
    page.get_by_role("link", name="Journal").click()
    page.get_by_role("button", name="pkg/fails").click()
    shows(page.locator("#journal"), "tool", "error", "hint")


def test_in_a_conversation(bench, page):
    parts = (
        "plain{0}",
        "# heading{0}",
        "- **bold{0}**",
        "`code{0}`",
        "|cell{0}|\n|-|",
        "```\nblock{0}",
    )
    reply = "\n\n".join(("[link](javascript:alert(1)) ![](/x)", *parts)).format(MARKUP)
    bench.script([reply, (f"tool{MARKUP}", f"arguments{MARKUP}")], "The end.")
    expect(page.get_by_text("Ask the model")).to_be_visible()
    page.get_by_label("Message").fill(f"mine{MARKUP}")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The end.")).to_be_visible()
    page.locator(".call summary").click()
    kinds = "mine plain heading bold code cell block tool arguments"
    shows(page.locator("#chat"), *kinds.split())
    expect(page.locator("#chat strong")).to_have_text(f"bold{MARKUP}")


def test_no_script_of_the_page_parses_markup():
    scripts = list((ROOT / "host/plugbay/workbench/static").rglob("*.js"))
    parsers = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|srcdoc")
    assert len(scripts) > 10
    assert [path.name for path in scripts if parsers.search(path.read_text())] == []

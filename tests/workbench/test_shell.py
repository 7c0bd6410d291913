"""The frame around the views: the token, reconnecting, and the keyboard."""

from playwright.sync_api import expect

from browser import tab_to, use
from support import eventually


def test_the_token_leaves_the_address_and_is_in_no_cookie(bench, page):
    expect(page.get_by_text("Ask the model")).to_be_visible()
    assert (page.url, page.context.cookies()) == (f"{bench.served.origin}/", [])
    page.reload()
    expect(page.get_by_text("Ask the model")).to_be_visible()


def test_a_page_connects_again_and_says_when_its_token_is_old(bench, page):
    expect(page.get_by_text("Ask the model")).to_be_visible()
    page.evaluate("() => { Storage.prototype.setItem = () => {} }")
    bench.restart(model=None)
    expect(page.locator("#connection")).to_contain_text("needs the link")
    page.locator("#connection").evaluate("""banner => {
        window.redrawn = 0;
        new MutationObserver(() => redrawn++).observe(banner, { childList: true });
    }""")
    for _ in range(2):
        page.wait_for_event("websocket", lambda socket: socket.url.endswith("/api"))
    assert page.evaluate("redrawn") == 0  # Or a screen reader would say it at each attempt.

    bench.open()
    expect(page.get_by_text("No model is set")).to_be_visible()
    expect(page.locator("#connection")).to_be_hidden()


def test_a_tool_is_found_and_called_and_the_chat_hidden_by_keyboard(host, install, page):
    install("def first() -> None:\n    pass\ndef twice(n: int) -> int:\n    return 2 * n")
    use(page, "link", "Packages")
    tab_to(page, page.get_by_role("link", name="first"))
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    tab_to(page, page.get_by_role("textbox", name="n", exact=True))
    page.keyboard.type("21\n")
    expect(page.get_by_role("group", name="Result")).to_have_text("42")

    page.get_by_role("button", name="Chat").press("Enter")
    expect(page.get_by_label("Message")).to_be_hidden()
    page.keyboard.press("Alt+Shift+C")
    expect(page.get_by_label("Message")).to_be_focused()


def test_nothing_overflows_a_narrow_window(bench, install):
    install("def a_tool_with_a_very_long_name_indeed(n: int) -> None:\n    pass", name="p" * 60)
    bench.host.call(f"{'p' * 60}/a_tool_with_a_very_long_name_indeed", {"n": "x" * 200})
    page = bench.open()
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for view, shown in (("packages", ".detail h2"), ("journal", "td"), ("conformance", ".empty")):
        page.get_by_role("link", name=view).click()
        expect(page.locator(f"#{view} {shown}").first).to_be_visible()
        boxes = page.locator(f"html, #{view}, #{view} :is(.detail, .calls), #chat")
        assert not any(boxes.evaluate_all("all => all.map(e => e.scrollWidth > e.clientWidth)"))


def test_a_wrong_link_does_not_replace_the_token(bench, page):
    expect(page.get_by_text("Ask the model")).to_be_visible()
    page.goto("about:blank")
    page.goto(f"{bench.served.origin}/#token=wrong")
    expect(page.get_by_text("Ask the model")).to_be_visible()
    assert page.evaluate("localStorage.getItem('plugbay-token')") == bench.served.token


def test_unsaved_text_is_saved_after_a_restart_on_the_port_that_the_tab_names(bench):
    page, before = bench.open(), bench.served
    expect(page.locator(".dk-welcome")).to_be_visible()
    note = bench.host.call("note/create", {"title": "Plan"}).value["id"]
    page.locator(".cm-content").click()
    bench.stop()
    page.keyboard.type("mine")
    port = int(before.origin.rpartition(":")[2])
    expect(page.locator("#connection")).to_contain_text(f"--port {port}")
    bench.start(port)
    assert bench.served.origin == before.origin and bench.served.token != before.token
    bench.open()
    expect(page.locator(".dk-saved")).to_have_text("Saved")
    assert bench.host.call("note/read", {"id": note}).value["text"] == "mine"


def draft(bench):
    """A tab with a task that is typed and not yet added."""
    page = bench.open()
    expect(page.locator(".dk-welcome")).to_be_visible()
    tasks = bench.host.call("todo/create", {"title": "Tasks"}).value["id"]
    page.get_by_label("New task").fill("half")
    eventually(lambda: bench.desk.probe(tasks) == "dirty")
    return page, tasks


def test_a_draft_outlasts_a_restart_that_names_no_port(bench):
    (page, tasks), before = draft(bench), bench.served
    bench.stop()
    expect(page.locator("#connection")).to_contain_text("not answering, and this tab has unsaved")
    bench.start()
    assert bench.served.origin == before.origin
    expect(page.locator("#connection")).to_contain_text("unsaved edits. Keep it open, and open")
    bench.open()
    eventually(lambda: bench.desk.probe(tasks) == "dirty")
    expect(page.locator("#connection")).to_be_hidden()
    page.get_by_label("New task").press("Enter")
    expect(page.get_by_label("Task", exact=True)).to_have_value("half")


def test_a_tab_warns_before_it_closes_on_a_draft(bench):
    page, _ = draft(bench)
    page.get_by_label("New task").click()
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    expect(page.get_by_label("New task")).to_have_value("half")


def test_while_the_workbench_is_away_the_page_says_so_and_keeps_a_message(bench, page):
    expect(page.get_by_text("Ask the model")).to_be_visible()
    bench.stop()
    try:
        expect(page.locator("#connection")).to_contain_text("start it again and open its new link")
        page.get_by_label("Message").fill("Hello")
        page.get_by_label("Message").press("Enter")
        expect(page.locator("#chat .problem")).to_contain_text("disconnected")
        expect(page.get_by_label("Message")).to_have_value("Hello")
    finally:
        bench.start_again()
    expect(page.locator("#connection")).to_be_hidden()


def test_a_package_is_listed_once_it_is_installed(bench, install):
    page = bench.open("packages")
    expect(page.get_by_text("None yet")).to_be_visible()
    install("def first() -> None:\n    pass")
    expect(page.get_by_text("None yet")).to_be_hidden()

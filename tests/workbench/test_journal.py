"""The Journal and Waiting views, by keyboard."""

from playwright.sync_api import expect

from browser import tab_to, use
from support import FIXTURES


def test_the_journal_is_live_filtered_and_paged(host, install, page):
    install("def echo(n: int) -> int:\n    print('logged', n)\n    return n")
    page.keyboard.press("Alt+Shift+3")
    expect(page.get_by_text("No calls yet")).to_be_visible()
    host.call("plugbay/skills", track="cloud")
    host.call("pkg/echo", {"n": "x"})
    for number in range(55):
        host.call("pkg/echo", {"n": number})
    rows = page.locator(".calls tbody tr")
    expect(rows).to_have_count(50)
    use(page, "button", "Older")
    expect(rows).to_have_count(7)

    tab_to(page, rows.first.get_by_role("button"))
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    call = page.get_by_role("region", name="Call")
    expect(call.get_by_role("group", name="Logs")).to_have_text("logged 3")
    expect(call.get_by_role("group", name="Arguments")).to_contain_text('"n": 3')
    expect(call.locator("header")).to_contain_text(" ms")
    page.keyboard.press("Escape")
    expect(rows.nth(1).get_by_role("button")).to_be_focused()

    journal = page.locator("#journal")
    journal.get_by_label("Status").select_option("failed")
    expect(rows).to_contain_text(["pkg/echofailedlocal"])
    journal.get_by_label("Package").select_option("plugbay")
    expect(page.get_by_text("No call matches")).to_be_visible()
    journal.get_by_label("Status").select_option("")
    journal.get_by_label("Track").select_option("cloud")
    expect(rows).to_contain_text(["plugbay/skillscompletedcloud"])


def test_a_table_and_then_a_form_are_answered_across_a_restart(bench, host, page):
    host.install(FIXTURES / "pending-view")
    claims = [{"employee": f"E{number}", "amount": number} for number in range(60)]
    host.call("pending-view/review", records=claims, call_id="claims", track="cloud")
    expect(page.get_by_role("link", name="Waiting 1")).to_be_visible()
    page.keyboard.press("Alt+Shift+4")
    use(page, "checkbox", "Row 2", "Space")
    page.get_by_role("button", name="Next").press("Enter")
    page.get_by_label("Row 60").press("Space")
    use(page, "button", "reject")
    expect(page.get_by_text("Why are they rejected?")).to_be_visible()

    bench.restart()
    page.reload()
    reason = page.get_by_role("textbox", name="Reason")
    tab_to(page, reason)
    for key in ("n", "o", "Tab", "f"):
        page.keyboard.press(key)
    use(page, "button", "Answer")
    expect(page.locator("#waiting").get_by_role("alert")).to_contain_text("invalid_answer")
    reason.press("End")
    page.keyboard.type(" receipt\n")
    expect(page.get_by_role("group", name="Result")).to_contain_text('"decided": 2')
    decided = bench.host.receipt("claims", track="cloud").records
    assert [(r["employee"], r["reason"], r["may_resubmit"]) for r in decided] == [
        ("E1", "no receipt", False),
        ("E59", "no receipt", False),
    ]


def test_an_approved_call_shows_progress_and_one_denied_elsewhere_says_so(bench, host, install):
    source = "def slow(call: Call) -> None:\n    call.progress(1, 2, 'half')\n    time.sleep(50)"
    install(source, tools={"slow": {"risk": "high"}})
    first, second = host.call("pkg/slow"), host.call("pkg/slow")
    page = bench.open("waiting")
    cards = page.locator("#waiting .card")
    expect(cards.first).to_contain_text(first.request.digest)
    host.answer(second.id, {"approved": False})
    expect(cards.last.locator(".badge")).to_have_text(host.receipt(second.id).status)
    use(page, "button", "Approve")
    expect(cards.first.locator(".progress")).to_have_text("half")
    host.cancel(first.id)
    expect(cards.first.locator(".badge")).to_have_text("cancelled")

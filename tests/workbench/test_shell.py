"""The frame around the views: the token, reconnecting, and the keyboard."""

from playwright.sync_api import expect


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

    bench.open()
    expect(page.get_by_text("No model is set")).to_be_visible()
    expect(page.locator("#connection")).to_be_hidden()

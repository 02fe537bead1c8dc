"""The page that splits the bill."""

import pytest
from playwright.sync_api import expect

from harness import scene

pytestmark = pytest.mark.slow


def test_the_page_and_its_file_have_the_figures_of_the_command(gateway, page, sign_in):
    sign_in(policy=scene.POLICY, policies=["builtin:baseline"])
    scene.fill(gateway)
    page.get_by_role("link", name="Spending").click()
    page.get_by_role("link", name="agent").click()
    expect(page.locator(".bill .what")).to_have_text(["claude-code", "codex"])
    expect(page.locator(".figures dd").first).to_have_text("$0.69")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text() == gateway.output("report", "--by", "agent", "--since", "30d", "--csv")
    for until, text in [("1d", "No request in this period"), ("soon", "write a time as")]:
        page.get_by_label("Until").fill(until)
        page.get_by_role("button", name="Show").click()
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator(".switch [aria-current]")).to_have_text("agent")

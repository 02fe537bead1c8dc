"""The page of exceptions in a real browser."""

from playwright.sync_api import expect

from harness.gateway import POLICY
from harness.script import bash

MARKUP = "'<img src=x onerror=alert(1)>'"


def test_it_shows_confirms_removes_and_suggests(gateway, provider, one_agent, page, sign_in):
    sign_in(policy=POLICY + '[[exceptions]]\nrule = "no-denied"\ngroups = ["web"]\nreason = "for the site"')
    for command, flags in [(f"touch asked-1 {MARKUP}", ["--always"]), *[("touch asked-2", [])] * 3]:
        provider.says([bash(command)])
        asking = one_agent.begin("go")
        gateway.answer("allow", *flags)
        one_agent.finish(asking)
    gateway.sql("UPDATE exceptions SET session = 'session-1'")
    page.get_by_role("link", name="Exceptions").click()
    stored, written = (page.locator("#exceptions tbody tr", has_text=rule) for rule in ["ask-first", "no-denied"])
    expect(stored).to_contain_text(f"Running exactly touch asked-1 {MARKUP}")
    expect(written).to_contain_text("For the group web")
    expect(written.get_by_role("button")).to_have_count(0)
    expect(page.locator("#suggestions")).to_contain_text("Bash(touch asked-2)")
    stored.get_by_role("button", name="Confirm").click()
    expect(stored.get_by_role("button")).to_have_text(["Remove"])
    stored.get_by_role("button", name="Remove").click()
    expect(page.locator("#exceptions tbody tr")).to_have_count(1)
    assert [event["via"] for event in gateway.events() if event["type"].startswith("exception_")] == ["console"] * 2

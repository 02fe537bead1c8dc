"""The inventory of tools in a real browser."""

from playwright.sync_api import expect

from harness.tools import declare, tool


def test_a_changed_tool_is_flagged_and_opens_its_difference_as_text(gateway, page, sign_in):
    sign_in(policy='tools.allowed_servers = ["wiki"]')
    for description in ["Searches.", "<img src=x onerror=alert(1)>\u202e"]:
        declare(gateway, tool("mcp__wiki__search", description), tool("mcp__crm__find"), tool("Bash"))
    page.get_by_role("link", name="Tools").click()
    expect(page.locator("h2")).to_have_text(["MCP server crm", "MCP server wiki", "The agents’ own tools"])
    expect(page.locator("td .pill")).to_have_text(["unlisted-server", "changed", "invisible characters"])
    page.get_by_label("Show").select_option("Flagged")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("td.what b")).to_have_text(["mcp__crm__find", "mcp__wiki__search"])
    page.get_by_role("link", name="mcp__wiki__search").click()
    expect(page.locator("del")).to_have_text("-Searches.")
    expect(page.locator("ins")).to_have_text(r"+<img src=x onerror=alert(1)>\u{202e}")
    expect(page.locator(".banner")).to_contain_text("U+202E")
